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

from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.functional.interfaces import test_attached_ports
from nova.tests.functional.interfaces import test_server_states


class FailedUnbindTest(test_attached_ports.TwoPortsBase):
    """The unbind of a detach gets a 503.

    That was only logged, and the port stayed owned, with no NIC.
    """

    def setUp(self):
        super().setUp()
        with mock.patch.object(
                self.neutron, 'update_port',
                side_effect=neutron_client_exc.ServiceUnavailable):
            self.detach(self.port)

    def test_finished_later(self):
        self.retry()
        self.assertEqual('', self.owner(self.port))
        self.assert_only_the_port_is_gone()

    def test_port_that_was_given_to_another_server_is_left(self):
        self.neutron._ports[self.port['id']]['device_id'] = 'another'
        self.retry()
        self.assertEqual('another', self.owner(self.port))
        self.assert_only_the_port_is_gone()

    def test_finished_after_a_restart(self):
        self.restart_host()
        self.assertEqual('', self.owner(self.port))
        self.assert_only_the_port_is_gone()

    def test_port_that_nova_made_is_deleted(self):
        self.assertEqual(200, self.request_attach())
        port = self.neutron.newest_port
        with mock.patch.object(
                self.neutron, 'delete_port',
                side_effect=neutron_client_exc.ServiceUnavailable):
            self.detach(port)
        self.retry()
        self.assertNotIn(port['id'], self.neutron._ports)
        self.assert_no_trace(port)


class MoveAfterFailedUnbindTest(test_server_states.TwoHostsBase):

    def test_move_is_refused_until_the_port_is_free(self):
        with mock.patch.object(
                self.neutron, 'update_port',
                side_effect=neutron_client_exc.ServiceUnavailable):
            self.detach(self.port)
        self.migrate('error')
        self.retry()
        self.assertEqual('', self.owner(self.port))
        self.migrate()
        self.assert_no_trace(self.port)

    def test_port_that_cannot_be_freed_does_not_keep_the_server_here(self):
        """Neutron deletes no port that has become a trunk's parent."""
        self.assertEqual(200, self.request_attach())
        with mock.patch.object(self.neutron, 'delete_port',
                               side_effect=neutron_client_exc.Conflict):
            self.detach(self.neutron.newest_port)
            self.migrate('error')
            self.migrate('error')
            self.retry()
            self.migrate()
