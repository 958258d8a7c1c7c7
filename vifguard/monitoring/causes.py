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

"""Why a port waits, and what an operator can do about it."""

#: The sweep holds these ports until an operator approves.
LIMIT = 'limit'

_WAIT = 'Wait.'
_READ_LOG = "Look for the port in nova-compute's log."

REMEDIES = {
    # From a teardown.
    'queued': _WAIT,
    'server-state':
        'Wait, or end that state: resume, unrescue or confirm the resize.',
    'interface-busy': 'Wait for the attach or detach to end.',
    'port-exists': 'None: Neutron has the port, so the NIC stays.',
    'neutron-unknown': 'Check Neutron, and [neutron] in nova.conf.',
    'guest-refused': 'Hard reboot the server.',
    'placement-check': (
        'Wait for the second look at Placement. If the detail names another '
        'port, deal with that one.'),
    'unfinished-request': _WAIT,
    'error': _READ_LOG,
    # From the sweep.
    'first-sighting': 'Wait for the next sweep, or run vifguard sweep --now.',
    'no-witness':
        'Check that [neutron] in nova.conf names the right Neutron and an '
        'admin account.',
    'traffic':
        'Restore the port in Neutron or, if it should be gone, hard reboot '
        'the server.',
    LIMIT:
        'Restore the ports in Neutron or, if they should all be gone, run '
        'vifguard sweep --approve.',
    'operator-hold': 'Run vifguard sweep --resume when Neutron is complete.',
    'log-only':
        'Set [compute] orphaned_interface_action to reap, and restart '
        'nova-compute.',
}


def remedy(cause: str) -> str:
    """A newer nova-compute may give a cause that is not listed here."""
    return REMEDIES.get(cause, _READ_LOG)
