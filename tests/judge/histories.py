# SPDX-License-Identifier: Apache-2.0

"""Make histories from seeds, read them, and shrink them.

A history is a list of steps, each a line of words. Steps start three seconds
apart, whether the one before is over or not.
"""

import random
import re

# s boots with k, and has h. t boots with j, and has v. The rest come later.
# h has a hybrid plug and m has h's MAC. q has bandwidth, and v and w have both
# that and a VF. Nova makes n.
PORTS = {'s': ['k', 'h'], 't': ['j', 'v']}
SPARE = 'amnqw'
# Operations, with those that take the server back to ACTIVE.
TRIPS = (
    ('reboot',), ('soft-reboot',), ('snapshot',), ('rebuild',), ('migrate',),
    ('migrate',), ('migrate',), ('failed-migrate',), ('stop', 'start'),
    ('pause', 'unpause'), ('suspend', 'resume'), ('rescue', 'unrescue'),
    ('resize', 'confirm'), ('resize', 'revert-resize'), ('shelve', 'unshelve'),
    ('kill', 'evacuate', 'restart'), ('destroy',))
# Where a request can be held: all are calls that stock Nova makes too.
GATES = {'attach': ('bind', 'bound', 'plug', 'hotplug', 'hotplugged'),
         'detach': ('bound',),
         'migrate': ('bound', 'plug', 'copy', 'copy', 'activate', 'activated'),
         **dict.fromkeys(('resize', 'unshelve'), ('bound', 'plug', 'start')),
         **dict.fromkeys(('reboot', 'start', 'resume', 'rescue', 'rebuild'),
                         ('plug', 'start'))}
_GATE = r'( (%s):\d{1,4})?' % '|'.join(sum(GATES.values(), ()))
_STEP = re.compile('|'.join((
    r'(%s) [st]%s' % ('|'.join(sum(TRIPS, ())), _GATE),
    r'(attach|detach) [st] [khjvamnqw]' + _GATE,
    r'(delete|delete-silently) [khjvamnqw]',
    r'(refresh|audit|forget|heal|kill-other) [st]',
    r'guest [st] (quick|slow|late|deaf)', r'(wait|restore) \d{1,4}',
    r'(fail|hang) (neutron|placement|database) \d{1,4}',
    r'crash neutron \d{1,4}', r'share|recover|revert|apply')))
# In each of these, release 3.0 ended worse than stock Nova.
SET = {
    'a migration that libvirt finishes alone is tried again':
        'migrate s copy:4; kill s; wait 10; restart s; migrate s',
    'Neutron fails after it has bound a port that Nova made':
        'attach s n bound:4; fail neutron 5; wait 10; refresh s; destroy s',
    "a server's delete leaves the plugs of the ports that it deletes":
        'forget s; destroy s',
}


def parse(text):
    steps = [' '.join(step.split()) for step in text.split(';')]
    for step in steps:
        if not _STEP.fullmatch(step):
            raise ValueError('%r is not a step' % step)
    return steps


class _Author:
    """Writes episodes, and lets one begin in the middle of another."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick = self._random.choice
        self._ports = {name: list(ports) for name, ports in PORTS.items()}
        self._main = self._pick('sst')
        self._detached = []
        self._used = set()
        # Three histories in five neither delete a port nor restore Neutron.
        self._loses_ports = seed % 5 in (1, 3)
        self._spare = SPARE if self._loses_ports else SPARE.replace('m', 'n')

    def _maybe(self, chance):
        return self._random.random() < chance

    def _is_first(self, word):
        is_first = word not in self._used
        self._used.add(word)
        return is_first

    def _server(self):
        return self._main if self._maybe(0.9) else self._pick('st')

    def _port(self, server):
        ports = self._ports[server]
        return ports[-1] if self._maybe(0.6) else self._pick(ports)

    def _ask(self, verb, *words):
        if verb in GATES and self._maybe(0.5 if verb == 'attach' else 0.3):
            words += ('%s:%d' % (
                self._pick(GATES[verb]), self._pick((4, 7, 25))),)
        return ' '.join((verb, *words))

    def _stalled(self, verb, *words):
        return ' '.join((verb, *words, self._pick(GATES[verb]) + ':7'))

    def _mood(self, server, chance):
        moods = ('slow', 'late', 'deaf', 'deaf', 'quick')
        return ['guest %s %s' % (server, self._pick(moods))] * self._maybe(
            chance)

    def _wait(self, chance):
        seconds = self._pick((10, 60, 170, 170, 170, 620))
        return ['wait %d' % seconds] * self._maybe(chance)

    def _delete(self, port):
        return self._pick(('delete ', 'delete ', 'delete-silently ')) + port

    def attach(self):
        server = self._server()
        port = self._pick([*self._spare, *self._detached * 3])
        self._ports[server].append(port)
        steps = [self._ask('attach', server, port)]
        if port == 'm':
            steps[:0] = [*self._mood('s', 0.7), self._delete('h')]
        return steps

    def race(self):
        *before, attach = self.attach()
        _verb, server, port, *_gate = attach.split()
        return [*before, *self._mood(server, 0.3), attach, self._delete(port)]

    def detach(self):
        server = self._server()
        self._detached.append(self._port(server))
        return [*self._mood(server, 0.85),
                self._ask('detach', server, self._detached[-1]),
                *self._wait(0.85), *self._mood(server, 0.3)]

    def delete(self):
        server = self._server()
        return [*self._mood(server, 0.5), self._delete(self._port(server)),
                *self._wait(0.4)]

    def trip(self):
        server = self._server()
        return [step for verb in self._pick(TRIPS)
                for step in (self._ask(verb, server), *self._wait(0.3))]

    def hindered_move(self):
        server = self._server()
        return self._pick((
            ['failed-migrate t', 'migrate t'],
            [self._stalled('attach', server, self._pick(self._spare)),
             'resize ' + server, 'wait 10',
             self._pick(('confirm ', 'revert-resize ')) + server]))

    def _death(self, server, *victims):
        """A service dies, and is back in ten seconds or so."""
        victim = self._pick(victims)
        if victim in ('crash', 'fail'):
            return ['%s neutron 5' % victim, 'wait 10']
        return ['%s %s' % (victim, server), 'wait 10', 'restart ' + server]

    def death_in_attach(self):
        server, port = self._server(), self._pick(self._spare)
        self._ports[server].append(port)
        return [
            self._stalled('attach', server, port),
            *self._death(server, 'kill', 'crash', 'fail'),
            *[self._pick(('refresh ', 'heal ')) + server] * self._maybe(0.5),
            self._pick(('attach %s %s' % (server, port),
                        'detach %s %s' % (server, port), 'destroy ' + server))]

    def death_in_move(self):
        server = self._server()
        verb = self._pick(('migrate', 'migrate', 'migrate', 'resize',
                           'unshelve'))
        return [
            *['shelve ' + server] * (verb == 'unshelve'),
            self._stalled(verb, server),
            *self._death(server, 'kill', 'kill', 'kill-other', 'crash'),
            '%s %s' % (verb, server)]

    def contested_port(self):
        port = self._pick('aqw')
        stalled = 'attach s %s %s:25' % (port, self._pick(GATES['attach']))
        return self._pick((
            ['forget s', *['heal s'] * self._maybe(0.6),
             self._pick(('detach s h', 'destroy s'))],
            [stalled, *['destroy s'] * self._maybe(0.5), 'attach t ' + port],
            ['detach s h bind:4', 'destroy s bind:25', 'wait 10',
             'attach t h']))

    def outage(self):
        return ['%s %s %d' % (
            self._pick(('fail', 'hang')),
            self._pick(('neutron', 'neutron', 'placement', 'database')),
            self._pick((5, 20, 100)))]

    def restore(self):
        if not self._is_first('restore'):
            return []
        return [*['wait 30'] * self._maybe(0.7),
                'restore %d' % self._pick((40, 300, 1500, 1500, 9999)),
                *self._wait(0.7), *['recover'] * self._maybe(0.4)]

    def upgrade(self):
        if not self._is_first('revert'):
            return []
        return ['revert', *self.episode(
            self.trip, self.attach, *[self.delete] * self._loses_ports),
            'apply']

    def chore(self):
        verb = self._pick(('restart', 'restart', 'refresh', 'audit'))
        return ['%s %s' % (verb, self._server()), *self._wait(0.3)]

    def _losses(self):
        if not self._loses_ports:
            return ()
        return self.race, self.race, self.delete, self.delete, self.restore

    def episode(self, *kinds):
        steps = self._pick(kinds or (
            self.attach, self.attach, self.detach, self.trip, self.trip,
            self.outage, self.outage, self.upgrade, self.chore,
            self.hindered_move, self.contested_port, self.death_in_attach,
            self.death_in_move, *self._losses()))()
        if len(steps) > 1 and self._maybe(0.35):
            middle = self._random.randrange(1, len(steps))
            steps[middle:middle] = self.episode()
        return steps

    def history(self):
        """Something befalls a port, and then an operation meets it."""
        def anything():
            return self.episode() if self._maybe(0.5) else []

        befalls = self._losses() or (
            self.attach, self.detach, self.contested_port, self.hindered_move,
            self.death_in_attach, self.death_in_attach, self.death_in_move,
            self.death_in_move)
        steps = [*anything(), *self.episode(*befalls), *anything(),
                 *self.episode(self.trip), *anything()]
        # An outage tells most right before an event, or behind a request.
        moments = [index + (':' in step) for index, step in enumerate(steps)
                   if step.startswith('delete ') or ':' in step]
        if moments and self._maybe(0.3):
            steps.insert(self._pick(moments), *self.outage())
        return ['share'] * self._maybe(0.3) + steps


def generate(seed):
    return _Author(seed).history()


def variants(steps):
    """Leave out each step in turn, with its repeats. Keep the timing."""
    return (['wait 0' if step == dropped else step for step in steps]
            for dropped in dict.fromkeys(steps) if 'wait' not in dropped)


def shrink(steps, still_fails):
    """Drop steps, and then gates, for as long as the failure stays."""
    for size in (4, 1):
        index = len(steps)
        while index > 0:
            index = max(0, index - size)
            shorter = steps[:index] + steps[index + size:]
            if shorter and still_fails(shorter):
                steps = shorter
    for index, step in enumerate(steps):
        plain = [*steps[:index], re.sub(r' \w+:\d+', '', step),
                 *steps[index + 1:]]
        if plain != steps and still_fails(plain):
            steps = plain
    return steps
