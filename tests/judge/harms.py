# SPDX-License-Identifier: Apache-2.0

"""Find what a missing port has made worse than it is on stock Nova.

Here the patch is meant to differ, so the records cannot be equal. They are
read in order of time, until the patched run does harm, or parts from stock by
doing better or by failing at another moment. After that the same steps meet
different clouds, and only lasting harms are looked for.
"""

import dataclasses

# A port that has one of these is its server's, and not just a leftover.
NICS = {'NIC', 'persistent NIC'}
HELD = {*NICS, 'cache entry', 'owner'}
# With one of these in a history, stock Nova too can lose any port.
MISHAPS = ('fail', 'hang', 'crash', 'restore', 'kill', 'restart', 'revert ',
           'forget')
# Nova polls a migration twice a second, so less than this is no difference.
INSTANT = 0.8
NEVER = float('inf')
# Neutron requests beyond stock's: for each port, and for each minute.
CALLS_PER_PORT, CALLS_PER_MINUTE = 20, 1
# And for each operation that fails on stock Nova alone, such as a move.
CALLS_PER_OPERATION = 60


@dataclasses.dataclass
class Finding:
    """A harm, or else (of the kind 'parted') the point where the runs part."""

    kind: str
    time: float
    detail: str = ''
    server: str = None
    port: str = None


def _ends_in_error(request):
    """An attach or a detach never sets ERROR, though it may end in one."""
    return (request['error'] and request['state'] == 'error' and
            not request['refused'] and not request['port'])


def _is_same_error(one, other):
    return (_ends_in_error(other) and one['step'] == other['step'] and
            one['error'].split(':')[0] == other['error'].split(':')[0] and
            abs(one['start'] - other['start']) < INSTANT)


def _ports(stock, patched):
    """Yield each server and port, with what it has at these two looks."""
    for server, ports in stock['ports'].items():
        for port, parts in ports.items():
            yield server, port, set(parts), set(
                patched['ports'][server].get(port, ()))


class Comparison:

    def __init__(self, stock, patched):
        self._stock, self._patched = stock, patched
        self._looks = list(zip(stock['looks'], patched['looks']))
        self._requests = list(zip(stock['requests'], patched['requests']))
        # When each port stopped being one that its user expects to keep.
        self._died = dict(stock['deleted'])
        for look in stock['looks']:
            for port in self._lost_and_detached(look):
                self._died.setdefault(port, look['since'])

    def _detaches(self, before):
        return [(request['server'], request['port'])
                for request in self._stock['requests']
                if request['verb'] == 'detach' and request['start'] < before]

    def _lost_and_detached(self, look):
        """A port that Neutron lacks is dead once its user has detached it."""
        return [port for server, port in self._detaches(look['time'])
                if port in look['missing'] and
                NICS.isdisjoint(look['ports'][server].get(port, ()))]

    def _is_dead(self, port, time):
        return self._died.get(port, NEVER) < time

    def _is_in_use(self, look, server, port):
        parts = look['ports'][server][port]
        # Whatever outlasts the unbind of a user's detach is a leftover.
        is_released = (
            (server, port) in self._detaches(look['time']) and
            port not in look['missing'] and {'owner', 'row'}.isdisjoint(parts))
        return (HELD.intersection(parts) and not is_released and
                not self._is_dead(port, look['time']))

    # What a look shows

    def _losses_of_ports(self, stock, patched):
        for server, port, on_stock, kept in _ports(stock, patched):
            lost = on_stock - kept
            if NICS.isdisjoint(on_stock):
                # Leftovers, since a new NIC gets a new plug.
                lost -= {'plug', 'VLAN'}
            if lost and self._is_in_use(stock, server, port):
                yield Finding(
                    'lost', stock['time'], 'after "%s", port %s of %s lacks: '
                    '%s' % (stock['after'], port, server,
                            ', '.join(sorted(lost))), server, port)

    def _losses_of_servers(self, stock, patched):
        for server, belongings in stock['belongings'].items():
            state = patched['servers'][server]
            lost = set(belongings).difference(patched['belongings'][server])
            if lost and state['state'] == stock['servers'][server]['state']:
                yield Finding(
                    'lost', stock['time'], 'after "%s", %s lacks: %s' % (
                        stock['after'], server, ', '.join(sorted(lost))),
                    server)

    def _dead_nics(self, stock, patched):
        for server, port, on_stock, kept in _ports(stock, patched):
            deleted = self._stock['deleted'].get(port, NEVER)
            # The event has waited for a request that holds the port's lock.
            was_locked = any(
                request['port'] == port and request['end'] > deleted
                for request in self._stock['requests'])
            if ('NIC' in kept - on_stock and deleted < stock['time'] and
                    not was_locked):
                yield Finding(
                    'kept', stock['time'], 'after "%s", deleted port %s still '
                    'has its NIC' % (stock['after'], port), server, port)

    def _compare_looks(self, stock, patched):
        for server, state in patched['servers'].items():
            if state['state'] == 'error' != stock['servers'][server]['state']:
                yield Finding('error', stock['time'], 'after "%s", %s is in '
                              'ERROR' % (stock['after'], server), server)
        if stock['servers'] != patched['servers']:
            yield Finding('parted', stock['time'])
        yield from self._losses_of_servers(stock, patched)
        yield from self._losses_of_ports(stock, patched)
        yield from self._dead_nics(stock, patched)

    # What a request shows

    def _compare_requests(self, stock, patched):
        if self._is_dead(stock['port'], patched['end']):
            return  # No answer about a deleted port is a harm.

        def harm(kind, detail):
            return Finding(
                kind, min(stock['end'], patched['end']),
                '"%s" %s' % (stock['step'], detail), stock['server'],
                stock['port'])

        delay = patched['end'] - stock['end']
        if stock['refused'] and not patched['refused']:
            yield Finding('parted', stock['start'])
        elif patched['error'] and not stock['error']:
            yield harm('failed', 'fails: %s' % patched['error'])
        elif delay > INSTANT and not stock['error']:
            yield harm('waited', 'takes %.0f s longer' % delay)
        elif _ends_in_error(patched) and stock['state'] != 'error':
            yield harm('error', 'ends in ERROR: %s' % patched['error'])
        elif abs(delay) > INSTANT or stock['error'] and not patched['error']:
            yield Finding('parted', stock['start'])

    def first(self):
        """Return the earliest finding, or None if the runs never part."""
        findings = []
        for pair in self._looks:
            findings += self._compare_looks(*pair)
        for pair in self._requests:
            findings += self._compare_requests(*pair)
        return min(findings, key=lambda finding: finding.time, default=None)

    # What still counts once the runs have parted

    def polling(self):
        first, *_, last = self._stock['looks']
        ports = {*self._stock['deleted'],
                 *(request['port'] for request in self._stock['requests'])}
        minutes = (last['time'] - first['time']) / 60
        extra = self._patched['calls'] - self._stock['calls']
        further = [patched for stock, patched in self._requests
                   if stock['error'] and not patched['error']]
        allowed = (CALLS_PER_PORT * len(ports) + CALLS_PER_MINUTE * minutes +
                   CALLS_PER_OPERATION * len(further))
        if extra > allowed:
            yield Finding(
                'polls', last['time'], '%d more Neutron requests' % extra)

    def lasting_losses(self):
        """No guest or disk may be lost, nor a port that no request named."""
        stock, patched = self._looks[-1]
        yield from self._losses_of_servers(stock, patched)
        if any((look['after'] + ' ').startswith(MISHAPS)
               for look in self._stock['looks']):
            return
        named = {request['port'] for request in self._stock['requests']}
        for loss in self._losses_of_ports(stock, patched):
            if (loss.port not in named and
                    patched['servers'][loss.server]['state'] == 'active'):
                yield loss

    def new_errors(self):
        """Yield each operation that ends in ERROR only on patched Nova."""
        for stock, patched in self._requests:
            if _ends_in_error(patched) and stock['state'] != 'error':
                yield patched, Finding(
                    'error', patched['end'],
                    '"%(step)s" ends in ERROR: %(error)s' % patched,
                    patched['server'])


def has_error(record, request):
    """Tell whether another run has the same operation end in this ERROR."""
    return any(_is_same_error(request, other) for other in record['requests'])
