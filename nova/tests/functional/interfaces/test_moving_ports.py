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

from nova import objects
from nova.tests.functional.interfaces import base


class MovingPortsTest(base.InterfaceTestBase):
    """A port is deleted as a move binds it to the new host.

    The move failed on that port, and left the server in ERROR.
    """

    def setUp(self):
        super().setUp()
        self.start_host('host2')
        self.port = self.neutron.add_port()
        self.neighbour = self.neutron.add_port()
        self.boot(self.port, self.neighbour)

    def delete_at_its_update(self, start):
        gate = self.threads.gate(
            self.neutron, 'update_port',
            when=lambda port_id, body: port_id == self.port['id'])
        started = self.in_background(start)
        gate.wait()
        self.delete_port_silently(self.port)
        gate.open()
        started.result()

    def test_resize_goes_on(self):
        self.delete_at_its_update(lambda: self.act('resize', flavorRef='2'))
        self.wait_for_status('VERIFY_RESIZE')
        self.assert_healthy(self.neighbour)

    def test_other_ports_still_get_the_destination_in_their_profile(self):
        self.delete_at_its_update(
            lambda: self.manager.network_api.setup_networks_on_host(
                self.ctxt, self.instance(), 'host2'))
        port = self.neutron._ports[self.neighbour['id']]
        self.assertEqual('host2', port['binding:profile']['migrating_to'])

    def test_other_ports_still_have_their_bindings_activated(self):
        for port in (self.port, self.neighbour):
            self.neutron.create_port_binding(
                port['id'], {'binding': {'host': 'host2'}})
        self.delete_port_silently(self.port)
        self.manager.network_api.migrate_instance_start(
            self.ctxt, self.instance(),
            objects.Migration(dest_compute='host2'))
        shown = self.neutron.show_port_binding(self.neighbour['id'], 'host2')
        self.assertEqual('ACTIVE', shown['binding']['status'])
