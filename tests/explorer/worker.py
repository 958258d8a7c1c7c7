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

"""Run jobs in the Nova that is on the path, and append a line per schedule."""

# First, as it chooses between eventlet and threads.
import nova.tests.functional  # noqa: F401

import functools
import gc
import json
import logging
import os
import sys
import tempfile
import time

from tests.explorer import harms
from tests.explorer import outcome as outcomes
from tests.explorer import play as plays
from tests.explorer import promise
from tests.explorer import scenarios
from tests.explorer import search
from tests.explorer import threads
from tests.explorer import world
from tools import workers

# How hard to look on stock Nova for a harm that a random schedule has shown.
STRAY_IMITATIONS, RANDOM_TRIES = 12, 24


def _append(path, value):
    with open(path, 'ab', buffering=0) as file:
        file.write(json.dumps(value).encode() + b'\n')


class Worker(world.World):

    def explore(self):
        logging.disable(logging.CRITICAL)
        self.play = plays.Play(self)
        self.play.rehearse()
        gc.freeze()
        gc.disable()
        running = 0
        for job in self.order['jobs']:
            if running == self.order['processes']:
                search.wait_for_child()
                running -= 1
            if not search.start_child():
                search.end_child(
                    functools.partial(self.run_job, scenarios.Job(*job)))
            running += 1
        for _ in range(running):
            search.wait_for_child()
        # Not through the fixtures' clean-ups, as we have patched over them.
        os._exit(0)

    def run_job(self, job):
        self.play.prepare(job.scenario)
        # Where this job's children note the harms that they have seen.
        self.seen = os.path.abspath(os.path.join(os.pardir, str(os.getpid())))
        _append(self.seen, [])
        for choose in self.searches(job):
            choose.victim = job.victim
            pid = search.start_child()
            if not pid:
                return self.run_schedule(job, choose)
            search.wait_for_child(pid)

    def searches(self, job):
        if 'replay' in self.order:
            yield search.Replay(self.order['replay'])
        elif job.wanted:
            yield from self.hunt(job)
        elif job.seeds:
            yield from map(search.Random, job.seeds)
        else:
            yield search.Exhaustive(job.preemptions, job.faults)

    def hunt(self, job):
        """Search only until each of the wanted harms has been seen."""
        def unseen():
            with open(self.seen) as lines:
                return set(job.wanted).difference(*map(json.loads, lines))

        def imitations(timeline, seed):
            yield search.Imitation(timeline, seed)
            if not seed:
                yield search.Imitation(timeline, lazy=True)
            if not seed and job.victim:
                # The fault alone may do it: its victim goes first.
                yield search.Imitation(sorted(
                    timeline, key=lambda step: step[0] != job.victim))

        timelines = {str(one): one for one in job.wanted.values()}.values()
        for seed in range(1 + STRAY_IMITATIONS):
            for timeline in timelines:
                for imitation in imitations(timeline, seed):
                    if any(job.wanted[harm] == timeline for harm in unseen()):
                        yield imitation
        if job.seeds:
            for seed in range(RANDOM_TRIES):
                if unseen():
                    yield search.Random(seed)
        elif unseen():
            yield search.Exhaustive(
                job.preemptions, job.faults, lambda: not unseen())

    def judge(self):
        play, broken = self.play, []
        play.audit_resources()
        play.let_time_pass(*plays.TICKS)
        outcome = None
        if play.is_hardened and promise.needs_no_sweep(play):
            outcome = outcomes.Outcome(play)
            broken = ['%s until a sweep' % complaint for complaint in
                      promise.before_the_sweep(play, outcome)]
        if play.let_time_pass(*plays.AFTERMATH) or not outcome:
            outcome = outcomes.Outcome(play)
        if self.order.get('zombies'):
            broken = promise.zombie(play, outcome)
        elif play.is_hardened:
            broken = promise.at_the_end(play, outcome) or broken
        return sorted(set(broken)), harms.find(play, outcome)

    def run_schedule(self, job, choose):
        scheduler = self.play.scheduler
        try:
            self.play.run(choose)
            broken, harmed = self.judge()
        except ChildProcessError:
            raise
        except (Exception, threads.Stuck) as error:
            broken, harmed = [repr(error)], []
        _append(self.seen, harmed)
        _append(self.order['results'], {
            'schedule': '%s:%s' % (job.scenario, choose),
            'scenario': job.scenario, 'random': bool(job.seeds),
            'job': job._replace(wanted=None),
            'victim': scheduler.victim and (job.victim or scheduler.victim),
            'preemptions': choose.preemptions, 'seconds': time.process_time(),
            'unused': sorted(getattr(choose, 'left', ())),
            'broken': broken, 'harms': harmed, 'timeline': scheduler.timeline,
            'succeeded': [actor.name for actor in scheduler.actors
                          if self.play.has_succeeded(actor.name)],
            'errors': ['%s: %.200r' % (actor.name, actor.error)
                       for actor in scheduler.actors if actor.error]})


def main():
    worker = Worker('explore')
    worker.order = json.load(sys.stdin)
    del sys.argv[1:]
    # The caller removes the temporary folder.
    os.chdir(tempfile.mkdtemp())
    return workers.run(worker)


if __name__ == '__main__':
    sys.exit(main())
