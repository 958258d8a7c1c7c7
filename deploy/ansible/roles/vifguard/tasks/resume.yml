- name: Find Nova
  ansible.builtin.import_tasks: find.yml

- name: End the hold, where there is a vifguard
  ansible.builtin.command:
    argv: "{{ [_vifguard_installed, 'sweep', '--resume'] + vifguard_config_args }}"
  register: _vifguard_resume
  changed_when: "'no longer held' in _vifguard_resume.stdout"
  # A host that never ran the full fix has nothing to resume.
  failed_when: _vifguard_resume.rc != 0 and 'has not started' not in _vifguard_resume.stderr
  when: _vifguard_installed | length > 0
