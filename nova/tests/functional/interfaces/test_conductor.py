# SPDX-License-Identifier: Apache-2.0

from unittest import mock

from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.fixtures import gates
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

    def test_neutron_error_spares_the_rest_of_the_batch(self):
        self.act('shelve', 'SHELVED_OFFLOADED')
        show_port = self.neutron.show_port

        def fail_for_one(port_id, **params):
            if port_id == self.neighbour['id']:
                raise neutron_client_exc.ServiceUnavailable()
            return show_port(port_id, **params)

        for port in (self.neighbour, self.port):
            self.neutron.delete_port(port['id'])
        with mock.patch.object(self.neutron, 'show_port', fail_for_one):
            self.send_events()
        self.assert_no_trace(self.port)

    def test_server_whose_host_is_down_keeps_its_cached_port(self):
        service, = self.api.get_services(host='host1', binary='nova-compute')
        self.api.put_service(service['id'], {'forced_down': True})
        self.threads.gate(self.manager, '_remove_deleted_vif')
        self.delete_port(self.port)
        self.assert_healthy(self.port)
