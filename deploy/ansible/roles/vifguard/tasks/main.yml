- name: Check the variables
  ansible.builtin.assert:
    that:
      - vifguard_state in ['present', 'absent']
      - vifguard_state == 'absent' or vifguard_wheel | length > 0
    fail_msg: Set vifguard_wheel to a wheel's path, or vifguard_state to absent.
    quiet: true

- name: Ask systemd how the service starts
  ansible.builtin.command:
    argv: ["{{ vifguard_systemctl }}", show, --property=ExecStart, "{{ vifguard_service }}"]
  register: _vifguard_unit
  changed_when: false
  check_mode: false
  failed_when: "'path=' not in _vifguard_unit.stdout"

# A package may start the service through a script in /etc/init.d.
- name: Find Nova
  ansible.builtin.set_fact:
    _vifguard_prefix: >-
      {{ vifguard_nova or
         (_vifguard_unit.stdout | regex_findall('path=(\S+)/bin/nova-compute ')
          + ['/usr']) | first }}

- name: See whether that is a virtualenv
  ansible.builtin.stat:
    path: "{{ _vifguard_prefix }}/pyvenv.cfg"
  register: _vifguard_pyvenv

- name: Choose vifguard's place and arguments
  ansible.builtin.set_fact:
    _vifguard_venv: "{{ _vifguard_prefix if _vifguard_pyvenv.stat.exists else vifguard_own_venv }}"
    _vifguard_target: >-
      {{ ['--nova', _vifguard_prefix] +
         (['--release', vifguard_release | string] if vifguard_release else []) }}

- name: Patch
  ansible.builtin.include_tasks: apply.yml
  when: vifguard_state == 'present'

- name: Roll back
  ansible.builtin.include_tasks: revert.yml
  when: vifguard_state == 'absent'
