- name: Revert Nova
  ansible.builtin.command:
    argv: "{{ [_vifguard_installed, 'revert', '--force'] + _vifguard_target }}"
  register: _vifguard_revert
  changed_when: _vifguard_revert.stdout.startswith('Reverted')

- name: Restart
  ansible.builtin.import_tasks: restart.yml
  when: _vifguard_revert is changed
