- name: Find Nova
  ansible.builtin.import_tasks: find.yml

- name: Check the variables
  ansible.builtin.assert:
    that:
      - vifguard_state in ['present', 'absent']
      - vifguard_state == 'absent' or (vifguard_wheel or _vifguard_installed) | length > 0
    fail_msg: Set vifguard_wheel to a wheel's path, or vifguard_state to absent.
    quiet: true

# Ansible takes any other word for false, which would make a full install.
- name: Check the choice of part
  ansible.builtin.assert:
    that: vifguard_stable | string | lower in ['', 'true', 'yes', 'on', '1', 'false', 'no', 'off', '0']
    fail_msg: Set vifguard_stable to true or false, or leave it out.
    quiet: true

- name: Patch
  ansible.builtin.include_tasks: apply.yml
  when: vifguard_state == 'present' and not ansible_check_mode

- name: Take the patch out
  ansible.builtin.include_tasks: revert.yml
  when: vifguard_state == 'absent' and _vifguard_installed | length > 0
