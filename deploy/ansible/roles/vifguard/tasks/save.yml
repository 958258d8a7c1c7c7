- name: See what the host has
  ansible.builtin.command:
    argv: "{{ _vifguard_command + _vifguard_status_args }}"
  register: _vifguard_before
  changed_when: false
  failed_when: not _vifguard_before.stdout

# There is no part if Nova is stock, or was upgraded under the patch. There is
# no manifest if Nova carries the part itself.
- name: Read the manifest
  ansible.builtin.slurp:
    src: "{{ _vifguard_files.root }}/nova/.vifguard-manifest.json"
  register: _vifguard_manifest
  failed_when: false
  when: _vifguard_files.part in ['stable', 'full']

- name: Copy the patched files
  vars:
    _vifguard_patch: "{{ _vifguard_manifest.content | b64decode | from_json }}"
  ansible.builtin.command:
    argv: >-
      {{ ['tar', '--create', '--no-recursion', '--file', _vifguard_backup,
          '--directory', _vifguard_files.root, '--'] + _vifguard_patch.folders +
         _vifguard_patch.files | list + ['nova/.vifguard-manifest.json'] }}
  changed_when: false
  when: _vifguard_manifest.content is defined
