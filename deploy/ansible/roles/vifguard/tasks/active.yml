# One at a time: given several, is-active passes if any is active.
- name: Check that the services run
  ansible.builtin.command:
    argv: ["{{ vifguard_systemctl }}", is-active, "{{ item }}"]
  loop: "{{ _vifguard_services }}"
  changed_when: false
