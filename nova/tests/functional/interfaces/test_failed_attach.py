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
from keystoneauth1 import exceptions as ks_exc

from nova.tests.functional.interfaces import test_resources
from nova.tests.functional.interfaces import test_server_states


@ddt.ddt
class FailedAttachTest(test_resources.ResourcesBase):
    """Neutron times out just after it has bound the port.

    The port stayed owned, with no NIC. It could be neither detached nor
    attached again.
    """

    def setUp(self):
        super().setUp()
        self.boot(self.neighbour)
        self.port = self.qos_port(30, **self.sriov())

    def time_out(self, port, after='update_port'):
        gate = self.threads.gate(self.neutron, after, after=True)
        finish = self.hold_attach(port, gate)
        self.neutron.error = ks_exc.ConnectTimeout()
        with mock.patch.object(self.neutron, 'delete_port',
                               side_effect=self.neutron.error):
            gate.open(error=self.neutron.error)
            self.assertEqual(500, finish())
        self.neutron.error = None

    def assert_undone(self):
        self.assertEqual('', self.owner(self.port))
        self.assert_no_trace(self.port)
        self.assert_allocated(0)
        self.assert_pci_claims(0)
        self.assert_healthy(self.attach(self.port))

    @ddt.data('update_port', 'list_ports')
    def test_undone_once_neutron_is_back(self, after):
        self.time_out(self.port, after)
        self.retry()
        self.assert_undone()

    def test_undone_after_a_restart(self):
        self.time_out(self.port)
        self.restart_host()
        self.retry(times=2)
        self.assert_undone()

    def test_undone_after_a_crash_in_the_hot_plug(self):
        self.hold_attach(self.port, self.threads.gate(
            self.manager.driver.vif_driver, 'plug', after=True))
        self.restart_host()
        self.retry(times=2)
        self.assert_undone()

    def test_claim_that_fails_unexpectedly(self):
        with mock.patch.object(
                self.manager.rt, 'claim_pci_devices', side_effect=OSError):
            self.assertEqual(500, self.request_attach(self.port))
        self.threads.settle()
        self.retry(times=2)
        self.assert_undone()

    def test_port_that_nova_made_is_deleted(self):
        self.time_out(None)
        self.retry()
        self.assertNotIn(self.neutron.newest_port['id'], self.neutron._ports)

    def test_port_that_was_given_to_another_server_is_left(self):
        port, first = self.neutron.add_port(), self.server
        self.time_out(port)
        self.neutron.disown(port['id'])
        self.boot(port)
        self.retry(times=4)
        self.assert_healthy(port)
        self.assertNotEqual(first['id'], self.owner(port))

    def test_attach_again_at_once_after_a_bind_that_had_no_effect(self):
        with mock.patch.object(self.neutron, 'update_port',
                               side_effect=ks_exc.ConnectTimeout):
            self.assertEqual(500, self.request_attach(self.port))
        self.attach(self.port)
        self.assert_comes_to(30)
        self.assert_pci_claims(1)
        self.assert_healthy(self.port)

    def test_claims_are_released_if_the_port_is_taken_meanwhile(self):
        finish = self.hold_attach(self.port, self.threads.gate(
            self.manager.network_api, 'allocate_for_instance'))
        self.neutron._ports[self.port['id']]['device_id'] = 'another'
        self.assertEqual(409, finish())
        self.assert_no_trace(self.port)
        self.assert_allocated(0)
        self.assert_pci_claims(0)


class MoveAfterFailedAttachTest(test_server_states.TwoHostsBase):
    """The server is live-migrated before the attach is undone.

    The port went along with no NIC, and later moves waited for it in vain.
    """

    def test_move_is_refused_until_the_port_is_free(self):
        port = self.neutron.add_port()
        gate = self.threads.gate(self.neutron, 'update_port', after=True)
        finish = self.hold_attach(port, gate)
        self.neutron.error = ks_exc.ConnectTimeout()
        gate.open(error=self.neutron.error)
        self.assertEqual(500, finish())
        # A long outage, after which the next attempt is minutes away.
        self.retry(times=8)
        self.neutron.error = None

        self.migrate('error')
        self.retry()
        self.assertEqual('', self.owner(port))
        self.migrate()
        self.assert_no_trace(port)
