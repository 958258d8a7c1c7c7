---
features:
  - |
    With the libvirt driver, the compute service now collects what a deleted
    port leaves behind: its NIC, host plug, ``virtual_interfaces`` row,
    metadata, PCI device, allocation and accelerator request. It also looks for
    ports whose event was lost. See the options
    ``[compute] orphaned_interface_action``, ``orphaned_interface_interval``
    and ``orphaned_interface_limit``.
upgrade:
  - |
    A port that Neutron lacks, with no proof that it was deleted, is logged and
    kept until an operator approves its removal. That includes each port that
    was deleted before this release and has left a NIC, a plug or a PCI device.
    The troubleshooting guide has the steps. The service keeps its records in
    ``$state_path/vifs``, which should outlive a restart.
security:
  - |
    With ML2/OVS, the NIC of a port that was deleted before the agent wired it
    had no VLAN, and received other projects' traffic. The compute service now
    takes such a port off its bridge, or puts it on the dead VLAN.
fixes:
  - |
    A build or a move no longer waits for the ``network-vif-plugged`` event of
    a port that Neutron has reported as deleted.
  - |
    An attach whose port is deleted during the bind now releases its PCI device
    and allocation.
  - |
    An instance whose OVS port was deleted while it was suspended or rescued
    can now be resumed or unrescued.
