# SPDX-License-Identifier: Apache-2.0

"""Where the stable part's two mechanisms do worse than stock Nova by design.

docs/evidence.md states them. Each function takes the patched run's record.
"""

RECHECK = 'Neutron is restored, or hangs, under the recheck of an attach'
LOCK = "a deleted port's unplug waits for the lock of its stalled attach"

MOVES = ('migrate', 'failed-migrate', 'resize')
# These take each VF out of the guest, and stop at one that is not cached.
SAVES = ('suspend', 'snapshot')
# The guest keeps the dead NIC, which a migration's rollback takes for a VF.
REFUSALS = ('guest s deaf', 'guest t deaf')
# Seconds after an attach in which the collector looks at its port once more.
LATE_LOOK = 20


def _attaches(record):
    return [request for request in record['requests']
            if request['step'].startswith('attach')]


def _meets_the_lock(record, step, time, verbs):
    """Stock's handler removed the NIC at once, in the midst of the attach."""
    return step.startswith(verbs) and any(
        attach['server'] == step.split()[1] and
        attach['start'] < record['deleted'].get(attach['port'], 0) <
        time < attach['end'] for attach in _attaches(record))


def for_port(record, port):
    if port in ('v', 'w') and any(
        _meets_the_lock(record, look['after'], look['since'], SAVES + REFUSALS)
        for look in record['looks']
    ):
        return LOCK
    # Nova takes a 404 so soon after its own bind for a delete.
    return any(
        attach['port'] == port and look['after'].startswith('restore') and
        attach['start'] < look['since'] < attach['end'] + LATE_LOOK
        for attach in _attaches(record) for look in record['looks']
    ) and RECHECK


def for_request(record, request, end_on_stock):
    verb = request['step'].split()[0]
    # Stock Nova's attach ended during the hang, so it asked Neutron no more.
    if verb == 'attach' and any(
        0 < end_on_stock - look['since'] < int(look['after'].split()[-1]) + 1
        for look in record['looks'] if look['after'].startswith('hang neutron')
    ):
        return RECHECK
    return _meets_the_lock(
        record, request['step'], request['start'], MOVES + SAVES) and LOCK
