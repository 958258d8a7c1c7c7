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

import ddt

from nova.tests.functional.interfaces import test_attached_ports


@ddt.ddt
class OvertakenDetachTest(test_attached_ports.TwoPortsBase):
    """A hard reboot follows a detach at once.

    The reboot rebuilt the NIC from its older network info, and no API then
    showed or removed it.
    """

    @ddt.data('detach', 'reboot')
    def test_first_to_end(self, first):
        unbinding = self.threads.gate(self.neutron, 'update_port')
        rebooting = self.threads.gate(self.manager.driver, 'reboot')
        self.detach(self.port)
        unbinding.wait()
        self.act('reboot', type='HARD')
        rebooting.wait()
        if first == 'detach':
            unbinding.open()
            self.threads.settle()
        rebooting.open()
        self.wait_for_status('ACTIVE')
        unbinding.open()
        self.threads.settle()
        self.retry()
        self.assert_only_the_port_is_gone()

    def test_port_that_is_attached_again_keeps_its_nic(self):
        rebooting = self.threads.gate(self.manager.driver, 'reboot')
        unbinding = self.threads.gate(self.neutron, 'update_port')
        self.detach(self.port)
        self.act('reboot', type='SOFT')
        rebooting.wait()
        unbinding.open()
        self.threads.settle()
        rebooting.open()
        self.wait_for_status('ACTIVE')
        self.attach(self.port)
        self.retry(times=3)
        self.assert_healthy(self.port)
