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
So a list of choices fixes a whole run, and replays it.
"""

import collections
import threading

RUNS, FAILS, TIMES_OUT, CRASH = '', 'fails', 'times-out', 'crash'
# Only a thread that waits for something unknown to us takes this long.
STUCK_SECONDS = 60
MAX_STEPS = 1000

Choice = collections.namedtuple('Choice', 'actor fault preempts')
Step = collections.namedtuple('Step', 'actor action fault')


class Actor:

    def __init__(self, name):
        self.name = name
        self.baton = threading.Semaphore(0)
        self.action = None
        self.is_ready = lambda: True
        self.faults = ()
        self.fault = RUNS
        # Whether it would die with nova-compute.
        self.on_host = False
        self.over = False
        self.error = None


class Scheduler:

    def __init__(self):
        self.actors = []
        self.timeline = []
        self.running = None
        self._last = None
        self._baton = threading.Semaphore(0)

    def spawn(self, name, action, function, is_ready=lambda: True):
        """Add a thread, whose first step is the named action."""
        taken = sum(other.name.rstrip('0123456789') == name
                    for other in self.actors)
        actor = Actor(name + (str(taken + 1) if taken else ''))
        actor.action, actor.is_ready = action, is_ready

        def run():
            actor.baton.acquire()
            try:
                function()
            except Exception as error:
                actor.error = error
            actor.over = True
            self._baton.release()

        self.actors.append(actor)
        threading.Thread(target=run, daemon=True).start()
        return actor

    def point(self, action, is_ready=lambda: True, faults=()):
        """Wait for our turn. Return the fault that we are to suffer."""
        actor = self.running
        actor.action, actor.is_ready, actor.faults = action, is_ready, faults
        self._baton.release()
        actor.baton.acquire()
        return actor.fault

    def unfinished(self):
        return [actor for actor in self.actors if not actor.over]

    def run(self, choose, crash):
        """Go on until no thread can.

        :param choose: picks one of a list of Choices. The first is to let
            the last thread go on, if it can.
        :param crash: restarts nova-compute
        """
        while choices := self._choices():
            if len(self.timeline) > MAX_STEPS:
                raise AssertionError('The threads never come to rest')
            actor, fault, _preempts = choose(choices)
            self.timeline.append(Step(actor.name, actor.action, fault))
            if fault == CRASH:
                for other in self.actors:
                    other.over |= other.on_host
                crash()
                continue
            self._last = self.running = actor
            actor.fault = fault
            actor.baton.release()
            if not self._baton.acquire(timeout=STUCK_SECONDS):
                raise AssertionError('%s is stuck' % actor.name)
            self.running = None

    def _choices(self):
        ready = [actor for actor in self.unfinished() if actor.is_ready()]
        ready.sort(key=lambda actor: actor is not self._last)
        return [
            Choice(actor, fault, self._last in ready[:1] and
                   actor is not self._last)
            for actor in ready for fault in (RUNS, *actor.faults)]
