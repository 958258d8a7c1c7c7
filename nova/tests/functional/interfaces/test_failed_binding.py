# SPDX-License-Identifier: Apache-2.0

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
