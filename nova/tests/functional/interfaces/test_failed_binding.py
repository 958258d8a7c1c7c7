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

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base


class FailedBindingTest(base.InterfaceTestBase):
    """An attach ends in binding_failed.

    The port stayed with the server and got cached, and the next hard reboot
    then ended in ERROR.
    """

    def test_port_is_freed_and_the_server_untouched(self):
        neighbour, port = self.neutron.add_port(), self.neutron.add_port()
        self.boot(neighbour)
        finish = self.hold_attach(
            port, self.threads.gate(self.neutron, 'update_port'))
        self.neutron._ports[port['id']]['binding:vif_type'] = 'binding_failed'
        self.assertEqual(500, finish())
        self.assertEqual('', self.owner(port))
        self.refresh_cache()
        self.assertNotIn(traces.INFO_CACHE, self.traces(port))
        self.act('reboot', 'ACTIVE', type='HARD')
        self.assert_healthy(neighbour)
