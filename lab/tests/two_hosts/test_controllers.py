# SPDX-License-Identifier: Apache-2.0

from lab.harness import cloud
from lab.harness import moves
from lab.harness import traces
from lab.tests import base as server_base
from lab.tests.two_hosts import base
from lab import util


class PatchedControllersTest(base.MoveTestCase):
    """A controller meets the deleted port before any host can act."""

    NOVA = {'controllers': 'patched'}

    def test_before_live_migration(self):
        """The scheduler refuses the move, and the server keeps its state."""
        server_base.run_nova(sweep=True, **self.NOVA)
        port, move = self.settled_port(), self.move()
        cloud.wait_for_quiet(self.server)
        self.delete_unheard(port)

        self.assertEqual('error', move.live().wait())
        self.assertEqual('ACTIVE', self.cloud.status(self.server))

        self.assert_gone_once_approved(port)
        self.migrate()
        self.assert_clean(port, move.destination)

    def test_while_offloaded(self):
        port, move = self.attached_port(), self.move()
        self.cloud.act(self.server, 'shelve', 'SHELVED_OFFLOADED')
        self.cloud.delete_port(port)
        self.assert_gone(port)
        move.unshelve()
        self.assert_clean(port, move.destination)

    def test_before_evacuation(self):
        port, move = self.attached_port(), self.move()
        with moves.host_down(self.cloud, move.source):
            self.delete(port)
            util.wait('nova-api to forget the port', lambda: (
                port.id not in traces.cached_ports(self.server)), 30)
            self.assertEqual('done', move.evacuate().wait())
        self.assert_clean(port, move.destination)
