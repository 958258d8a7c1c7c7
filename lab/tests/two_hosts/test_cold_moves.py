# SPDX-License-Identifier: Apache-2.0

"""A port is deleted around a move that starts the guest anew."""

from lab.harness import gates
from lab.harness import moves
from lab.tests import base as server_base
from lab.tests.two_hosts import base


class BetweenSteps:
    """No host is waiting for the port's plug, so the move needs no event."""

    def _migrate_and_confirm(self, port, stage):
        move = self.delete_at(stage, port, self.move().cold)
        self.cloud.wait_for_status(self.server, 'VERIFY_RESIZE')
        self.cloud.act(self.server, 'confirmResize', 'ACTIVE')
        self.assert_clean(port, move.destination)

    def _migrate(self):
        move = self.move().cold()
        self.cloud.wait_for_status(self.server, 'VERIFY_RESIZE')
        return move

    def test_migration_leaves_the_source(self):
        self._migrate_and_confirm(
            self.attached_port(), [gates.listing(self.server)])

    def test_before_confirm(self):
        port, move = self.attached_port(), self._migrate()
        self.delete(port)
        self.cloud.act(self.server, 'confirmResize', 'ACTIVE')
        self.assert_clean(port, move.destination)

    def test_before_revert(self):
        port, move = self.attached_port(), self._migrate()
        self.delete(port)
        self.cloud.act(self.server, 'revertResize', 'ACTIVE')
        self.assert_clean(port, move.source)

    def test_after_evacuation(self):
        """The source comes back at the end, and must be clean too."""
        port, move = self.attached_port(), self.move()
        with moves.host_down(self.cloud, move.source):
            self.assertEqual('done', move.evacuate().wait())
            self.cloud.wait_for_guest(self.server)
            self.delete(port)
        self.assert_clean(port, move.destination)


@server_base.full
class EventIsLostTest(base.EventIsLost, BetweenSteps, base.MoveTestCase):
    pass


@server_base.full
class EventArrivesTest(BetweenSteps, base.MoveTestCase):
    """Only the event can end a host's wait for a deleted port's plug."""

    def test_migration_reaches_the_destination(self):
        port = self.attached_port()
        self._migrate_and_confirm(port, self.bound_and_listed(port))

    def test_during_revert(self):
        port, move = self.attached_port(), self._migrate()
        self.delete_at(
            self.bound_and_listed(port), port,
            lambda: self.cloud.begin(self.server, 'revertResize'))
        self.assert_clean(port, move.source)

    def _delete_in_evacuation(self, port, stage):
        move = self.move()
        with moves.host_down(self.cloud, move.source):
            self.delete_at(stage, port, move.evacuate)
            self.assertEqual('done', move.wait())
        self.assert_clean(port, move.destination)

    def test_evacuation_is_about_to_bind(self):
        port = self.attached_port()
        self._delete_in_evacuation(port, [f'request {gates.update(port)}'])

    def test_evacuation_is_about_to_spawn(self):
        port = self.attached_port()
        self._delete_in_evacuation(port, self.bound_and_listed(port))

    def test_during_shelve(self):
        port, move = self.attached_port(), self.move()
        self.delete_at(
            [f'request {gates.update(port)}'], port,
            lambda: self.cloud.begin(self.server, 'shelve'))
        self.cloud.wait_for_status(self.server, 'SHELVED_OFFLOADED')
        self.assert_gone(port)
        move.unshelve()
        self.assert_clean(port, move.destination)

    def test_during_unshelve(self):
        port, move = self.attached_port(), self.move()
        self.cloud.act(self.server, 'shelve', 'SHELVED_OFFLOADED')
        self.delete_at(self.bound_and_listed(port), port, move.unshelve)
        self.assert_clean(port, move.destination)
