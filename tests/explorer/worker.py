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

from tests.explorer import cloud
from tests.explorer import play as plays
from tests.explorer import promise
from tests.explorer import scenarios
from tests.explorer import search
from tools import workers


class Worker(cloud.Cloud):

    def explore(self):
        # SQLAlchemy and others fill their caches, once for all children.
        for remove in self.detach, self.delete_port:
            remove(self.attach(self.qos_port(1, **self.sriov()))
                   if not self.order['stock'] else self.attach())
        logging.disable(logging.CRITICAL)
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

    def run_job(self, job):
        play = plays.Play(self, job.scenario)
        play.start()
        if 'replay' in self.order:
            self.run_schedule(job, play, search.Replay(self.order['replay']))
        elif not job.seeds:
            self.run_schedule(
                job, play, search.Exhaustive(job.preemptions, job.faults))
        for seed in job.seeds:
            pid = search.start_child()
            if not pid:
                return self.run_schedule(job, play, search.Random(seed))
            search.wait_for_child(pid)

    def run_schedule(self, job, play, choose):
        judge = promise.stock if self.order['stock'] else promise.patched
        try:
            play.run(choose)
            complaints = judge(play)
        except ChildProcessError:
            raise
        except Exception as error:
            complaints = [repr(error)]
        result = {
            'schedule': '%s:%s' % (job.scenario, choose),
            'random': bool(job.seeds), 'preemptions': choose.preemptions,
            'unused': sorted(getattr(choose, 'left', ())),
            'complaints': complaints, 'timeline': play.scheduler.timeline}
        with open(self.order['results'], 'ab', buffering=0) as results:
            results.write(json.dumps(result).encode() + b'\n')


def main():
    worker = Worker('explore')
    worker.order = json.load(sys.stdin)
    del sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(tempfile.mkdtemp(dir=folder))
        return workers.run(worker)


if __name__ == '__main__':
    sys.exit(main())
