# SPDX-License-Identifier: Apache-2.0

from concurrent import futures
import contextlib

from lab.harness import database
from lab.harness import gates
from lab.harness import traces
from lab.tests import base as server_base
from lab.tests.two_hosts import base
from lab import util


class Stages:
    """A port is deleted at each stage of a live migration."""

    def _delete_at(self, port, *stage):
        move = self.delete_at(stage, port, self.move().live)
        self.assertEqual('completed', move.wait())
        self.assert_clean(port, move.destination)

    def test_memory_is_copied(self):
        port = self.attached_port()
        with self.copying() as move:
            self.delete(port)
        self.assert_clean(port, move.destination)

    def test_binding_is_about_to_move(self):
        port = self.attached_port()
        self._delete_at(port, f'request {gates.activation(port)}')

    def test_binding_has_moved(self):
        port = self.attached_port()
        self._delete_at(port, f'answer {gates.activation(port)}')

    def test_afterwards(self):
        port, move = self.attached_port(), self.move()
        self.migrate()
        self.assert_only_on_its_host(port)
        self.delete(port)
        self.assert_clean(port, move.destination)


@server_base.full
class EventArrivesTest(Stages, base.MoveTestCase):

    def test_destination_prepares(self):
        """Only the event can end the source's wait for the port's plug."""
        self._delete_at(self.attached_port(), gates.listing(self.server))

    @server_base.short
    def test_server_moves_again_once_it_is_clean(self):
        port = self.attached_port()
        with self.copying() as move:
            self.delete(port)
        self.assert_clean(port, move.destination)
        self.migrate()
        self.assert_clean(port, move.source)


@server_base.full
class OverlappingDeleteTest(base.MoveTestCase):

    def test_delete_overtakes_the_activation(self):
        """Neutron has begun on both, and answers the activation with 500."""
        def wait_for_blocked(count):
            util.wait("Neutron's transactions", lambda: len(
                database.blocked_statements()) >= count, 30, 0.5)

        port = self.attached_port()
        stage = [f'request {gates.activation(port)}']
        with futures.ThreadPoolExecutor() as pool, (
                contextlib.ExitStack()) as locks:
            # A second thread, woken by libvirt's event, may ask as well.
            with gates.neutron(stage) as held, gates.neutron(stage * 2):
                move = self.move().live()
                held()
                locks.enter_context(database.port_locked(port))
                delete = pool.submit(self.delete, port)
                wait_for_blocked(1)
            wait_for_blocked(2)
        delete.result()
        self.assertEqual('completed', move.wait())
        self.assert_clean(port, move.destination)


@server_base.full
class EventIsLostTest(base.EventIsLost, Stages, base.MoveTestCase):

    def test_sweeps_leave_a_moving_server_alone(self):
        port = self.attached_port()
        with self.copying() as move:
            for host in (move.source, move.destination):
                server_base.wait_for_sweeps(host, 2)
        self.assert_only_on_its_host(port)


@server_base.full
class MixedHostsTest(base.MoveTestCase):
    """The first host has a full install, and the second is stock."""

    NOVA = {'sweep': True, 'lab2': 'stock'}

    def _start_on(self, name):
        if traces.host_of(self.server).name != name:
            self.migrate()

    def test_there_and_back(self):
        self._start_on('lab')
        port = self.attached_port()
        for _ in range(2):
            self.migrate()
            self.assert_only_on_its_host(port)
        self.delete_unheard(port)
        self.assert_gone_once_approved(port)

    def test_deleted_on_the_way_to_stock(self):
        self._start_on('lab')
        port = self.attached_port()
        with self.copying():
            self.delete(port)
        self.cloud.wait_for_guest(self.server)
        # Stock Nova's detach leaves the port in the persistent XML's metadata.
        self.assert_no_nic(port, 'domain metadata')

    def test_deleted_on_the_way_to_patched(self):
        self._start_on('lab2')
        port = self.attached_port()
        with self.copying() as move:
            self.delete(port)
        self.assert_clean(port, move.destination)
