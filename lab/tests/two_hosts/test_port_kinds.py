# SPDX-License-Identifier: Apache-2.0

"""Ports with a bandwidth, a trunk or a bridge of their own."""

from lab.harness import traces
from lab.runtime import bringup
from lab import settings
from lab.tests import base as server_base
from lab.tests.two_hosts import base
from lab import util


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

    def test_revert_after_a_delete(self):
        gone, kept = map(self._attach, (1000, 2000))
        move = self.move().cold()
        self.cloud.wait_for_status(self.server, 'VERIFY_RESIZE')
        self.delete(gone)
        self.cloud.act(self.server, 'revertResize', 'ACTIVE')
        self._assert_holds(2000)
        self.assert_clean(gone, move.source)
        self.assert_only_on_its_host(kept)


class TrunkTestCase(base.MoveTestCase):
    NOVA = {'sweep': True}

    def attached_trunk(self):
        """Return a trunk with one subport, and its parent port."""
        neutron = self.cloud.member.network
        parent, child = self.create_port(), self.create_port()
        trunk = neutron.create_trunk(port_id=parent.id, sub_ports=[{
            'port_id': child.id, 'segmentation_type': 'vlan',
            'segmentation_id': 7}])
        self.addCleanup(neutron.delete_trunk, trunk)
        return trunk, self.attach(parent)


class TrunkTest(base.EventIsLost, TrunkTestCase):

    def test_trunk_outlives_its_neighbour(self):
        _, parent = self.attached_trunk()
        # ML2/OVS deletes no trunk that is in use.
        self.addCleanup(self.wait_for_detach, parent)
        self.addCleanup(self.cloud.detach, self.server, parent)
        port = self.attached_port()
        with self.copying() as move:
            self.delete(port)
        self.assert_clean(port, move.destination)
        self.assert_only_on_its_host(parent)


class TrunkOnOvnTest(TrunkTestCase):

    def test_trunk_and_parent_are_deleted_in_a_move(self):
        trunk, parent = self.attached_trunk()
        with self.copying() as move:
            self.cloud.member.network.delete_trunk(trunk)
            self.delete(parent)
        self.assert_clean(parent, move.destination)


class HybridPlugOnOvsTest(base.MoveTestCase):
    NOVA = {'sweep': True}

    @classmethod
    def setUpClass(cls):
        cls._options = settings.load().options
        bringup.converge(options={**cls._options, 'neutron-ovs': [
            'securitygroup.firewall_driver=lab.runtime.hybrid_plug.Firewall']})
        super().setUpClass()

    @classmethod
    def tearDownClass(cls):
        super().tearDownClass()
        bringup.converge(options=cls._options)

    def test_bridges_go_from_both_hosts(self):
        moving, unheard = self.attached_port(), self.attached_port()
        self.assertIn('hybrid plug', traces.left(self.server, moving))
        with self.copying() as move:
            self.delete(moving)
        self.assert_clean(moving, move.destination)
        self.delete_unheard(unheard)
        self.assert_gone_once_approved(unheard)
