# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""The options that the hardening adds to Nova's [compute] group."""

from vifguard.patching import edits as e

# As Nova writes them: the options indented, and their help text not.
_OPTIONS = '''
    cfg.StrOpt('orphaned_interface_action',
        default='reap',
        choices=[
            ('reap', 'Remove the NIC from the guest, unplug it from the host '
             'and release its resources'),
            ('log', 'Log a warning and change nothing'),
            ('noop', 'Do not look for such ports'),
        ],
        mutable=True,
        help="""
Action to take when an instance's port is found to have been deleted.

Neutron normally tells the compute service that an attached port was deleted,
and the service then cleans up whatever this option is set to. That event can
be lost, so the service also compares the ports it has plugged with Neutron's.
This option applies to a port that two such checks in a row find to be gone,
and whose NIC has received no packet in between. It also applies to a port that
is found to be gone just after its attach, or just before a move.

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
Neutron for every 100 ports on the host. A port whose event was lost is cleaned
up within two intervals.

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

A Neutron database that was restored from a backup lacks the ports created
since. If more NICs than this have no port, the service keeps all of them and
logs a warning, until the ports return or an operator approves the removal.

Possible values:

* 0 or any positive integer.
* -1: No limit.

Related options:

* ``[compute] orphaned_interface_action``
"""),
'''


def sweep_options() -> e.Edit:
    return e.AddItems('nova/conf/compute.py', '',
                      e.Assign('compute_group_opts'), _OPTIONS)
