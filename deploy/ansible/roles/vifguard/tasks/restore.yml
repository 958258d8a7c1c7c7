- name: Take the new patch out
  ansible.builtin.command:
    argv: "{{ _vifguard_command + ['revert'] + _vifguard_target }}"
  changed_when: true

- name: Put the earlier patch back
  ansible.builtin.command:
    argv: [tar, --extract, --preserve-permissions, --file, "{{ _vifguard_backup }}",
           --directory, "{{ _vifguard_files.root }}"]
  changed_when: true
  when: _vifguard_manifest.content is defined

- name: Restart
  ansible.builtin.import_tasks: restart.yml
