# SPDX-License-Identifier: Apache-2.0

"""A service dies, and no port is deleted. Nova must end as stock Nova does."""

from concurrent import futures
import contextlib

import libvirt

from lab.harness import cloud
from lab.harness import gates
from lab.harness import traces
from lab.runtime import services
from lab.tests import base as server_base
from lab.tests.two_hosts import base
from lab import util


@contextlib.contextmanager
def dead(name):
    """Kill a service, and start it again at the end of the block."""
    daemon, = services.named(name)
    daemon.kill()
    try:
        yield
    finally:
        daemon.start()
        daemon.wait()


class OutageTest(base.MoveTestCase):

    NOVA = {
        'controllers': server_base.UNDER_TEST,
        # It would notice a guest that has left, and forbid a second move.
        'options': {'nova-compute': ['DEFAULT.sync_power_state_interval=-1']}}

    def _remove_guest(self, host):
        """Nova does not know that the server's guest is on this host."""
        self.cloud.delete_server(self.server)
        with contextlib.suppress(libvirt.libvirtError), traces.domain(
            self.server, host,
        ) as domain:
            domain.undefine()
            domain.destroy()
        cloud.remove_plug(self.first_port)

    @server_base.short
    def test_retried_live_migration_spares_the_guest(self):
        """libvirt finishes the first try alone, and Nova never learns it."""
        move = self.move()
        self.addCleanup(self._remove_guest, move.destination)
        with contextlib.ExitStack() as outage:
            with gates.migration():
                move.live().wait_for_copying()
                outage.enter_context(dead(move.source.service('nova-compute')))
            util.wait('libvirt to finish the move', lambda: (
                traces.hosts_running(self.server) == [move.destination]))
        self.assertEqual('error', move.wait())

        second_try = self.move().live().wait()

        # A rollback, which would destroy the guest, outlasts the task.
        util.poll(lambda: not traces.hosts_running(self.server), 15, 1)
        self.assertEqual([move.destination], traces.hosts_running(self.server))
        self.assertEqual('error', second_try)

    def test_failed_attach_by_network_leaves_no_port(self):
        """Nova made the port, so the port must go with the server."""
        with futures.ThreadPoolExecutor() as pool, (
                contextlib.ExitStack()) as outage:
            with gates.neutron(gates.AFTER_BINDING) as wait_until_held:
                attach = pool.submit(self.cloud.attach, self.server)
                wait_until_held()
                made, = (
                    port for port in self.cloud.ports(device_id=self.server)
                    if port.id != self.first_port.id)
                self.addCleanup(self.cloud.delete_port, made)
                outage.enter_context(dead('neutron-api'))
            self.assertEqual(500, attach.result())
        # Any refresh of the cache finds the port, which no attach describes.
        cloud.refresh_cache(self.server, tag=made.id)
        util.wait('the cache to get the port', lambda: (
            made.id in traces.cached_ports(self.server)), 60)

        self.cloud.delete_server(self.server)

        self.assertEqual([], self.cloud.ports(id=made.id))
