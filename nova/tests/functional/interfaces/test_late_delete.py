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

import itertools
from unittest import mock

import ddt

from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.interfaces import base
from nova.tests.functional.interfaces import test_attached_ports


@ddt.ddt
class LateDeleteTest(base.InterfaceTestBase):
    """A delete commits just after the attach's recheck, and sends no event."""

    def setUp(self):
        super().setUp()
        self.neighbour = self.neutron.add_port()
        self.boot(self.neighbour)
        self.port = self.attach()
        self.send_events()

    def test_nic_goes_with_no_sweep(self):
        self.delete_port_silently(self.port)
        self.retry(times=2)
        self.assert_no_trace(self.port)
        self.assert_healthy(self.neighbour)

    def test_delete_commits_after_the_first_tick(self):
        self.retry()
        self.delete_port_silently(self.port)
        self.retry()
        self.assert_no_trace(self.port)

    def test_error_about_one_port_does_not_spare_the_next(self):
        other = self.attach()
        self.send_events()
        self.delete_port_silently(self.port)
        self.delete_port_silently(other)
        with mock.patch.object(
                self.manager.driver, 'get_vif_received_packets',
                side_effect=[RuntimeError(), 0, 0]):
            self.retry(times=2)
        self.assert_healthy(self.port)
        self.assert_no_trace(other)

    def test_living_ports_cost_one_request(self):
        other = self.attach()
        self.send_events()
        with mock.patch.object(self.neutron, 'list_ports',
                               wraps=self.neutron.list_ports) as listing:
            self.retry(times=4)
        listing.assert_called_once()
        self.assert_healthy(self.port)
        self.assert_healthy(other)

    def test_nic_that_receives_packets_stays(self):
        self.neutron.lose(self.port['id'])
        packets = ([0, count] for count in itertools.count())
        with mock.patch.object(
                libvirt_nics.Domain, 'interfaceStats', side_effect=packets):
            self.retry(times=3)
        self.assert_healthy(self.port)

    @ddt.data({'orphaned_interface_limit': 0},
              {'orphaned_interface_action': 'log'})
    def test_nic_stays_if_the_sweep_could_not_take_it(self, options):
        self.flags(group='compute', **options)
        self.neutron.lose(self.port['id'])
        self.retry(times=3)
        self.assert_healthy(self.port)

    @ddt.data(*test_attached_ports.DOUBTS)
    def test_nic_stays_while_neutron_is_in_doubt(self, doubt):
        self.neutron.lose(self.port['id'])
        with mock.patch.object(self.neutron, 'show_port',
                               side_effect=test_attached_ports.DOUBTS[doubt]):
            self.retry(times=2)
        self.retry()
        self.assert_healthy(self.port)
