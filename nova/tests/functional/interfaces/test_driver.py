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

from nova import exception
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

    def remove(self):
        return self.driver.remove_vif(
            self.ctxt, self.instance(), self.vif, [self.other])

    def test_removal_can_be_repeated(self):
        self.assertTrue(self.driver.has_vif(self.instance(), self.vif))
        self.assertEqual([True, False], [self.remove(), self.remove()])
        self.assertFalse(self.driver.has_vif(self.instance(), self.vif))
        self.assertTrue(self.driver.has_vif(self.instance(), self.other))
        self.assertNotIn(traces.HOST_PLUG, self.traces(self.port))

    def test_detach_that_does_nothing_is_no_success(self):
        with mock.patch.object(self.driver, 'detach_interface'):
            self.assertRaises(exception.DeviceDetachFailed, self.remove)

    def test_guest_with_saved_memory_is_left_alone(self):
        self.domain().managedSave(0)
        self.assertRaises(exception.InstanceNotRunning, self.remove)
        self.assert_healthy(self.port)

    def test_counter_is_that_of_the_nic(self):
        self.domain().received[self.vif['devname']] = 7
        self.assertEqual([7, 0], [
            self.driver.get_vif_received_packets(self.instance(), vif)
            for vif in (self.vif, self.other)])
