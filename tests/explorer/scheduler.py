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

"""Run threads one at a time, in an order that somebody else chooses.

A thread runs until it comes to a point, where it says what it is about to do.
So a list of choices fixes a whole run, and replays it. The threads are bare
greenlets, which no event loop knows of, and which survive a fork.
"""

import collections

import greenlet

RUNS, FAILS, TIMES_OUT, CRASH = '', 'fails', 'times-out', 'crash'
FAULTS = (FAILS, TIMES_OUT, CRASH)
MAX_STEPS = 2000
JOB = '-job'

Choice = collections.namedtuple('Choice', 'actor fault preempts')
Step = collections.namedtuple('Step', 'actor action fault')
# A thread goes on from a point once is_ready(), or, with a timeout, once no
# other thread can. At a quiet point it is never preempted, and it preempts
# another only ahead of an action that starts with `meets`. At a pause it has
# nothing in hand, so that a switch is no preemption.
Point = collections.namedtuple(
    'Point', 'action is_ready faults is_quiet has_timeout meets is_pause',
    defaults=(lambda: True, (), False, False, '', False))


def family(name):
    """Name the thread that has caused this one, which may be itself."""
    return name.partition(JOB)[0]


def victim(name, fault):
    """Say who suffers a fault: a request, some job, everyone, or nobody."""
    if fault in (RUNS, CRASH):
        return fault
    return JOB if JOB in name else name


class Actor:

    def __init__(self, name, point, function):
        self.name = name
        self.family = family(name)
        self.is_job = name != self.family
        self.point = point
        self.function = function
        self.greenlet = greenlet.greenlet(self._run)
        # The services that it has called into. None is a controller.
        self.hosts = [None]
        # The messages that it has cast, and will go on to handle itself.
        self.casts = collections.deque()
        self.over = False
        self.error = None
        # Whether nova-api has turned it away, for the server's state.
        self.was_refused = False

    @property
    def host(self):
        return self.hosts[-1]

    def _run(self, _fault):
        self.casts.append(self.function)
        self.handle_casts()
        self.over = True

    def handle_casts(self):
        while self.casts:
            try:
                self.casts.popleft()()
            except Exception as error:
                self.error = self.error or error


class Scheduler:

    def __init__(self):
        self.actors = []
        self.timeline = []
        self.running = None
        self._last = None

    def spawn(self, name, function, point):
        """Add a thread, whose first step is from this point."""
        taken = sum(other.name.rstrip('0123456789') == name
                    for other in self.actors)
        actor = Actor(name + str(taken + 1) if taken else name,
                      point, function)
        # Its end returns to the scheduler, whoever has spawned it.
        if self.running:
            actor.greenlet.parent = self.running.greenlet.parent
        self.actors.append(actor)
        return actor

    def point(self, *args, **kwargs):
        """Wait for our turn. Return the fault that we are to suffer."""
        self.running.point = Point(*args, **kwargs)
        return self.running.greenlet.parent.switch()

    @property
    def victim(self):
        return next((victim(step.actor, step.fault) for step in self.timeline
                     if step.fault), '')

    def unfinished(self):
        return [actor for actor in self.actors if not actor.over]

    def run(self, choose=lambda choices: choices[0], crash=None,
            watch=lambda: None):
        """Go on until no thread can.

        :param choose: picks one of a list of Choices. The first is to let
            the last thread go on, or else one of its family.
        :param crash: kills and restarts the host that it is given
        :param watch: is called after each step
        """
        while choices := self._choices():
            if len(self.timeline) > MAX_STEPS:
                raise AssertionError('The threads never come to rest')
            actor, fault, _preempts = choose(choices)
            self.timeline.append(Step(actor.name, actor.point.action, fault))
            if fault == CRASH:
                crash(actor.host)
                continue
            self.step(actor, fault)
            watch()

    def step(self, actor, fault=RUNS):
        self._last = self.running = actor
        actor.greenlet.switch(fault)
        self.running = None

    def _choices(self):
        last, unfinished = self._last, self.unfinished()
        ready = [actor for actor in unfinished if actor.point.is_ready()] or [
            actor for actor in unfinished if actor.point.has_timeout]
        kin = [actor for actor in ready
               if last and actor.family == last.family]
        ready.sort(key=lambda actor: (actor is not last, actor not in kin))
        point = ready[0].point if kin else None
        if is_busy := bool(point and not point.is_pause):
            ready[1:] = [actor for actor in ready[1:] if not point.is_quiet and
                         point.action.startswith(actor.point.meets)]
        return [
            Choice(actor, fault, is_busy and actor is not ready[0])
            for actor in ready for fault in (RUNS, *actor.point.faults)]
