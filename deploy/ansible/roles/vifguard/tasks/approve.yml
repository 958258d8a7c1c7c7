- name: Ask each host
  ansible.builtin.import_tasks: report.yml

- name: Approve each port on its host
  vars:
    _vifguard_named: >-
      {{ vifguard_ports.replace(',', ' ').split() if vifguard_ports is string
         else vifguard_ports }}
    _vifguard_own: "{{ vifguard_pending | map(attribute='port') | intersect(_vifguard_named) }}"
    _vifguard_unknown: >-
      {{ _vifguard_named | difference(
           ansible_play_hosts | map('extract', hostvars, 'vifguard_pending')
           | flatten | map(attribute='port') | list) }}
  block:
    - name: Refuse all if one is not pending
      ansible.builtin.assert:
        that: _vifguard_unknown | length == 0
        fail_msg: >-
          Not pending on any host that answered: {{ _vifguard_unknown | join(' ') }}.
          Nothing was approved.
        quiet: true
      run_once: true

    - name: Approve
      ansible.builtin.command:
        argv: >-
          {{ [_vifguard_installed, 'sweep', '--approve', '-'] + vifguard_config_args +
             (['--dry-run'] if ansible_check_mode else []) }}
        stdin: "{{ _vifguard_own | join(' ') }}"
      register: _vifguard_approval
      check_mode: false
      changed_when: _vifguard_approval.stdout.startswith('Approved')
      when: _vifguard_own | length > 0

    - name: Show what they lose
      ansible.builtin.debug:
        msg: "{{ _vifguard_approval.stdout_lines + _vifguard_approval.stderr_lines }}"
      when: _vifguard_approval is not skipped
