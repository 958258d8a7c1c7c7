# SPDX-License-Identifier: Apache-2.0

from lab.harness import traces
from lab.tests import base
from lab import util


@base.full
class ServerDeleteTest(base.ServerTestCase):

    def test_no_ovs_port_outlives_the_server(self):
        """Not even that of a port which Nova has lost track of."""
        lost = self.settled_port()
        self.cloud.disown_port(lost)
        self.cloud.delete_port(lost)
        # The next attach refreshes the cache, and so drops the dead port.
        healthy = self.attached_port()
        util.wait('the cache to drop the port', lambda: (
            lost.id not in traces.cached_ports(self.server)), 30)
        self.assertIn('OVS port', traces.left(self.server, lost))

        self.cloud.delete_server(self.server)

        for port in (lost, healthy, self.first_port):
            self.assert_gone(port)
