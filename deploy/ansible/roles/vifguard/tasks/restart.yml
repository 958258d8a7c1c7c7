- name: Restart the service
  ansible.builtin.command:
    argv: ["{{ vifguard_systemctl }}", restart, "{{ vifguard_service }}"]
  changed_when: true

- name: Let it run
  ansible.builtin.wait_for:
    timeout: "{{ vifguard_settle_seconds }}"

- name: Check that it stayed up
  ansible.builtin.command:
    argv: ["{{ vifguard_systemctl }}", is-active, "{{ vifguard_service }}"]
  changed_when: false
