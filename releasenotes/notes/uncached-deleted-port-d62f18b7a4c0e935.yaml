---
fixes:
  - |
    With the libvirt driver, a deleted port's NIC is now removed even if a
    refresh of the info cache came before the port's ``network-vif-deleted``
    event. This covers the kernel tap ports of OVS and OVN, not vhost-user or
    SR-IOV ports. The instance must be active, paused or stopped, with no task
    running; otherwise nova logs a warning, and a hard reboot removes the NIC.
    The port is unplugged only from the bridge that ``[neutron] ovs_bridge``
    names.
