- name: See whether this host has vifguard
  ansible.builtin.stat:
    path: "{{ _vifguard_venv }}/bin/vifguard"
  register: _vifguard_command

- name: Take the patch out
  ansible.builtin.command:
    argv: "{{ [_vifguard_venv + '/bin/vifguard', 'revert', '--force'] + _vifguard_target }}"
  register: _vifguard_revert
  changed_when: _vifguard_revert.stdout.startswith('Reverted')
  when: _vifguard_command.stat.exists

- name: Restart
  ansible.builtin.import_tasks: restart.yml
  when: _vifguard_revert is changed
