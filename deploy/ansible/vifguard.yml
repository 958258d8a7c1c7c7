# Patch one compute host, then the rest a tenth at a time, then the controllers
# one by one. Any failure ends the roll-out. See docs/installing.md.
- name: Roll out the fix for zombie NICs to compute hosts
  hosts: "{{ vifguard_hosts | default('nova_compute') }}"
  become: true
  gather_facts: false
  serial: [1, 10%]
  max_fail_percentage: 0
  vars:
    vifguard_controller: >-
      {{ inventory_hostname in groups[vifguard_controllers | default('nova_controller')] | default([]) }}
  roles:
    - vifguard

# Controllers are optional: leave their group empty, or give --limit. With the
# fix, a deleted port refuses a live migration, where stock Nova puts the server
# in ERROR. A full install also acts on the event for a server that has no host.
- name: Roll it out to the controllers that are no compute hosts
  hosts: "{{ vifguard_controllers | default('nova_controller') }}"
  become: true
  gather_facts: false
  serial: 1
  max_fail_percentage: 0
  vars:
    vifguard_compute: false
    vifguard_controller: true
  tasks:
    - ansible.builtin.include_role: {name: vifguard}
      when: _vifguard_found is not defined
