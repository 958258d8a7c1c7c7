---
features:
  - |
    With the libvirt driver, the compute service now checks periodically for
    attached ports that were deleted in Neutron without it being told, and
    cleans up after them. The new ``[compute] orphaned_interface_action``,
    ``orphaned_interface_interval`` and ``orphaned_interface_limit`` options
    control this. See `Ports deleted while attached`__.

    .. __: https://docs.openstack.org/nova/latest/admin/troubleshooting/deleted-ports.html
upgrade:
  - |
    Within two intervals of its start, 10 minutes by default, the compute
    service removes from running guests the Open vSwitch NICs of ports that
    were deleted before the upgrade, unless the host has more than five. To
    review them first, set ``[compute] orphaned_interface_action`` to ``log``.
