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

"""Ways to choose the next step: every way, at random, or as before.

The exhaustive search forks at each choice, so schedules share the cost of
what they have in common, and none can disturb the next.
"""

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

    def __init__(self):
        self.preemptions = self.faults = self._step = 0
        self._turns = []

    def __call__(self, choices):
        self._step += 1
        choice = self.pick(choices)
        self.preemptions += choice.preempts
        self.faults += bool(choice.fault)
        if choice is not choices[0]:
            self._turns.append(self.name(choice))
        return choice

    def pick(self, choices):
        return choices[0]

    def name(self, choice):
        return '.'.join(
            filter(None, (str(self._step), choice.actor.name, choice.fault)))

    def __str__(self):
        return ','.join(self._turns)


class Exhaustive(Search):

    def __init__(self, max_preemptions, faults=()):
        super().__init__()
        self._max_preemptions = max_preemptions
        self._faults = faults

    def pick(self, choices):
        for choice in choices[1:]:
            if self.preemptions + choice.preempts > self._max_preemptions:
                continue
            if choice.fault and (
                    self.faults or choice.fault not in self._faults):
                continue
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
        self._restlessness = self._random.choice((0.05, 0.15, 0.4))
        self._fault, = self._random.choices(
            (s.RUNS, s.FAILS, s.TIMES_OUT, s.CRASH), (4, 3, 2, 1))
        self._fault_step = self._random.randrange(80)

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
