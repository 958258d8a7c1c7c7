# SPDX-License-Identifier: Apache-2.0

"""Ports with a bandwidth, a trunk or a bridge of their own."""

from lab.harness import traces
from lab.tests import base as server_base
from lab.tests.two_hosts import base
from lab import util


@server_base.full
class BandwidthTest(base.MoveTestCase):
    NOVA = {'sweep': True}

    def _attach(self, kbps):
        port = self.cloud.create_bandwidth_port(kbps)
        self.addCleanup(self.cloud.delete_port, port)
        return self.attach(port)

    def _assert_holds(self, kbps):
        expected = [(self.server, traces.host_of(self.server).name, kbps)]
        util.poll(lambda: traces.bandwidth() == expected,
                  server_base.DEFERRED_SECONDS, 1)
        self.assertEqual(expected, traces.bandwidth())

    def test_only_a_deleted_ports_bandwidth_is_released(self):
        at_rest, moving, unheard, kept = map(
            self._attach, (1000, 2000, 4000, 8000))
        self._assert_holds(15000)

        self.delete(at_rest)
        self._assert_holds(14000)
        with self.copying():
            self.delete(moving)
        self._assert_holds(12000)
        self.delete_unheard(unheard)
        self.assert_gone_once_approved(unheard)
        self._assert_holds(8000)

        for port in (at_rest, moving):
            self.assert_gone(port)
        self.assert_only_on_its_host(kept)


@server_base.full
class TrunkTest(base.EventIsLost, base.MoveTestCase):

    def test_trunk_outlives_its_neighbour(self):
        _, parent, _ = self.attached_trunk()
        # ML2/OVS deletes no trunk that is in use.
        self.detach_at_the_end(parent)
        port = self.attached_port()
        with self.copying() as move:
            self.delete(port)
        self.assert_clean(port, move.destination)
        self.assert_only_on_its_host(parent)


@server_base.full
class TrunkOnOvnTest(base.MoveTestCase):
    NOVA = {'sweep': True}

    def test_trunk_and_parent_are_deleted_in_a_move(self):
        trunk, parent, _ = self.attached_trunk()
        with self.copying() as move:
            self.cloud.member.network.delete_trunk(trunk)
            self.delete(parent)
        self.assert_clean(parent, move.destination)


@server_base.full
class HybridPlugOnOvsTest(base.MoveTestCase):
    NOVA = {'sweep': True, 'options': server_base.HYBRID_PLUG}

    def test_bridges_go_from_both_hosts(self):
        moving, unheard = self.attached_port(), self.attached_port()
        self.assertIn('hybrid plug', traces.left(self.server, moving))
        with self.copying() as move:
            self.delete(moving)
        self.assert_clean(moving, move.destination)
        self.delete_unheard(unheard)
        self.assert_gone_once_approved(unheard)
