# SPDX-License-Identifier: Apache-2.0

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base


class UncachedPortTest(base.InterfaceTestBase):
    """The info cache lacks a port that Neutron says is the server's.

    A detach looked only in the cache, and so did nothing.
    """

    def setUp(self):
        super().setUp()
        self.neighbour = self.neutron.add_port()
        self.port = self.neutron.add_port()
        self.boot(self.neighbour, self.port)

    def assert_can_be_attached_again(self):
        self.detach(self.port)
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.assertEqual('', self.owner(self.port))
        self.assert_healthy(self.attach(self.port))

    def test_one_port_is_missing(self):
        self.set_cache(self.neighbour)
        self.assert_can_be_attached_again()
        self.assert_healthy(self.neighbour)

    def test_cache_is_empty(self):
        self.set_cache()
        self.assert_can_be_attached_again()
        self.assertIn(traces.LIVE_XML, self.traces(self.neighbour))

    def test_nic_was_removed_by_mistake(self):
        instance = self.instance()
        self.manager.driver.detach_interface(
            self.ctxt, instance, instance.get_network_info()[1])
        self.set_cache(self.neighbour)
        self.assert_can_be_attached_again()
