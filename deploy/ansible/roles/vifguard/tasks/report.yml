- name: Find Nova
  ansible.builtin.import_tasks: find.yml

- name: Ask for the status
  ansible.builtin.command:
    argv: "{{ [_vifguard_installed] + _vifguard_status_args }}"
  register: _vifguard_status
  changed_when: false
  check_mode: false
  failed_when: not _vifguard_status.stdout
  when: _vifguard_installed | length > 0

- name: Keep the report
  vars:
    _vifguard_json: "{{ _vifguard_status.stdout | default('{}') | from_json }}"
  ansible.builtin.set_fact:
    vifguard_report: "{{ _vifguard_json }}"
    # A service that is down has left its last list, which may be out of date.
    vifguard_pending: >-
      {{ _vifguard_json.service.status.pending | default([])
         if _vifguard_json.service.state | default('') in
            ['running', 'needs-restart', 'sweep-overdue'] else [] }}
