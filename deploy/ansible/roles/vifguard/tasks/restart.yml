- name: Restart the services
  ansible.builtin.command:
    argv: "{{ [vifguard_systemctl, 'restart'] + _vifguard_services }}"
  changed_when: true

- name: Let them run
  ansible.builtin.wait_for:
    timeout: "{{ vifguard_settle_seconds }}"

- name: Check that they stayed up
  ansible.builtin.import_tasks: active.yml
