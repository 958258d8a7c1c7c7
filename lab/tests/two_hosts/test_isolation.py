# SPDX-License-Identifier: Apache-2.0

"""A move must not leave a deleted port listening on the new host."""

from lab.harness import gates
from lab.harness import traces
from lab.tests import base as server_base
from lab.tests import test_isolation
from lab.tests.two_hosts import base


@server_base.full
class MoveOnOvsTest(test_isolation.DeafGuestTestCase, base.MoveTestCase):
    """The server moves to the first host, where the other project is."""

    # A live migration goes on only once Nova has stopped asking the guest. By
    # default that is before its wait for the plugs ends, and so it must be
    # with the lab's shorter wait.
    NOVA = {
        'sweep': server_base.ON_REQUEST,
        'options': {'nova-compute': ['libvirt.device_detach_attempts=1']}}

    def setUp(self):
        super().setUp()
        self.port = self.create_port()
        self.boot_deaf_server(self.port)
        if traces.host_of(self.server) == test_isolation.HOST:
            self.migrate()

    def _assert_arrived_cut_off(self):
        self.assertEqual(test_isolation.HOST, traces.host_of(self.server))
        self.assert_stays_cut_off(self.port)

    def test_live_migration(self):
        move = self.delete_at(
            [gates.listing(self.server)], self.port, self.move().live)
        self.assertEqual('completed', move.wait())
        self._assert_arrived_cut_off()

    def test_cold_migration(self):
        self.delete_at(
            self.bound_and_listed(self.port), self.port, self.move().cold)
        self.cloud.wait_for_status(self.server, 'VERIFY_RESIZE')
        # Its owner may leave it unconfirmed for as long as they like.
        self._assert_arrived_cut_off()
