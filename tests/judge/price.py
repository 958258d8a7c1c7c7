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
GUEST_STALLS = 'a guest stops answering while the lock holds an unplug back'
CACHE_EMPTIED = 'the cache is emptied while an unplug waits for the guest'
LOST_IN_ATTACH = 'Neutron loses a port during its attach'
LOST_AFTER_BIND = 'Neutron loses a port within 20 s of its bind'
RELEASE = 'a release of bandwidth is in flight when a live migration begins'

VF_PORTS = ('v', 'w')
# Nova asks a guest for a NIC eight times, and waits 20 s each time.
LONGEST_UNPLUG = 160
# For this long after a bind, the collector takes a missing port for deleted.
BIND_WINDOW = 20


def _requests(record, server, *verbs):
    return [request for request in record['requests']
            if request['server'] == server and
            (not verbs or request['verb'] in verbs)]


def _parts(look, server, port):
    return look['ports'][server].get(port, ())


def _looks_around(record, request):
    """Return the looks from just before a request to just after it."""
    return [look for look in record['looks']
            if look['time'] >= request['start'] and
            look['since'] <= request['end']]


def _comes_with(record, request, harm):
    """Tell whether the harm shows while the request runs, or as it ends."""
    return any(request['start'] < harm.time <= look['time']
               for look in _looks_around(record, request))


def _operations_on_a_cached_port(record, harm):
    """Yield each operation that the harm comes with, and an attach.

    The attach's port was deleted while it ran, and the operation finds that
    port in the cache. The time of the delete is the third item.
    """
    # A move or a save takes every VF out of the guest, and may stop halfway.
    if harm.kind == 'lost' and harm.port not in VF_PORTS:
        return
    for operation in _requests(record, harm.server):
        if operation['port'] or not _comes_with(record, operation, harm):
            continue
        for attach in _requests(record, harm.server, 'attach'):
            deleted = record['deleted'].get(attach['port'], 0)
            is_cached = any(
                'cache entry' in _parts(look, harm.server, attach['port'])
                for look in _looks_around(record, operation))
            if is_cached and attach['start'] < deleted < attach['end']:
                yield operation, attach, deleted


def _is_overtaken(record, harm):
    return any(
        operation['start'] < attach['end'] and deleted < operation['end']
        for operation, attach, deleted
        in _operations_on_a_cached_port(record, harm))


def _has_guest_stalled(record, harm):
    """Stock Nova took no lock, and so asked while the guest still answered."""
    stalls = ['guest %s %s' % (harm.server, mood) for mood in ('late', 'deaf')]
    return any(
        look['after'] in stalls and deleted < look['since'] < attach['end']
        for _operation, attach, deleted
        in _operations_on_a_cached_port(record, harm)
        for look in record['looks'])


def _was_cache_emptied(record, harm):
    """Stock's handler saves its old copy of the cache, which refills it."""
    if harm.kind != 'lost':
        return False
    shown, = [look for look in record['looks'] if look['time'] == harm.time]
    if 'cache entry' in _parts(shown, harm.server, harm.port):
        return False
    return any(
        look['after'] == 'forget ' + harm.server and
        'NIC' in _parts(before, harm.server, port) and
        deleted < look['since'] <= shown['since'] < deleted + LONGEST_UNPLUG
        for before, look in zip(record['looks'], record['looks'][1:])
        for port, deleted in record['deleted'].items())


def _restores_without(record, port):
    return [look['since'] for look in record['looks']
            if look['after'].startswith('restore') and port in look['missing']]


def _is_lost_in_attach(record, harm):
    return any(
        attach['port'] == harm.port and _comes_with(record, attach, harm) and
        attach['start'] < restore < attach['end']
        for attach in _requests(record, harm.server, 'attach')
        for restore in _restores_without(record, harm.port))


def _time_of_bind(record, attach):
    """Return the latest moment at which the attach can have bound its port."""
    return min([attach['end']] + [
        look['time'] for look in record['looks']
        if look['time'] > attach['start'] and
        'owner' in _parts(look, attach['server'], attach['port'])])


def _is_lost_after_bind(record, harm):
    return record['install'] == 'full' and harm.kind == 'lost' and any(
        attach['port'] == harm.port and
        attach['start'] < restore < _time_of_bind(record, attach) + BIND_WINDOW
        for attach in _requests(record, harm.server, 'attach')
        for restore in _restores_without(record, harm.port))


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
    if _has_guest_stalled(patched, harm):
        return GUEST_STALLS
    if _was_cache_emptied(patched, harm):
        return CACHE_EMPTIED
    if _is_lost_in_attach(patched, harm):
        return LOST_IN_ATTACH
    if _is_lost_after_bind(patched, harm):
        return LOST_AFTER_BIND
    if _meets_a_release(patched, harm):
        return RELEASE
    return None
