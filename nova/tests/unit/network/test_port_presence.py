# SPDX-License-Identifier: Apache-2.0

import ddt
import fixtures
from keystoneauth1 import exceptions as ks_exc
from keystoneauth1 import token_endpoint
from neutronclient.common import exceptions as neutron_client_exc
import requests

from nova.network import port_presence
from nova import test


@ddt.ddt
class PortsTest(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.get_client = self.useFixture(fixtures.MockPatch(
            'nova.network.neutron.get_client')).mock
        self.client = self.get_client.return_value
        self.ports = port_presence.Ports()

    def test_one_client_with_a_deadline_answers(self):
        self.client.show_port.side_effect = [
            {'port': {}}, neutron_client_exc.PortNotFoundClient]
        self.assertTrue(self.ports.exists('port'))
        self.assertFalse(self.ports.exists('port'))
        self.get_client.assert_called_once()
        self.assertEqual(20, self.client.httpclient.session.timeout)

    @ddt.data(neutron_client_exc.NotFound, ks_exc.ConnectTimeout,
              neutron_client_exc.ServiceUnavailable)
    def test_other_errors_are_no_answer(self, error):
        self.client.show_port.side_effect = error
        self.assertRaises(port_presence.NoAnswer, self.ports.exists, 'port')

    @ddt.data((0, []), (100, [100]), (201, [100, 100, 1]))
    @ddt.unpack
    def test_ports_are_listed_in_batches(self, count, batches):
        self.client.list_ports.side_effect = lambda id, fields: {
            'ports': [{'id': port_id} for port_id in id]}
        ids = {str(number) for number in range(count)}
        self.assertEqual(ids, set(self.ports.among(ids)))
        self.assertEqual(batches, [
            len(call.kwargs['id'])
            for call in self.client.list_ports.call_args_list])


class DeadlineTest(test.NoDBTestCase):

    def test_request_that_times_out_is_not_repeated(self):
        self.flags(endpoint_override='http://neutron.invalid', group='neutron')
        self.useFixture(fixtures.MockPatch(
            'nova.network.neutron._get_auth_plugin',
            return_value=token_endpoint.Token('http://neutron.invalid', '-')))
        send = self.useFixture(fixtures.MockPatch(
            'requests.Session.request',
            side_effect=requests.exceptions.ReadTimeout)).mock
        self.assertRaises(
            port_presence.NoAnswer, port_presence.Ports().exists, 'port')
        self.assertEqual(
            [20], [call.kwargs['timeout'] for call in send.call_args_list])
