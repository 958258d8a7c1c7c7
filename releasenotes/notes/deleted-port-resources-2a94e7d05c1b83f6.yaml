---
fixes:
  - |
    When an attached port is deleted in Neutron, its minimum bandwidth and
    packet rate allocations, its PCI device, its accelerator request, its
    ``virtual_interfaces`` row and its device metadata are now released. They
    used to stay until the instance was deleted. If the guest refuses to give
    up the NIC, or the instance is suspended, rescued or moving, the compute
    service tries again until it succeeds.
  - |
    A ``network-vif-deleted`` event for a port that Neutron still has no
    longer removes its NIC.
  - |
    A live migration no longer fails on the NIC of a deleted port.
upgrade:
  - |
    The compute service now keeps a small file for each plugged VIF under
    ``$state_path/vifs``. It creates them when it starts, so no action is
    needed.
