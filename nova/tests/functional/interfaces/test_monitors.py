# SPDX-License-Identifier: Apache-2.0

import threading
from unittest import mock

from oslo_concurrency import lockutils

from nova import objects
from nova.tests.functional.interfaces import test_attached_ports


class MonitorTest(test_attached_ports.TwoPortsBase):
    """Each monitor that watches the other tests fires on a breach."""

    def assert_breach(self, text):
        breaches, self.rules.breaches = self.rules.breaches, []
        self.assertIn(text, '\n'.join(breaches))

    def in_collector(self, breach):
        sweep = self.manager.interfaces._collector._sweep
        with mock.patch.object(sweep, 'look_at_new_ports', breach):
            self.manager.interfaces._collector._checking.wake()
            self.threads.settle()

    def test_skipped_handler(self):
        with mock.patch.object(
                self.manager, '_process_instance_vif_deleted_event'):
            self.delete_port(self.port)
        self.assert_breach('Rule 1: an event did not reach')

    def test_false_proof(self):
        self.sweep()
        self.neutron.lose(self.port['id'])
        with mock.patch('nova.compute.interfaces.proof.younger_port_survives'):
            self.sweep()
        self.assert_breach('Rule 2: port %s was not' % self.port['id'])

    def test_what_the_collectors_thread_must_not_do(self):
        instance = self.instance()
        vif = instance.get_network_info()[1]
        row = objects.VirtualInterface.get_by_uuid(self.ctxt, self.port['id'])
        driver = self.manager.driver

        def ask_under_a_lock():
            with lockutils.lock('any'):
                self.neutron.show_port(self.port['id'])

        for breach, text in (
            (lambda: driver.plug_vifs(instance, [vif]), 'Rule 1: plug_vifs'),
            (row.destroy, 'Rule 2: destroy was called with no verdict'),
            (lambda: driver.detach_interface(self.ctxt, instance, vif),
             'Rule 3: detach_interface waits'),
            (ask_under_a_lock, 'Rule 3: it waits for the lock any'),
            (ask_under_a_lock, 'Rule 3: show_port was called under a lock'),
            (lambda: threading.Thread(target=int).start(),
             'Rule 3: it starts another thread'),
            (lambda: self.neutron.update_port(self.port['id'], {'port': {}}),
             'Rule 4: update_port writes to Neutron'),
        ):
            self.in_collector(breach)
            self.assert_breach(text)

    def test_error_that_leaves_a_hook(self):
        self.assertRaises(TypeError, self.manager.interfaces.nic_detached)
        self.assert_breach('left a hook')

    def test_broken_hooks_are_noticed_and_do_no_harm(self):
        with mock.patch.object(self.manager.interfaces, '_state', None):
            port = self.attach()
            self.delete_port(self.port)
            self.act('reboot', 'ACTIVE', type='HARD')
            self.assert_healthy(port)
        self.assertEqual(2, len(self.domain().live.nics))
        self.assert_breach('Rule 5: a hook had to swallow')
