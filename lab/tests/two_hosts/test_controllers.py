# SPDX-License-Identifier: Apache-2.0

from lab.harness import cloud
from lab.tests import base as server_base
from lab.tests.two_hosts import base


class FixAloneTest(base.MoveTestCase):

    NOVA = dict.fromkeys(('controllers', 'lab', 'lab2'), server_base.FIX_ALONE)

    def test_deleted_port_refuses_a_live_migration_until_it_is_detached(self):
        port, move = self.attached_port(), self.move()
        cloud.wait_for_quiet(self.server)  # or an event refreshes the cache
        self.delete_unheard(port)

        self.assertEqual('error', move.live().wait())
        self.assertEqual('ACTIVE', self.cloud.status(self.server))

        self.cloud.detach(self.server, port)
        self.assert_no_nic(port)
        self.migrate()


@server_base.full
class FullInstallTest(base.MoveTestCase):
    """A controller meets the deleted port before any host can act."""

    NOVA = {'controllers': server_base.UNDER_TEST}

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
