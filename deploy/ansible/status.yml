- name: Show each host's state and pending ports in one table
  hosts: "{{ vifguard_hosts | default('nova_compute') }}"
  become: true
  gather_facts: false
  tasks:
    - ansible.builtin.import_role: {name: vifguard, tasks_from: status}
