# SPDX-License-Identifier: Apache-2.0

"""The harms that the design accepts when a port is missing, and no others.

Three parts of the price need no rule here:

- The attach of a deleted port waits for the guest, and may time out. harms.py
  judges no answer about a deleted port.
- A Neutron that hangs under the recheck delays the answer. That is an outage
  which meets a read that only one side makes: see verdict.py.
- A restore just after Neutron's clock has stepped back can fool the collector.
  No history turns the clock back.
"""

OVERTAKEN = 'an operation overtakes the attach of a deleted port'
LOST_IN_ATTACH = 'Neutron loses a port during its attach'
RELEASE = 'a release of bandwidth is in flight when a live migration begins'

VF_PORTS = ('v', 'w')


def _requests(record, server, *verbs):
    return [request for request in record['requests']
            if request['server'] == server and
            (not verbs or request['verb'] in verbs)]


def _looks_around(record, request):
    """Return the looks from just before a request to just after it."""
    return [look for look in record['looks']
            if look['time'] >= request['start'] and
            look['since'] <= request['end']]


def _comes_with(record, request, harm):
    """Tell whether the harm shows while the request runs, or as it ends."""
    last_look = _looks_around(record, request)[-1]
    return request['start'] < harm.time <= last_look['time']


def _overtakes(record, operation, attach):
    """The port is deleted in its attach, and the operation finds it cached."""
    server, port = attach['server'], attach['port']
    deleted = record['deleted'].get(port, 0)
    return (
        attach['start'] < deleted < attach['end'] and
        operation['start'] < attach['end'] and deleted < operation['end'] and
        any('cache entry' in look['ports'][server].get(port, ())
            for look in _looks_around(record, operation)))


def _is_overtaken(record, harm):
    # A move or a save takes every VF out of the guest, and may stop halfway.
    if harm.kind == 'lost' and harm.port not in VF_PORTS:
        return False
    return any(
        _overtakes(record, operation, attach) and
        _comes_with(record, operation, harm)
        for operation in _requests(record, harm.server)
        if not operation['port']
        for attach in _requests(record, harm.server, 'attach'))


def _is_lost_in_attach(record, harm):
    return any(
        attach['port'] == harm.port and _comes_with(record, attach, harm) and
        any(look['after'].startswith('restore') and
            harm.port in look['missing'] and
            attach['start'] < look['since'] < attach['end']
            for look in record['looks'])
        for attach in _requests(record, harm.server, 'attach'))


def _meets_a_release(record, harm):
    return harm.kind in ('failed', 'error') and any(
        release['server'] == harm.server and
        release['start'] < migration['start'] < release['end'] and
        _comes_with(record, migration, harm)
        for release in record['releases']
        for migration in _requests(record, harm.server, 'migrate'))


def name(patched, harm):
    """Return the part of the price that a harm is, or None."""
    if _is_overtaken(patched, harm):
        return OVERTAKEN
    if _is_lost_in_attach(patched, harm):
        return LOST_IN_ATTACH
    if _meets_a_release(patched, harm):
        return RELEASE
    return None
