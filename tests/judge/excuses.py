# SPDX-License-Identifier: Apache-2.0

"""Where the stable part does worse than stock Nova by design.

docs/evidence.md states them.
"""

RECHECK = 'Neutron is restored, or hangs, under the recheck of an attach'
LOCK = 'a move or a save meets a deleted port that the lock has held back'
STALE = "stock's event handler refills an emptied cache from its old copy"

# A save takes each VF out of the guest, and stops at one that is not cached.
MOVES_AND_SAVES = (
    'migrate', 'failed-migrate', 'resize', 'suspend', 'snapshot')
# Seconds after an attach in which the collector looks at its port once more.
LATE_LOOK = 20
# Nova asks a guest for a NIC eight times, and waits 20 s each time.
LONGEST_UNPLUG = 160


class Excuses:

    def __init__(self, stock, patched):
        self._stock, self._patched = stock, patched
        self._attaches = [request for request in patched['requests']
                          if request['step'].startswith('attach')]
        self._met_the_lock = [
            request for request in patched['requests']
            if request['step'].startswith(MOVES_AND_SAVES) and any(
                self._holds_back(attach, request) for attach in self._attaches)
        ]

    def _holds_back(self, attach, request):
        """Tell whether the request finds a port that stock has removed.

        The port was deleted during the attach, which stock's event handler
        does not wait for. The attach still runs, or else the guest is slow.
        """
        server, deleted = request['server'], self._patched['deleted']
        earlier = [(stock, patched) for stock, patched in zip(
            self._stock['looks'], self._patched['looks'])
            if patched['time'] <= request['start']]
        if not (earlier and attach['server'] == server and attach['start'] <
                deleted.get(attach['port'], 0) < attach['end']):
            return False
        on_stock, kept = (
            {'NIC', 'cache entry'}.intersection(
                look['ports'].get('%(server)s %(port)s' % attach, ()))
            for look in earlier[-1])
        return kept - on_stock and (request['start'] < attach['end'] or any(
            look['after'].startswith('guest ' + server) and
            not look['after'].endswith('quick') for look, _ in earlier))

    def _met_the_lock_before(self, server, time):
        return [request for request in self._met_the_lock
                if request['server'] == server and request['start'] < time]

    def for_error(self, server, time):
        return any(request['state'] == 'error' for request
                   in self._met_the_lock_before(server, time)) and LOCK

    def for_port(self, server, port, time, lost=()):
        if 'cache entry' in lost and any(
            look['after'] == 'forget ' + server and
            0 < look['since'] - deleted < LONGEST_UNPLUG
            for look in self._stock['looks']
            for deleted in self._stock['deleted'].values()
        ):
            return STALE
        # Nova takes a 404 so soon after its own bind for a delete.
        if any(
            attach['port'] == port and look['after'].startswith('restore') and
            port in look['missing'] and
            attach['start'] < look['since'] < attach['end'] + LATE_LOOK
            for attach in self._attaches for look in self._patched['looks']
        ):
            return RECHECK
        is_vf = port in ('v', 'w')
        return is_vf and self._met_the_lock_before(server, time) and LOCK

    def for_request(self, request, end_on_stock):
        # Stock's attach ended during the hang, so it asked Neutron no more.
        if request in self._attaches and any(
            look['after'].startswith('hang neutron') and 0 <
            end_on_stock - look['since'] < int(look['after'].split()[-1]) + 1
            for look in self._patched['looks']
        ):
            return RECHECK
        return request in self._met_the_lock and LOCK
