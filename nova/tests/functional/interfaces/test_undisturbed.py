# SPDX-License-Identifier: Apache-2.0

from unittest import mock

from neutronclient.common import exceptions as neutron_client_exc

from nova import exception
from nova.network import neutron
from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base


class UndisturbedTest(base.InterfaceTestBase):
    """With no port deleted, the fixtures see what a real cloud shows."""

    def setUp(self):
        super().setUp()
        self.first = self.neutron.add_port()
        self.boot(self.first)

    def test_attach_and_detach(self):
        port = self.neutron.add_port()
        self.assertEqual('DOWN', port['status'])
        self.assert_no_trace(port)

        self.attach(port)
        self.assert_healthy(port)
        self.assertIn(traces.DEVICE_METADATA, self.traces(port))
        self.assertEqual(
            'ACTIVE', self.neutron.show_port(port['id'])['port']['status'])

        self.detach(port)
        self.assert_no_trace(port)
        self.assert_healthy(self.first)
        self.assertEqual([], self.neutron.events)

    def test_detach_leaves_the_persistent_metadata_as_it_was(self):
        self.detach(self.first)
        self.retry()
        self.assertEqual({traces.DOMAIN_METADATA}, self.traces(self.first))

    def test_detach_of_a_port_that_nova_made_sends_an_event(self):
        self.assertEqual(200, self.request_attach())
        port = self.neutron.newest_port
        self.detach(port)
        self.assertEqual(1, len(self.neutron.events))
        self.send_events()
        self.assert_no_trace(port)
        self.assert_healthy(self.first)

    def test_failed_attach_by_network_keeps_its_own_error(self):
        """Nova deletes the port that it made, which is not the cause."""
        for owner, name in ((self.manager.driver, 'attach_interface'),
                            (self.neutron, 'update_port')):
            with mock.patch.object(
                    owner, name, side_effect=exception.InternalError(name)):
                self.assertEqual(500, self.request_attach())
            self.assertEqual([self.first['id']], [
                port['id'] for port in self.neutron.list_ports(
                    True, device_id=self.server['id'])['ports']])

    def test_stopped_server_has_only_a_persistent_definition(self):
        self.act('os-stop', 'SHUTOFF')
        port = self.attach()
        self.assert_healthy(port, running=False)
        self.assertNotIn(traces.LIVE_XML, self.traces(port))

    def test_server_delete(self):
        self.delete_server(self.server)
        self.assert_no_trace(self.first)

    def test_neutron_answers_as_the_real_client_does(self):
        admin = neutron.get_client(self.ctxt, admin=True)
        self.assertRaises(
            neutron_client_exc.PortNotFoundClient, admin.show_port, 'missing')
        self.assertEqual({'ports': [{'id': self.first['id']}]},
                         admin.list_ports(id=[], fields=['id']))
