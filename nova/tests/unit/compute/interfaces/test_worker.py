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

from unittest import mock

from nova.compute.interfaces import tasks
from nova.compute.interfaces import worker
from nova import context
from nova import test
from nova.virt import vif_records


class WorkerTest(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.context = context.get_admin_context()
        self.records = vif_records.VIFRecords()
        self.tear_down = mock.Mock(
            side_effect=tasks.Wait(tasks.Cause.SERVER_STATE))
        self.worker = worker.Worker(self.records, self.tear_down, mock.Mock())
        self.jobs = []
        self.worker._executor = lambda: mock.Mock(
            submit=lambda job: self.jobs.append(job) or mock.sentinel.future)
        self.worker.start(self.context)
        self.records.mark('server', 'port')

    def run_jobs(self):
        while self.jobs:
            self.jobs.pop()()

    def ticks_with_a_try(self, count):
        ticks = []
        for tick in range(count):
            self.tear_down.reset_mock()
            self.worker.tick(self.context)
            self.run_jobs()
            ticks += [tick] * self.tear_down.call_count
        return ticks

    def test_no_job_without_a_deleted_port(self):
        self.records.track('other', 'healthy')
        self.worker.wake(self.context, 'other')
        self.assertEqual([], self.jobs)

    def test_wakes_before_the_job_starts_are_merged(self):
        self.worker.wake(self.context, 'server')
        self.worker.wake(self.context, 'server')
        self.run_jobs()
        self.tear_down.assert_called_once_with(
            mock.ANY, 'server', 'port', mock.ANY)

    def test_wake_during_the_job_repeats_it(self):
        def wake_once(ctxt, instance_uuid, port_id, task):
            self.tear_down.side_effect = None
            self.worker.wake(ctxt, instance_uuid)
            self.assertEqual([], self.jobs)

        self.tear_down.side_effect = wake_once
        self.worker.wake(self.context, 'server')
        self.run_jobs()
        self.assertEqual(2, self.tear_down.call_count)

    def test_wait_is_tried_on_every_tick_and_warned_about_in_time(self):
        self.assertEqual(list(range(30)), self.ticks_with_a_try(30))
        self.assertNotIn('keep trying', self.stdlog.logger.output)
        self.ticks_with_a_try(30)
        self.assertEqual(1, self.stdlog.logger.output.count('keep trying'))

    def test_failures_back_off_to_a_limit_with_one_warning(self):
        self.tear_down.side_effect = OSError
        self.assertEqual([0, 1, 3, 7, 15, 31, 63, 127, 191],
                         self.ticks_with_a_try(200))
        self.assertEqual(1, self.stdlog.logger.output.count('keep trying'))

    def test_failure_does_not_stop_the_next_port(self):
        self.records.mark('server', 'next')
        self.tear_down.side_effect = OSError
        self.assertEqual([0, 0], self.ticks_with_a_try(1))

    def test_retries_leave_half_of_the_pool_to_events(self):
        for number in range(99):
            self.records.mark('server%d' % number, 'port%d' % number)
        self.worker.tick(self.context)
        self.assertEqual(32, len(self.jobs))
        self.worker.wake(self.context, 'server98')
        self.assertEqual(33, len(self.jobs))
        self.run_jobs()
        self.assertEqual(100, self.tear_down.call_count)

    def test_nothing_starts_after_stop(self):
        self.worker.wake(self.context, 'server')
        self.worker.stop()
        self.assertEqual([], self.ticks_with_a_try(2))
