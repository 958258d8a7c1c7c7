- name: Ask systemd how the services start
  ansible.builtin.command:
    argv: "{{ [vifguard_systemctl, 'show', '--property=ExecStart'] + _vifguard_services }}"
  register: _vifguard_units
  changed_when: false
  check_mode: false
  failed_when: "'path=' not in _vifguard_units.stdout"

- name: Look for a virtualenv and for vifguard
  ansible.builtin.stat:
    path: "{{ item }}"
  loop:
    - "{{ _vifguard_prefix }}/pyvenv.cfg"
    - "{{ _vifguard_prefix }}/bin/vifguard"
    - "{{ vifguard_own_venv }}/bin/vifguard"
  register: _vifguard_found
