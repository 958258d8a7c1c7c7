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

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import test_server_states


class LostCacheTest(test_server_states.ServerStatesBase):
    """The info cache lacks living ports when the guest is rebuilt."""

    def setUp(self):
        super().setUp()
        self.boot(self.neighbour, self.port)

    def test_hard_reboot_keeps_the_nics_and_their_order(self):
        for kept in ((), (self.port,)):
            self.set_cache(*kept)
            self.act('reboot', 'ACTIVE', type='HARD')
            self.assert_healthy(self.port)
            self.assertEqual(
                [self.neighbour['mac_address'], self.port['mac_address']],
                [nic.find('mac').get('address')
                 for nic in self.domain().live.nics])

    def test_users_port_is_still_not_deleted_with_the_server(self):
        self.set_cache()
        self.act('reboot', 'ACTIVE', type='HARD')
        self.delete_server(self.server)
        self.assertEqual('', self.owner(self.port))


class LiveMigrationTest(test_server_states.TwoHostsBase):
    """A live migration fails, with the server in ERROR, on a dead NIC."""

    def test_guest_has_refused_to_give_up_a_dead_nic(self):
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        self.migrate('error')

    def test_living_port_is_not_cached(self):
        self.set_cache(self.neighbour)
        self.migrate('error')
        self.migrate()
        self.assertIn(traces.LIVE_XML, self.traces(self.port))

    def test_source_keeps_no_record_of_a_server_that_has_left(self):
        self.migrate()
        self.retry()
        self.assertEqual(['host2'], [
            path.parent.parent.name
            for path in traces.record_files(self.port)])

    def test_forwarded_event_carries_the_vif(self):
        """An unpatched host looks for it only in the event's instance."""
        with mock.patch.object(
            self.destination, '_process_instance_vif_deleted_event',
        ) as handler:
            self.during(
                self.manager.driver, 'live_migration', self.live_migrate)
            self.wait_for_move('completed')
            self.retry()
        _context, instance, port_id = handler.call_args[0]
        self.assertEqual(self.port['id'], port_id)
        self.assertEqual([self.neighbour['id'], port_id],
                         [vif['id'] for vif in instance.get_network_info()])
