- name: Verify the files, and that nova-compute runs them
  ansible.builtin.command:
    argv: >-
      {{ _vifguard_command + _vifguard_status_args +
         (['--running'] if vifguard_compute | bool else []) }}
  register: _vifguard_after
  changed_when: false

- name: Wait for a whole sweep to succeed
  vars:
    _vifguard_live: "{{ (_vifguard_swept.stdout | from_json).service.status }}"
  ansible.builtin.command:
    argv: "{{ _vifguard_command + _vifguard_status_args + ['--running'] }}"
  register: _vifguard_swept
  changed_when: false
  until: >-
    _vifguard_swept.rc == 0 and _vifguard_live.sweep.last is mapping and
    _vifguard_live.sweep.last.outcome == 'ok' and
    _vifguard_live.sweep.last.finished_at >= _vifguard_live.started_at
  delay: "{{ [10, vifguard_sweep_seconds | int] | min }}"
  retries: "{{ [1, vifguard_sweep_seconds | int // 10] | max }}"
  when: >-
    _vifguard_sweeps and
    (_vifguard_after.stdout | from_json).service.status.sweep.interval is number
