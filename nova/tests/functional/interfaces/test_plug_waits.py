# SPDX-License-Identifier: Apache-2.0

from nova.tests.fixtures import gates
from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import test_server_states


class PlugWaitsTest(test_server_states.TwoHostsBase):
    """A port is deleted while an operation waits for its plug."""

    def setUp(self):
        super().setUp()
        # The fixture sends no network-vif-plugged, so it is the only port.
        self.detach(self.neighbour)
        self.flags(vif_plugging_timeout=300)

    def start_build(self):
        self.port = self.neutron.add_port()
        self.start_boot(self.port)

    def test_build(self):
        self.during(self.manager.driver, 'plug_vifs', self.start_build)
        self.wait_for_status('ACTIVE')
        self.retry(times=2)
        self.assert_no_trace(self.port)

    def test_live_migration(self):
        self.during(self.destination.driver, 'pre_live_migration',
                    self.live_migrate)
        gates.wait_for(lambda: self.instance().host == 'host2', 'the move')
        self.wait_for_move('completed')
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.retry(times=2)
        self.assert_no_trace(self.port)
