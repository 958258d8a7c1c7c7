# Patch one compute host, then the rest a tenth at a time. Any failure ends
# the roll-out. See docs/deploying.md.
- name: Roll out the fix for zombie NICs
  hosts: "{{ vifguard_hosts | default('nova_compute') }}"
  become: true
  gather_facts: false
  serial: [1, 10%]
  max_fail_percentage: 0
  roles:
    - vifguard
