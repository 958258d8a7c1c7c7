# SPDX-License-Identifier: Apache-2.0

"""Why a port waits, and what an operator can do about it."""

UNPROVEN = 'unproven'
LIMIT = 'limit'
OPERATOR_HOLD = 'operator-hold'

_READ_LOG = "Look for the port in nova-compute's log."

REMEDIES = {
    'queued': 'Wait.',
    'server-state':
        'Wait, or end that state: resume, unrescue or confirm the resize.',
    'interface-busy': 'Wait for the attach or detach to end.',
    'port-exists': 'None: Neutron has the port, so the NIC stays.',
    'neutron-unknown': 'Check Neutron, and [neutron] in nova.conf.',
    'guest-refused': 'Hard reboot the server.',
    'placement-check': (
        'Wait for the second look at Placement. If the detail names another '
        'port, deal with that one.'),
    'unfinished-request': (
        'If the NIC does not work, detach the port, and attach it again if '
        'it is wanted.'),
    'error': _READ_LOG,
    UNPROVEN:
        'Restore the port in Neutron or, if it was deleted, run vifguard '
        'sweep --approve PORT.',
    LIMIT:
        'Restore the ports in Neutron or, if they should all be gone, run '
        'vifguard sweep --approve.',
    OPERATOR_HOLD: 'Run vifguard sweep --resume when Neutron is complete.',
    'log-only':
        'Set [compute] orphaned_interface_action to reap, and restart '
        'nova-compute.',
}


def remedy(cause: str) -> str:
    """Return the advice for a cause, even one from another version."""
    return REMEDIES.get(cause, _READ_LOG)
