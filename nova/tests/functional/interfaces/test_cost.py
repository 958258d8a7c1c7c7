# SPDX-License-Identifier: Apache-2.0

import contextlib
import sys
import threading
from unittest import mock

import sqlalchemy

from nova.tests.functional.interfaces import test_server_states

OURS = ('nova.compute.interfaces.', 'nova.conductor.deleted_ports')


class CostTest(test_server_states.TwoHostsBase):
    """Count what the clean-up asks of other services, and what it logs."""

    @contextlib.contextmanager
    def calls(self):
        """List our calls to Neutron, and to the databases.

        Those stand for the conductor and Placement, which are in this thread.
        """
        calls = []

        def note(what):
            frame = sys._getframe()
            while frame and not frame.f_globals['__name__'].startswith(OURS):
                frame = frame.f_back
            if frame:
                calls.append(what)

        def on_sql(*args):
            note('database')

        def spy(name, real):
            return lambda *args, **kwargs: note(name) or real(*args, **kwargs)

        event = (sqlalchemy.engine.Engine, 'before_cursor_execute', on_sql)
        sqlalchemy.event.listen(*event)
        self.addCleanup(sqlalchemy.event.remove, *event)
        with mock.patch.multiple(self.neutron, **{
            name: spy(name, getattr(self.neutron, name))
            for name in ('show_port', 'list_ports', 'show_network')
        }):
            yield calls
            self.threads.settle()

    def test_undisturbed_operations_cost_nothing(self):
        self.assertEqual(200, self.request_attach())
        made_by_nova = self.neutron.newest_port
        self.retry(times=2)
        with self.calls() as calls:
            self.detach(made_by_nova)
            self.send_events()
            self.boot(self.neutron.add_port())
            self.act('reboot', 'ACTIVE', type='HARD')
            self.act('suspend', 'SUSPENDED')
            self.act('resume', 'ACTIVE')
            self.migrate()
            for ending in ('revertResize', 'confirmResize'):
                self.resize()
                self.wait_for_status('VERIFY_RESIZE')
                self.act(ending, 'ACTIVE')
            self.act('shelve', 'SHELVED_OFFLOADED')
            self.act('unshelve', 'ACTIVE')
            self.retry(times=2)
            self.delete_server(self.server)
            self.send_events()
            self.retry(times=2)
        self.assertEqual([], calls)

    def test_first_hour_of_a_nic_that_the_guest_keeps(self):
        self.kill_host('host2')
        self.manager.driver.get_diagnostics = mock.Mock()
        self.domain().refuses_unplug = True
        with self.calls() as calls:
            self.delete_port(self.port)
            before = self.stdlog.logger.output
            for _ in range(12):
                # Reading from a server does not reset the back-off.
                self.manager.get_diagnostics(self.ctxt, self.instance())
                self.retry(times=29)
                self.start_sweep()
                self.retry()
        # Twelve of them are the host's sweeps.
        self.assertLessEqual(len(calls) - calls.count('database'), 20)
        logged = [line for line in
                  self.stdlog.logger.output[len(before):].splitlines()
                  if 'Retrieving diagnostics' not in line]
        self.assertLessEqual(len(logged), 5, logged)
        self.assertEqual({self.port['id']: 'guest-refused'}, self.causes())

    def test_dead_ports_of_a_busy_server_are_not_polled(self):
        ports = [self.attach() for _ in range(10)]
        self.retry(times=2)
        instance = self.instance()
        instance.task_state = 'image_uploading'
        instance.save()
        for port in ports:
            self.delete_port(port)
        with self.calls() as calls, mock.patch.object(
                self.manager.driver.vif_driver, 'unplug') as unplug:
            self.retry(times=60)
        self.assertEqual({'database'}, set(calls))
        unplug.assert_not_called()

    def test_idle_host_gains_no_thread(self):
        self.sweep()
        before = threading.active_count()
        self.retry(times=66)
        # The last of each host's three may not have ended yet.
        self.assertLessEqual(threading.active_count(), before + 6)
