# SPDX-License-Identifier: Apache-2.0

from nova.network import model as network_model
from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base


class DriverTest(base.InterfaceTestBase):
    """The libvirt driver's methods for finding and removing a NIC."""

    def setUp(self):
        super().setUp()
        self.port = self.neutron.add_port()
        self.boot(self.neutron.add_port(), self.port)
        self.driver = self.manager.driver
        self.other, self.vif = self.instance().get_network_info()

    def has(self, vif, *others):
        return self.driver.may_have_vif(self.instance(), vif, list(others))

    def request(self, vif, *others, unchanged=True):
        self.driver.request_vif_removal(
            self.instance(), vif, list(others), lambda: unchanged)

    def test_guest_that_has_changed_is_not_asked(self):
        self.request(self.vif, unchanged=False)
        self.assert_healthy(self.port)

    def test_request_can_be_repeated_and_leaves_the_plug(self):
        self.assertTrue(self.has(self.vif, self.other))
        for _ in range(2):
            self.request(self.vif, self.other)
        self.assertFalse(self.has(self.vif, self.other))
        self.assertTrue(self.has(self.other, self.vif))
        self.assertIn(traces.HOST_PLUG, self.traces(self.port))

    def test_nic_that_only_has_the_mac_counts_but_is_not_taken(self):
        stranger = network_model.VIF(id='other', address=self.vif['address'])
        self.request(stranger)
        self.assertTrue(self.has(stranger))
        self.assertFalse(self.has(stranger, self.vif))
        self.assert_healthy(self.port)

    def test_saved_memory_may_have_the_nic(self):
        self.domain().managedSave(0)
        self.request(self.vif)
        self.assertNotIn(traces.PERSISTENT_XML, self.traces(self.port))
        self.assertTrue(self.has(self.vif))
