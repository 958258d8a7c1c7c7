- name: Give vifguard a virtualenv that sees the system's packages
  ansible.builtin.command:
    argv: ["{{ _vifguard_prefix }}/bin/python3", -m, venv, --system-site-packages, "{{ _vifguard_venv }}"]
    creates: "{{ _vifguard_venv }}/bin/pip"
  when: not _vifguard_nova_has_venv

- name: Copy the wheel
  ansible.builtin.copy:
    src: "{{ vifguard_wheel }}"
    dest: "{{ _vifguard_wheel }}"
    mode: "0644"
  changed_when: false

- name: Install it in the working folder
  ansible.builtin.command:
    argv: "{{ _vifguard_pip + ['--no-compile', '--target', _vifguard_work.path, _vifguard_wheel] }}"
  changed_when: false
