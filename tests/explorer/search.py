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

"""Ways to choose the next step: every way, at random, or after a model.

The exhaustive search forks at each choice, so schedules share the cost of
what they have in common, and none can disturb the next.
"""

import collections
import os
import random
import shutil
import tempfile
import traceback

from tests.explorer import scheduler as s


def start_child():
    """Fork. The child gets a copy of the current folder, as of its memory."""
    folder = tempfile.mkdtemp(dir=os.pardir)
    shutil.copytree(os.curdir, folder, dirs_exist_ok=True)
    pid = os.fork()
    if not pid:
        os.chdir(folder)
    return pid


def end_child(function):
    """Do the rest of a child's work. It must never return to its caller."""
    status = 1
    try:
        function()
        shutil.rmtree(os.getcwd())
        status = 0
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def wait_for_child(pid=-1):
    # Not os.waitpid(), which eventlet turns into polling.
    found = os.waitid(os.P_ALL if pid < 0 else os.P_PID, pid, os.WEXITED)
    if found.si_status:
        raise ChildProcessError('A process of the search has failed')


class Search:
    """Take the first choice, and remember where a subclass took another."""

    # If set, the only victim of a fault that the search may choose.
    victim = None

    def __init__(self):
        self.preemptions = self.faults = self._step = 0
        self._turns = []

    def __call__(self, choices):
        self._step += 1
        if self.victim is not None:
            choices = list(filter(self._is_allowed, choices))
        choice = self.pick(choices)
        self.preemptions += choice.preempts
        self.faults += bool(choice.fault)
        if choice is not choices[0]:
            self._turns.append(self.name(choice))
        return choice

    def _is_allowed(self, choice):
        victim = s.victim(choice.actor.name, choice.fault)
        # Stock Nova does a job's work in some request.
        return victim in ('', self.victim) or (
            self.victim == s.JOB and victim != s.CRASH)

    def pick(self, choices):
        return choices[0]

    def name(self, choice):
        return '.'.join(
            filter(None, (str(self._step), choice.actor.name, choice.fault)))

    def __str__(self):
        return ','.join(self._turns)


class Exhaustive(Search):

    def __init__(self, max_preemptions, faults=(), is_done=lambda: False):
        super().__init__()
        self._is_done = is_done
        self._max_preemptions = max_preemptions
        self._faults = faults

    def pick(self, choices):
        for choice in choices[1:]:
            if self.preemptions + choice.preempts > self._max_preemptions:
                continue
            if choice.fault and (
                    self.faults or choice.fault not in self._faults):
                continue
            if self._is_done():
                break
            pid = start_child()
            if not pid:
                return choice
            wait_for_child(pid)
        return choices[0]


class Random(Search):
    """Preempt any number of times, and inject at most one fault."""

    def __init__(self, seed):
        super().__init__()
        self._random = random.Random(seed)
        self._restlessness = self._random.choice((0.1, 0.2, 0.4))
        self._fault, = self._random.choices(
            (s.RUNS, s.FAILS, s.TIMES_OUT, s.CRASH), (4, 3, 2, 1))
        self._fault_step = self._random.randrange(60)

    def pick(self, choices):
        plain = [choice for choice in choices if not choice.fault]
        chosen = plain[0]
        if (not plain[-1].preempts or
                self._random.random() < self._restlessness):
            chosen = self._random.choice(plain)
        if not self.faults and self._step >= self._fault_step:
            for choice in choices:
                if choice[:2] == (chosen.actor, self._fault):
                    return choice
        return chosen


class Imitation(Search):
    """Follow, as nearly as this Nova can, a timeline that another has made.

    :param seed: if not 0, stray from it now and then
    :param lazy: put off whatever a thread does past its last step there
    """

    def __init__(self, timeline, seed=0, lazy=False):
        super().__init__()
        self._lazy = lazy
        self._model = [s.Step(*step) for step in timeline]
        self._random = seed and random.Random(seed)
        # How far each family has got in the model.
        self._reached = collections.defaultdict(lambda: -1)
        self._fault_at, self._fault = next((
            (number, step) for number, step in enumerate(self._model)
            if step.fault), (len(self._model), None))

    def _place(self, actor):
        """Find a thread's next step in the model. A new one comes at once."""
        reached = self._reached[actor.family]
        ahead = [(number, step) for number, step in enumerate(self._model)
                 if number > reached and s.family(step.actor) == actor.family]
        # After a crash, it has got as far as it had when the service died.
        if not ahead and (
                self._lazy or self._fault and self._fault.fault == s.CRASH):
            return len(self._model)
        return next((number for number, step in ahead
                     if step.action == actor.point.action), reached)

    def pick(self, choices):
        plain = [choice for choice in choices if not choice.fault]
        chosen = min(plain, key=lambda choice: self._place(choice.actor))
        if self._random and self._random.random() < 0.1:
            chosen = self._random.choice(plain)
        place = self._reached[chosen.actor.family] = self._place(chosen.actor)
        if not self.faults and place >= self._fault_at:
            for choice in choices:
                if choice[:2] == (chosen.actor, self._fault.fault):
                    return choice
        return chosen


class Replay(Search):

    def __init__(self, turns):
        super().__init__()
        self.left = set(filter(None, turns.split(',')))

    def pick(self, choices):
        for choice in choices:
            if self.name(choice) in self.left:
                self.left.remove(self.name(choice))
                return choice
        return choices[0]
