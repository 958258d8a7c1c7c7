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

from nova.tests.functional.interfaces import test_attached_ports


class SlowDetachTest(test_attached_ports.TwoPortsBase):
    """The guest does not give the NIC up in time for a detach.

    The port was unplugged all the same, and stayed "attached", but dead.
    """

    def setUp(self):
        super().setUp()
        self.domain().refuses_unplug = True
        self.detach(self.port)

    def test_detached_in_the_end(self):
        self.assertEqual(self.server['id'], self.owner(self.port))
        self.domain().refuses_unplug = False
        self.retry()
        self.assertEqual('', self.owner(self.port))
        self.assert_only_the_port_is_gone()

    def test_working_again_after_a_hard_reboot(self):
        self.act('reboot', 'ACTIVE', type='HARD')
        self.retry(times=4)
        self.assert_healthy(self.port)

    def test_hard_reboot_during_a_retry(self):
        asking = self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.retry()
        asking.wait()
        self.act('reboot', 'ACTIVE', type='HARD')
        asking.open()
        self.threads.settle()
        self.retry(times=4)
        self.assert_healthy(self.port)

    def test_attach_meanwhile_is_refused_at_once(self):
        self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.assertEqual(409, self.request_attach(self.port))


class InterruptedDetachTest(test_attached_ports.TwoPortsBase):

    def test_service_dies_halfway(self):
        self.threads.gate(self.domain(), 'detachDeviceFlags', after=True)
        self.detach(self.port)
        self.restart_host()
        self.assertEqual('', self.owner(self.port))
        self.assert_only_the_port_is_gone()

    def test_failure_that_has_changed_nothing_is_left(self):
        with mock.patch.object(
                self.manager.driver, 'detach_interface', side_effect=OSError):
            self.detach(self.port)
        self.retry(times=2)
        self.assert_healthy(self.port)
