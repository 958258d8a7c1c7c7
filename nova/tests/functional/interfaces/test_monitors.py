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
        with mock.patch.object(self.manager.interfaces._sweep, 'look',
                               side_effect=lambda: breach() and None):
            self.retry()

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

    def test_removal_with_no_verdict(self):
        row = objects.VirtualInterface.get_by_uuid(self.ctxt, self.port['id'])
        self.in_collector(row.destroy)
        self.assert_breach('Rule 2: destroy was called with no verdict')

    def test_waiting_detach(self):
        instance = self.instance()
        self.in_collector(lambda: self.manager.driver.detach_interface(
            self.ctxt, instance, instance.get_network_info()[1]))
        self.assert_breach('Rule 3: detach_interface waits')

    def test_lock_across_a_request(self):
        def breach():
            with lockutils.lock('any'):
                self.neutron.show_port(self.port['id'])

        self.in_collector(breach)
        self.assertIn('Rule 3: it waits for the lock any', self.rules.breaches)
        self.assert_breach('Rule 3: show_port was called under a lock')

    def test_third_thread(self):
        self.in_collector(lambda: threading.Thread(target=int).start())
        self.assert_breach('Rule 3: it starts a third thread')

    def test_write_to_neutron(self):
        self.in_collector(lambda: self.neutron.update_port(
            self.port['id'], {'port': {'name': 'new'}}))
        self.assert_breach('Rule 4: update_port writes to Neutron')

    def test_error_that_leaves_a_hook(self):
        self.assertRaises(TypeError, self.manager.interfaces.bind_failed)
        self.assert_breach('left a hook')

    def test_broken_hooks_are_noticed_and_do_no_harm(self):
        with mock.patch.object(self.manager.interfaces, '_records', None):
            port = self.attach()
            self.delete_port(self.port)
            self.act('reboot', 'ACTIVE', type='HARD')
            self.assert_healthy(port)
        self.assertEqual(2, len(self.domain().live.nics))
        self.assert_breach('Rule 5: a hook had to swallow')
