- name: Leave alone a host whose service is not running
  ansible.builtin.command:
    argv: ["{{ vifguard_systemctl }}", is-active, "{{ vifguard_service }}"]
  changed_when: false

- name: Install vifguard
  ansible.builtin.import_tasks: install.yml

# A refusal changes nothing, so it needs no roll-back.
- name: Patch Nova
  ansible.builtin.command:
    argv: >-
      {{ [_vifguard_venv + '/bin/vifguard', 'apply', '--force'] + _vifguard_target +
         (['--stable'] if vifguard_stable | bool else []) }}
  register: _vifguard_apply
  changed_when: _vifguard_apply.stdout.startswith('Patched')

- name: Restart and verify
  vars:
    # The stable part keeps no status for --running to read.
    _vifguard_status: >-
      {{ [_vifguard_venv + '/bin/vifguard', 'status'] + _vifguard_target +
         ([] if vifguard_stable | bool else ['--running'] + vifguard_config_args) }}
  when: not ansible_check_mode
  block:
    - name: Look for a forgotten restart
      ansible.builtin.command:
        argv: "{{ _vifguard_status }}"
      register: _vifguard_before
      changed_when: false
      failed_when: false

    - name: Restart
      ansible.builtin.import_tasks: restart.yml
      when: _vifguard_apply is changed or _vifguard_before.rc != 0

    - name: Verify that the service runs the fix
      ansible.builtin.command:
        argv: "{{ _vifguard_status }}"
      changed_when: false

  rescue:
    - name: Go back to stock Nova, if this run patched it
      ansible.builtin.include_tasks: revert.yml
      when: _vifguard_apply is changed

    - name: End the roll-out
      ansible.builtin.fail:
        msg: >-
          "{{ ansible_failed_task.name }}" failed, and Nova is
          {{ 'stock again' if _vifguard_apply is changed else 'as it was' }}.
          {{ ansible_failed_result.stdout | default('') }}
