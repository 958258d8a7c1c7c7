---
fixes:
  - |
    Neutron sends no event for a port delete that begins just before an attach
    binds the port. With the libvirt driver, nova-compute now asks about each
    port once more, 10 to 20 seconds after its attach, and removes the NIC if
    the port is gone. ``[compute] orphaned_interface_action`` and ``[compute]
    orphaned_interface_limit`` apply, and a NIC that receives packets stays.
    One with no packet counter, such as a VF, is left to the periodic check.
