- name: Find Nova
  ansible.builtin.import_tasks: find.yml

- name: Hold the sweep, where there is a vifguard
  ansible.builtin.command:
    argv: "{{ [_vifguard_installed, 'sweep', '--hold'] + vifguard_config_args }}"
  changed_when: true
  when: _vifguard_installed | length > 0
