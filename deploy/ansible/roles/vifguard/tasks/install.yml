- name: Give vifguard a virtualenv that sees the system's packages
  ansible.builtin.command:
    argv:
      - "{{ _vifguard_prefix }}/bin/python3"
      - -m
      - venv
      - --system-site-packages
      - "{{ _vifguard_venv }}"
    creates: "{{ _vifguard_venv }}/bin/pip"
  when: not _vifguard_pyvenv.stat.exists

- name: Copy the wheel
  ansible.builtin.copy:
    src: "{{ vifguard_wheel }}"
    dest: "{{ _vifguard_venv }}/{{ vifguard_wheel | basename }}"
    mode: "0644"

# Nova brings every dependency, so the host needs no package index.
- name: Install the wheel, over another build of the same version too
  ansible.builtin.command:
    argv:
      - "{{ _vifguard_venv }}/bin/pip"
      - install
      - --no-index
      - --no-deps
      - --force-reinstall
      - "{{ _vifguard_venv }}/{{ vifguard_wheel | basename }}"
  changed_when: false
