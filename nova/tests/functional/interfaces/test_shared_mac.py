# SPDX-License-Identifier: Apache-2.0

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base


class SharedMACTest(base.InterfaceTestBase):
    """Two ports on different networks have one MAC.

    Libvirt refused to detach either, as it could not tell which was meant.
    """

    def setUp(self):
        super().setUp()
        self.first = self.neutron.add_port()
        self.boot(self.first)
        self.second = self.attach(self.neutron.add_port(
            mac_address=self.first['mac_address'],
            network_id=self.neutron.network_2['id']))

    def assert_only_the_second_has_left(self):
        nics = {traces.LIVE_XML, traces.PERSISTENT_XML}
        self.assertEqual(set(), nics & self.traces(self.second))
        self.assert_healthy(self.first)

    def test_detach(self):
        self.detach(self.second)
        self.assert_only_the_second_has_left()
        self.assertEqual('', self.owner(self.second))

    def test_delete(self):
        self.delete_port(self.second)
        self.assert_only_the_second_has_left()
