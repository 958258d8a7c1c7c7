- name: Leave alone a host whose services are not running
  ansible.builtin.import_tasks: active.yml

- name: Make a working folder
  ansible.builtin.tempfile:
    state: directory
  register: _vifguard_work
  changed_when: false

# A new vifguard runs from that folder, and replaces the host's own only when
# the host has proved healthy.
- name: Patch, restart and verify
  vars:
    _vifguard_command: >-
      {{ ['env', 'PYTHONPATH=' + _vifguard_work.path, _vifguard_venv + '/bin/python3',
          _vifguard_work.path + '/bin/vifguard']
         if vifguard_wheel else [_vifguard_installed] }}
    _vifguard_wheel: "{{ _vifguard_work.path }}/{{ vifguard_wheel | basename }}"
    # Nova brings every dependency, so the host needs no package index.
    _vifguard_pip: ["{{ _vifguard_venv }}/bin/python3", -m, pip, install, --no-index, --no-deps]
    _vifguard_backup: "{{ _vifguard_work.path }}/previous.tar"
    _vifguard_files: "{{ (_vifguard_before.stdout | from_json).files }}"
    _vifguard_service: "{{ (_vifguard_before.stdout | from_json).service }}"
    _vifguard_sweeps: "{{ vifguard_compute | bool and _vifguard_part == 'full' }}"
  block:
    - name: Unpack the wheel
      ansible.builtin.include_tasks: unpack.yml
      when: vifguard_wheel | length > 0

    - name: Save the patch that the host has
      ansible.builtin.import_tasks: save.yml

    - name: Choose the part
      ansible.builtin.import_tasks: choose.yml

    - name: Hold the sweep
      ansible.builtin.command:
        argv: "{{ _vifguard_command + ['sweep', '--hold'] + vifguard_config_args }}"
      changed_when: true
      when: vifguard_log_only | bool and _vifguard_sweeps

    - name: Patch Nova
      ansible.builtin.command:
        argv: "{{ _vifguard_command + ['apply', '--force', '--' + _vifguard_part] + _vifguard_target }}"
      register: _vifguard_apply
      changed_when: _vifguard_apply.stdout.startswith('Patched')

    - name: Restart, also if an earlier restart was forgotten
      ansible.builtin.import_tasks: restart.yml
      when: >-
        _vifguard_apply is changed or
        (vifguard_compute | bool and _vifguard_service.state != 'running')

    - name: Verify
      ansible.builtin.import_tasks: verify.yml

    - name: Install the wheel, over another build of the same version too
      ansible.builtin.command:
        argv: "{{ _vifguard_pip + ['--force-reinstall', _vifguard_wheel] }}"
      changed_when: false
      when: vifguard_wheel | length > 0

  rescue:
    - name: Go back to what the host had
      ansible.builtin.include_tasks: restore.yml
      when: _vifguard_apply is defined and _vifguard_apply is changed

    - name: End the roll-out
      ansible.builtin.fail:
        msg: >-
          "{{ ansible_failed_task.name }}" failed, and Nova is as it was.
          {{ 'A hold stays until resume.yml.' if vifguard_log_only | bool else '' }}

  always:
    - name: Remove the working folder
      ansible.builtin.file:
        path: "{{ _vifguard_work.path }}"
        state: absent
      changed_when: false
