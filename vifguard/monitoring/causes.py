# SPDX-License-Identifier: Apache-2.0

"""What an operator can do about each cause for which a port waits."""

import typing as ty

from vifguard.monitoring import status_file

Cause = status_file.Cause

#: With these, the collector leaves even a port that has a proof alone.
BRAKES = (Cause.LIMIT, Cause.OPERATOR_HOLD, Cause.LOG_ONLY)
NAMES = tuple(cause.value for cause in Cause)

_READ_LOG = "Look for the port in nova-compute's log."

# A Cause is a string, so a cause from the status file finds its remedy here.
REMEDIES: ty.Dict[str, str] = {
    Cause.QUEUED: 'Wait.',
    Cause.SERVER_BUSY: 'Wait for the operation, or the guest, to finish.',
    Cause.SERVER_STATE: (
        'Wait, or end the state: resume a suspended server, unrescue a '
        'rescued one, or confirm its resize.'),
    Cause.INTERFACE_BUSY: 'Wait for the attach or detach to end.',
    Cause.PORT_EXISTS: 'None: Neutron has the port, so the NIC stays.',
    Cause.NEUTRON_UNKNOWN: 'Check Neutron, and [neutron] in nova.conf.',
    Cause.GUEST_REFUSED: 'Hard reboot the server.',
    Cause.PLACEMENT_CHECK: (
        'Wait for the second look at Placement. If the detail names another '
        'port, deal with that one.'),
    Cause.UNFINISHED_REQUEST: (
        'If the NIC does not work, detach the port, and attach it again if '
        'it is wanted.'),
    Cause.ERROR: _READ_LOG,
    Cause.UNPROVEN: (
        'Restore the port in Neutron or, if it was deleted, run vifguard '
        'sweep --approve PORT.'),
    Cause.LIMIT: (
        'Restore the ports in Neutron or, if they should all be gone, run '
        'vifguard sweep --approve.'),
    Cause.OPERATOR_HOLD: (
        'Run vifguard sweep --resume when Neutron is complete.'),
    Cause.LOG_ONLY: (
        'Set [compute] orphaned_interface_action to reap, and restart '
        'nova-compute.'),
}


def remedy(port: status_file.Pending) -> str:
    """Return the advice for a port, even with a cause of another version."""
    advice = REMEDIES.get(port.cause, _READ_LOG)
    if port.wiring == status_file.Wiring.UNTAGGED:
        return (
            f"It receives other networks' frames: cut it off with vifguard "
            f"audit --delete. {advice}")
    return advice
