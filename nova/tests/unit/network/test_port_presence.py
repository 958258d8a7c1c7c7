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

import ddt
from neutronclient.common import exceptions as neutron_client_exc

from nova.network import port_presence
from nova import test


@ddt.ddt
class PortPresenceTest(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.client = mock.Mock()

    @ddt.data(
        ({'port': {'device_id': 'server'}}, 'OURS'),
        ({'port': {'device_id': ''}}, 'DISOWNED'),
        ({'port': {'device_id': 'another'}}, 'DISOWNED'),
        (neutron_client_exc.PortNotFoundClient, 'GONE'),
        (neutron_client_exc.NotFound, 'UNKNOWN'),
        (neutron_client_exc.ServiceUnavailable, 'UNKNOWN'),
        ('<html>a page from a proxy</html>', 'UNKNOWN'),
    )
    @ddt.unpack
    def test_check(self, answer, expected):
        self.client.show_port.side_effect = [answer]
        presence, _port = port_presence.check(self.client, 'port', 'server')
        self.assertEqual(expected, presence.name)

    @ddt.data((0, []), (100, [100]), (201, [100, 100, 1]))
    @ddt.unpack
    def test_list_ports_asks_in_batches(self, count, batches):
        self.client.list_ports.side_effect = lambda id, fields: {
            'ports': [{'id': port_id} for port_id in id]}
        ids = {str(number) for number in range(count)}
        self.assertEqual(ids, set(port_presence.list_ports(self.client, ids)))
        self.assertEqual(batches, [
            len(call.kwargs['id'])
            for call in self.client.list_ports.call_args_list])

    @ddt.data(
        ([{'binding:host_id': 'host'}], {}, True),
        ([{'id': 'seen by a member'}], {}, False),
        ([], {'provider:network_type': 'vlan'}, True),
        ([], {'segments': [{'provider:network_type': 'vlan'}]}, True),
    )
    @ddt.unpack
    def test_witness(self, listed, network, expected):
        self.client.show_network.return_value = {'network': network}
        self.assertEqual(
            expected, port_presence.has_port_witness(listed) or
            port_presence.is_network_witness(self.client, 'net'))
