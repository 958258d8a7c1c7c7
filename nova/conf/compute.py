# Only our members of Nova's compute options. They are copied into it by name.
# SPDX-License-Identifier: Apache-2.0

"""series/12-teardown: the collector's options, in the group [compute]."""

from oslo_config import cfg

orphaned_interface_opts = [
    cfg.StrOpt('orphaned_interface_action',
        default='reap',
        choices=[
            ('reap', 'Remove the NIC from the guest, unplug it from the host '
             'and release its resources'),
            ('log', 'Report the port and change nothing'),
            ('noop', 'Do not look for such ports'),
        ],
        mutable=True,
        help="""
Action to take when an instance's port is found to have been deleted.

Neutron normally tells the compute service that an attached port was deleted,
and the service then cleans up whatever this option is set to. That event can
be lost, so the service also compares the ports it has plugged with Neutron's.
This option applies to a missing port that is proven to be deleted: it went
just after its attach, a younger port has outlived it, or an operator has said
so. A port that is missing with no such proof is reported and kept. If Open
vSwitch has it with no VLAN, so that it hears other projects, ``reap`` also
puts it on the dead VLAN.

This option is only used by the libvirt driver.

Related options:

* ``[compute] orphaned_interface_interval``
* ``[compute] orphaned_interface_limit``
"""),
    cfg.IntOpt('orphaned_interface_interval',
        default=300,
        help="""
Interval between checks for deleted ports, in seconds.

The first check is made when the service starts. Each makes one request to
Neutron for every 100 ports on the host.

Possible values:

* Any positive integer in seconds.
* 0: Run at the default periodic interval.
* Any value < 0: Disables the periodic check.

Related options:

* ``[compute] orphaned_interface_action``
"""),
    cfg.IntOpt('orphaned_interface_limit',
        default=5,
        min=-1,
        mutable=True,
        help="""
Most NICs that a check for deleted ports may find on this host and still act.

If more NICs than this have lost their port with no event, it is no longer
proof enough that a younger port has outlived them. The service keeps them all,
until the ports return or an operator approves the removal.

Possible values:

* 0 or any positive integer.
* -1: No limit.

Related options:

* ``[compute] orphaned_interface_action``
"""),
]
