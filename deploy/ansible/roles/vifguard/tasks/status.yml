- name: Ask each host
  ansible.builtin.import_tasks: report.yml

- name: Show the fleet
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.template', 'fleet.j2').splitlines() }}"
  run_once: true
