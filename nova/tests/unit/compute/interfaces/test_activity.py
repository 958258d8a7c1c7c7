# SPDX-License-Identifier: Apache-2.0

import queue
import threading

from nova.compute.interfaces import activity
from nova import test


class LoopTest(test.NoDBTestCase):

    def run_loop(self, *results):
        """Wake a job once, and return the thread of each of its runs."""
        runs, results = queue.Queue(), list(results)

        def job():
            runs.put(threading.current_thread())
            result = results.pop(0)
            if isinstance(result, Exception):
                self.loop.wake()
                raise result
            return result

        self.loop = activity.Loop('job', job)
        self.addCleanup(self.loop.stop)
        count = len(results)
        self.loop.start()
        return [runs.get(timeout=60) for _ in range(count)]

    def test_job_runs_again_in_one_thread_which_then_ends(self):
        thread, = set(self.run_loop(0, 0.001, RuntimeError(), None))
        thread.join(60)
        self.assertFalse(thread.is_alive())

    def test_stop_ends_a_wait(self):
        thread, = self.run_loop(3600)
        self.assertTrue(thread.daemon)
        self.loop.stop()
        thread.join(60)
        self.assertFalse(thread.is_alive())
