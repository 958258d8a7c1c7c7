# SPDX-License-Identifier: Apache-2.0

import queue
from unittest import mock

import fixtures

from nova.compute.interfaces import activity
from nova.compute.interfaces import report
from nova.compute import manager
from nova import test
from nova.virt import vif_records


class OwnClockTest(test.NoDBTestCase):
    """The collector keeps time by itself. No periodic task runs here."""

    def setUp(self):
        super().setUp()
        self.flags(periodic_enable=True,
                   state_path=self.useFixture(fixtures.TempDir()).path)
        self.written = queue.Queue()
        for patcher in (
            mock.patch.object(activity, 'TICK', 0.01),
            mock.patch.object(report, 'REFRESH', 0),
            mock.patch.object(
                vif_records, 'write_json',
                lambda path, data: self.written.put(data)),
        ):
            patcher.start()
            self.addCleanup(patcher.stop)
        self.manager = manager.ComputeManager()

    def start(self):
        self.manager.interfaces.init_host()
        self.manager.interfaces.start()
        self.addCleanup(self.manager.interfaces.stop)

    def test_status_is_rewritten_as_a_sign_of_life(self):
        self.start()
        for _ in range(5):
            self.assertFalse(self.written.get(timeout=60)['stopped'])

    def test_sweeps_come_at_the_start_and_at_each_interval(self):
        self.flags(orphaned_interface_interval=1, group='compute')
        self.manager.driver.register_vif_listener = mock.Mock()
        self.start()
        for _ in range(60000):
            if self.written.get(timeout=60)['counters']['sweeps'] >= 2:
                return
        self.fail('There was no second sweep')

    def test_periodic_loop_of_nova_gains_no_task(self):
        self.assertEqual([], [name for name, _ in self.manager._periodic_tasks
                              if 'interface' in name])
