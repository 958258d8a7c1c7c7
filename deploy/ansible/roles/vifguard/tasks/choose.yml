# Set _vifguard_part to stable or full.

# OpenStack-Ansible upgrades Nova into a new, unpatched virtualenv, nova-VERSION,
# and leaves the earlier ones beside it.
- name: Read this Nova's manifest, or else the newest one beside it
  ansible.builtin.shell: |
    manifest='lib*/python*/*-packages/nova/.vifguard-manifest.json'
    newest=$({
        ls {{ _vifguard_prefix | quote }}/$manifest
        ls -t {{ _vifguard_prefix | quote }}/../nova-*/$manifest
    } 2>/dev/null | head -n 1)
    [ -z "$newest" ] || cat "$newest"
  register: _vifguard_latest
  changed_when: false

- name: Take the operator's choice, or the part that the host had
  vars:
    _vifguard_chosen: "{{ vifguard_stable | string | length > 0 }}"
    # vifguard 1 had only the full install, and its manifest names no part.
    _vifguard_had: >-
      {{ (_vifguard_latest.stdout | from_json).part | default('full')
         if _vifguard_latest.stdout else _vifguard_files.part or '' }}
  block:
    # Only a collector writes a status file, and that outlives Nova's files.
    - name: Refuse to guess whether a collector was removed on purpose
      ansible.builtin.assert:
        that: _vifguard_chosen | bool or _vifguard_had | length > 0 or _vifguard_service.status is none
        fail_msg: >-
          This Nova is not patched, but a collector has run on its host. Set
          vifguard_stable to false for a full install, or to true for the fix alone.
        quiet: true

    - name: Note the part
      ansible.builtin.set_fact:
        _vifguard_part: >-
          {{ ('stable' if vifguard_stable | bool else 'full')
             if _vifguard_chosen | bool else _vifguard_had or 'stable' }}
