- name: Hold the sweep on every host
  hosts: "{{ vifguard_hosts | default('nova_compute') }}"
  become: true
  gather_facts: false
  tasks:
    - ansible.builtin.import_role: {name: vifguard, tasks_from: hold}
