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

from nova.tests.functional.interfaces import base


class MovingPortsTest(base.InterfaceTestBase):
    """A port is deleted as a move binds it to the new host.

    The move failed on that port, and left the server in ERROR.
    """

    def test_resize_goes_on(self):
        self.start_host('host2')
        port, neighbour = self.neutron.add_port(), self.neutron.add_port()
        self.boot(port, neighbour)
        gate = self.threads.gate(
            self.neutron, 'update_port',
            when=lambda port_id, body: port_id == port['id'])
        self.act('resize', flavorRef='2')
        gate.wait()
        self.delete_port_silently(port)
        gate.open()
        self.wait_for_status('VERIFY_RESIZE')
        self.assert_healthy(neighbour)
