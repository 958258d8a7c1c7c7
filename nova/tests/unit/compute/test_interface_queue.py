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

from nova.compute import interface_queue
from nova import context
from nova import test
from nova.virt import vif_records


class TeardownQueueTest(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.context = context.get_admin_context()
        self.records = vif_records.VIFRecords()
        self.tear_down = mock.Mock(return_value=False)
        self.queue = interface_queue.TeardownQueue(
            self.records, self.tear_down)
        self.jobs = []
        self.queue._executor = mock.Mock(
            submit=lambda *job: self.jobs.append(job))
        self.records.mark_gone('server', 'port')

    def run_jobs(self):
        while self.jobs:
            function, *args = self.jobs.pop()
            function(*args)

    def ticks_with_a_try(self, count):
        ticks = []
        for tick in range(count):
            self.tear_down.reset_mock()
            self.queue.tick(self.context)
            self.run_jobs()
            ticks += [tick] * self.tear_down.call_count
        return ticks

    def test_no_job_without_a_deleted_port(self):
        self.records.save('other', 'healthy', None)
        self.queue.wake(self.context, 'other')
        self.assertEqual([], self.jobs)

    def test_wakes_before_the_job_starts_are_merged(self):
        self.queue.wake(self.context, 'server')
        self.queue.wake(self.context, 'server')
        self.run_jobs()
        self.tear_down.assert_called_once_with(mock.ANY, 'server', 'port')

    def test_wake_during_the_job_repeats_it(self):
        def wake_once(ctxt, instance_uuid, port_id):
            self.tear_down.side_effect = None
            self.queue.wake(ctxt, instance_uuid)
            self.assertEqual([], self.jobs)

        self.tear_down.side_effect = wake_once
        self.queue.wake(self.context, 'server')
        self.run_jobs()
        self.assertEqual(2, self.tear_down.call_count)

    def test_teardown_that_has_to_wait_is_tried_on_every_tick(self):
        self.assertEqual([0, 1, 2], self.ticks_with_a_try(3))

    def test_failures_back_off_to_a_limit_with_one_warning(self):
        self.tear_down.side_effect = OSError
        self.assertEqual([0, 1, 3, 7, 15, 31, 63, 127, 191],
                         self.ticks_with_a_try(200))
        self.assertEqual(1, self.stdlog.logger.output.count('keep trying'))

    def test_failure_does_not_stop_the_next_port(self):
        self.records.mark_gone('server', 'next')
        self.tear_down.side_effect = OSError
        self.assertEqual([0, 0], self.ticks_with_a_try(1))

    def test_nothing_starts_after_stop(self):
        self.queue.wake(self.context, 'server')
        self.queue.stop()
        self.assertEqual([], self.ticks_with_a_try(2))
