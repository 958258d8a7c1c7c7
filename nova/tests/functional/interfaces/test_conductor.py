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

from nova.tests.functional.interfaces import test_server_states


class ConductorTest(test_server_states.TwoHostsBase):
    """The scheduler asks Neutron about each cached port, and one is gone."""

    def test_unshelve(self):
        self.act('shelve', 'SHELVED_OFFLOADED')
        self.delete_port(self.port)
        self.act('unshelve')
        self.wait_for_status('ACTIVE', 'SHELVED_OFFLOADED')
        self.assertEqual('ACTIVE', self.server['status'])
        self.sweep(times=2)
        self.assert_converges()

    def test_evacuation(self):
        service, = self.api.get_services(host='host1', binary='nova-compute')
        self.api.put_service(service['id'], {'forced_down': True})
        self.delete_port_silently(self.port)
        self.act('evacuate', host='host2')
        self.wait_for_move('done', 'error')
        self.assertEqual('host2', self.server['OS-EXT-SRV-ATTR:host'])

    def test_live_migration_fails_with_the_server_active(self):
        self.delete_port_silently(self.port)
        self.live_migrate()
        self.wait_for_move('error')
        self.assert_healthy(self.neighbour)
