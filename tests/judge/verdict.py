# SPDX-License-Identifier: Apache-2.0

"""Tell whether a history went worse on a patched Nova than on stock.

The two records are read in order of time. Once the patched run has done
something better or sooner, the same steps meet different clouds. From there
on, only the ports at the very end are compared, and a new ERROR must be one
that stock Nova has too once a step is out of its way.
"""

import collections

from tests.judge import excuses

# The outcomes that fail a history.
HARMS = ('lost', 'failed', 'error', 'waited', 'kept', 'polls')
Verdict = collections.namedtuple('Verdict', 'kind detail', defaults=[''])
PARTED = Verdict('parted')
# A port that has one of these is its server's, and not just a leftover.
NICS = {'NIC', 'persistent NIC'}
HELD = {*NICS, 'cache entry', 'owner'}
MISHAPS = ('fail', 'hang', 'restore', 'kill', 'restart', 'revert')
# Nova polls a migration twice a second, so less than this is no difference.
INSTANT = 0.8
NEVER = float('inf')
# Neutron requests beyond stock's: for each port, and for each minute.
CALLS_PER_PORT, CALLS_PER_MINUTE = 20, 1


def _unless(excuse, verdict):
    return Verdict('excused', excuse) if excuse else verdict


def _ends_in_error(request):
    """An attach or a detach never sets ERROR, though it may end in one."""
    return (request['error'] and request['state'] == 'error' and
            not request['refused'] and not request['port'])


def _is_same_error(one, other):
    return (_ends_in_error(other) and one['step'] == other['step'] and
            one['error'].split(':')[0] == other['error'].split(':')[0] and
            abs(one['start'] - other['start']) < INSTANT)


def _dropped_on_stock(stock, patched):
    """Part if stock alone has unbound or uncached a port that has its NIC."""
    whole = {'owner', 'cache entry'}.issubset
    if any('NIC' in parts and not whole(parts) and
           whole(patched['ports'].get(key, ()))
           for key, parts in stock['ports'].items()):
        return PARTED


class _Twins:

    def __init__(self, stock, patched):
        self._stock, self._patched = stock, patched
        self._excuses = excuses.Excuses(stock, patched)
        # When each port stopped being one that its user expects to keep.
        self._gone = dict(stock['deleted'])
        for look in stock['looks']:
            for port in self._detached_and_missing(look):
                self._gone.setdefault(port, look['since'])

    def _detached_and_missing(self, look):
        """A port that Neutron lacks is dead once its user has detached it."""
        return [
            request['port'] for request in self._stock['requests']
            if request['step'].startswith('detach') and
            request['start'] < look['time'] and
            request['port'] in look['missing'] and NICS.isdisjoint(
                look['ports'].get('%(server)s %(port)s' % request, ()))]

    def _is_living(self, port, time):
        return self._gone.get(port, NEVER) > time

    def _is_released(self, look, key):
        """What outlasts the unbind of a user's detach is a leftover."""
        return (
            {'owner', 'row'}.isdisjoint(look['ports'][key]) and
            key.split()[1] not in look['missing'] and any(
                request['step'].startswith('detach ' + key)
                for request in self._stock['requests']))

    def ports(self, stock, patched):
        for key, parts in stock['ports'].items():
            server, port = key.split()
            lost = set(parts).difference(patched['ports'].get(key, ()))
            if NICS.isdisjoint(parts):
                lost.discard('plug')  # A leftover: a new NIC gets a new plug.
            if self._is_released(stock, key):
                continue
            # Stock lets a failed attach take the port of the other server.
            other = '%s %s' % ('t' if server == 's' else 's', port)
            if 'row' not in parts and {'owner', 'row'}.issubset(
                    patched['ports'].get(other, ())):
                continue
            if lost and HELD.intersection(parts) and self._is_living(
                    port, stock['time']):
                excuse = self._excuses.for_port(
                    server, port, stock['time'], lost)
                return _unless(excuse, Verdict(
                    'lost', 'after "%s", port %s of %s lacks: %s' % (
                        stock['after'], port, server,
                        ', '.join(sorted(lost)))))

    def _dead_nics(self, stock, patched):
        for key, parts in patched['ports'].items():
            port = key.split()[1]
            deleted = self._stock['deleted'].get(port, NEVER)
            # An event waits for a request that holds the port's own lock.
            is_locked = any(
                request['port'] == port and request['end'] > deleted
                for request in self._stock['requests'])
            extra = set(parts).difference(stock['ports'].get(key, parts))
            if 'NIC' in extra and deleted < stock['time'] and not is_locked:
                return Verdict('kept', 'after "%s", deleted port %s still has '
                               'its NIC' % (stock['after'], port))

    def look(self, stock, patched):
        for name, server in patched['servers'].items():
            if server['state'] == 'error' != stock['servers'][name]['state']:
                return Verdict('error', 'after "%s", %s is in ERROR' % (
                    stock['after'], name))
        if stock['servers'] != patched['servers']:
            return PARTED
        return (self.ports(stock, patched) or
                self._dead_nics(stock, patched) or
                _dropped_on_stock(stock, patched))

    def _deleted_on_stock(self):
        """Part when stock Nova alone deletes a port that its user made."""
        later = self._patched['deleted']
        return [(time, PARTED) for port, time in self._stock['deleted'].items()
                if port != 'n' and later.get(port, NEVER) > time + INSTANT]

    def _began_only_when_patched(self, stock, patched):
        """Stock's API refused, or its move met a stranded binding."""
        return stock['refused'] and not patched['refused'] or (
            'NoValidHost' in (stock['error'] or '') and
            'NoValidHost' not in (patched['error'] or '') and any(
                look['after'] == 'strand ' + stock['server'] and
                look['since'] < stock['end']
                for look in self._stock['looks']))

    def request(self, stock, patched):
        """Return a verdict, and the time from which it holds."""
        step, server, port = stock['step'], stock['server'], stock['port']
        delay = patched['end'] - stock['end']
        end = min(stock['end'], patched['end'])
        matters = self._is_living(port, patched['end'])
        fails = matters and patched['error'] and not stock['error']
        if patched['own_lock'] > stock['own_lock'] + INSTANT and not fails or (
                stock['error'] == 'no end' != patched['error']):
            return stock['start'], PARTED
        # Stock's attach left the port on the host that the guest had left.
        if stock.get('astray') and not patched['astray']:
            return stock['start'], PARTED
        if self._began_only_when_patched(stock, patched):
            return stock['start'], PARTED
        excuse = self._excuses.for_request(patched, stock['end'])
        if fails:
            return end, _unless(
                excuse or self._excuses.for_port(server, port, end),
                Verdict('failed', '"%s" fails: %s' % (step, patched['error'])))
        if not stock['error'] and delay > INSTANT:
            return end, _unless(excuse, Verdict(
                'waited', '"%s" takes %.0f s longer' % (step, delay)))
        if patched['state'] == 'error' != stock['state']:
            excuse = self._excuses.for_error(server, patched['end'])
            return end, _unless(excuse, Verdict(
                'error', '"%s" ends in ERROR: %s' % (step, patched['error'])))
        if abs(delay) > INSTANT or (
                matters and stock['error'] and not patched['error']):
            return stock['start'], PARTED
        return end, None

    def in_order(self):
        timed = [*map(self.request, self._stock['requests'],
                      self._patched['requests']), *self._deleted_on_stock()]
        for stock, patched in zip(self._stock['looks'],
                                  self._patched['looks']):
            due = [(time, verdict) for time, verdict in timed
                   if verdict and time < stock['time']]
            verdict = min(due)[1] if due else self.look(stock, patched)
            if verdict:
                return verdict

    def polling(self):
        first, *_, last = self._stock['looks']
        ports = {*self._stock['deleted'],
                 *(request['port'] for request in self._stock['requests'])}
        extra = self._patched['calls'] - self._stock['calls']
        if extra > CALLS_PER_PORT * len(ports) + CALLS_PER_MINUTE * (
                last['time'] - first['time']) / 60:
            return Verdict('polls', '%d more Neutron requests' % extra)

    def at_the_end(self):
        """Without a mishap, no operation may cost a port that nobody named."""
        looks = self._stock['looks']
        stock, patched = looks[-1], self._patched['looks'][-1]
        if any(look['after'].split()[0] in MISHAPS for look in looks):
            return None
        self._gone.update(
            (request['port'], 0) for request in self._stock['requests'])
        return self.ports(dict(stock, ports={
            key: parts for key, parts in stock['ports'].items()
            if patched['servers'][key[0]]['state'] == 'active'}), patched)

    def new_errors(self, variants):
        """The patch may let an operation begin that then fails on any Nova."""
        errors = [
            patched for stock, patched in zip(
                self._stock['requests'], self._patched['requests'])
            if _ends_in_error(patched) and stock['state'] != 'error' and
            not self._excuses.for_error(stock['server'], patched['end'])]
        if not errors:
            return None
        for run in variants:
            errors = [error for error in errors if not any(
                _is_same_error(error, other) for other in run['requests'])]
            if not errors:
                return Verdict('parted, with an ERROR that stock has too')
        return Verdict(
            'error', '"%(step)s" ends in ERROR: %(error)s' % errors[0])


def judge(stock, patched, variants=()):
    """:param variants: stock's records of the history, each less one step"""
    twins = _Twins(stock, patched)
    first = twins.in_order()
    if first and first.kind in HARMS:
        return first
    later = [twins.polling()]
    if first:
        later += [twins.at_the_end(), twins.new_errors(variants)]
    found = [*filter(None, later), first or Verdict('same')]
    return next((each for each in found if each.kind in HARMS), found[0])
