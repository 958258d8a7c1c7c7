# SPDX-License-Identifier: Apache-2.0

import datetime

from oslo_utils import timeutils

from nova.tests.fixtures import gates
from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import test_server_states


class ControllerTest(test_server_states.TwoHostsBase):
    """The scheduler asks Neutron about each cached port, and one is gone."""

    def unshelve(self):
        self.act('unshelve')
        gates.wait_for(lambda: not self.instance().task_state, 'the unshelve')
        self.wait_for_status('ACTIVE', 'SHELVED_OFFLOADED')
        return self.server['status']

    def test_event_for_an_offloaded_server(self):
        self.act('shelve', 'SHELVED_OFFLOADED')
        self.delete_port(self.port)
        self.assert_no_trace(self.port)
        self.assertEqual('ACTIVE', self.unshelve())
        self.assert_converges()

    def test_event_for_a_living_port_of_an_offloaded_server(self):
        self.act('shelve', 'SHELVED_OFFLOADED')
        self.report_deleted(self.port)
        self.assertEqual('ACTIVE', self.unshelve())
        self.assert_healthy(self.port)

    def test_event_for_a_server_whose_host_is_down(self):
        service, = self.api.get_services(host='host1', binary='nova-compute')
        self.api.put_service(service['id'], {'forced_down': True})
        self.threads.gate(self.manager, '_process_instance_vif_deleted_event')
        self.delete_port(self.port)
        self.act('evacuate', host='host2')
        self.wait_for_move('done', 'error')
        self.assertEqual('host2', self.server['OS-EXT-SRV-ATTR:host'])
        self.assertNotIn(traces.ROW, self.traces(self.port))

    def test_lost_event_with_a_younger_port(self):
        later = timeutils.utcnow() + datetime.timedelta(minutes=1)
        self.attach(self.neutron.add_port(created_at=later.isoformat()))
        self.act('shelve', 'SHELVED_OFFLOADED')
        self.delete_port_silently(self.port)
        self.assertEqual('SHELVED_OFFLOADED', self.unshelve())
        self.assertEqual('ACTIVE', self.unshelve())
        self.assert_converges()

    def test_unshelve_waits_for_ports_that_neutron_has_lost(self):
        ports = [self.neighbour, self.port, *(self.attach() for _ in range(6))]
        self.act('shelve', 'SHELVED_OFFLOADED')
        returns = [self.neutron.lose(port['id']) for port in ports]
        for _ in range(2):
            self.assertEqual('SHELVED_OFFLOADED', self.unshelve())
        for bring_back in returns:
            bring_back()
        self.assertEqual('ACTIVE', self.unshelve())
        for port in ports:
            self.assert_healthy(port)

    def test_live_migration_fails_with_the_server_active(self):
        self.delete_port_silently(self.port)
        self.live_migrate()
        self.wait_for_move('error')
        self.assert_healthy(self.neighbour)
