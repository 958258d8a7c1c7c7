# SPDX-License-Identifier: Apache-2.0

import contextlib

from lab.harness import cloud
from lab.harness import gates
from lab.harness import moves
from lab.harness import traces
from lab.tests import base
from lab import util


class MoveTestCase(base.ServerTestCase):
    """Neutron's event arrives. There is no sweep to hide a fault."""

    def delete(self, port):
        self.delete_and_notify(port)

    def assert_heals(self, port):
        self.assert_gone(port, base.DEFERRED_SECONDS)

    def move(self):
        return moves.Move(self.cloud, self.server)

    def migrate(self):
        self.assertEqual('completed', self.move().live().wait())

    @contextlib.contextmanager
    def copying(self):
        """Keep a live migration copying memory until the block ends."""
        with gates.migration():
            move = self.move().live()
            move.wait_for_copying()
            yield move
        self.assertEqual('completed', move.wait())

    def bound_and_listed(self, port):
        """Name the stage at which a host has the list to start from."""
        return f'answer {gates.update(port)}', gates.listing(self.server)

    def delete_at(self, stage, port, begin):
        """Begin something, and delete the port while it is held."""
        # Or a late event's refresh of the cache would pass for the stage.
        cloud.wait_for_quiet(self.server)
        with gates.neutron(stage) as wait_until_held:
            begun = begin()
            wait_until_held()
            self.delete(port)
        return begun

    def assert_only_on_its_host(self, port):
        self.assert_works(port)
        util.poll(lambda: not traces.astray(self.server, port),
                  base.HEALING_SECONDS, 1)
        self.assertEqual([], traces.astray(self.server, port))

    def assert_clean(self, port, host):
        """The server runs on this host, and nothing is left of the port."""
        self.cloud.wait_for_guest(self.server)
        self.assertEqual(host, traces.host_of(self.server))
        self.assert_heals(port)
        self.assert_only_on_its_host(self.first_port)


class EventIsLost:
    """Play the same tests with no event. A sweep then asks for approval."""

    NOVA = {'sweep': True}

    def delete(self, port):
        self.delete_unheard(port)

    def assert_heals(self, port):
        self.assert_gone_once_approved(port)
