# SPDX-License-Identifier: Apache-2.0

"""What --delete removes, and what it leaves."""

import json
from unittest import mock

from tests.audit import base
from tests.audit import standins
from vifguard.audit import deadline
from vifguard.audit import model
from vifguard import errors


class DeleteTest(base.AuditTestCase):
    def leftover(self, prefix='tap'):
        port = standins.make_port(self.rng, self.vm.uuid)
        self.plug(port, standins.device(port, prefix), model.Wiring.CUT_OFF)
        return port

    def test_nothing_is_deleted_unasked(self):
        self.assertFinds(('ovs-leftover', self.leftover()))
        self.switch.remove.assert_not_called()

    def test_deletes_the_leftover_alone(self):
        healthy = list(self.plugs)
        self.leftover()
        self.assertEqual(4, self.audit('--delete'))
        self.assertIn('Deleted.', self.out)
        self.assertEqual(healthy, self.plugs)
        self.assertClean('--delete')

    def test_each_deletion_names_its_proof(self):
        gone = self.boot('gone')
        self.domains.remove(gone)
        self.delete_port(gone.ports[0])
        self.leftover()
        self.assertEqual(4, self.audit('--delete', '-f', 'json'))
        details = {
            each['server']: each['detail'] for each in json.loads(self.out)}
        self.assertIn('guest has left this host', details[gone.uuid])
        self.assertIn('you are the proof', details[self.vm.uuid])

    def test_forgotten_nic_keeps_its_ovs_port(self):
        self.forget_port(self.port)
        self.assertFinds(('port-forgotten', self.port), args=['--delete'])
        self.switch.remove.assert_not_called()

    def test_zombie_keeps_its_ovs_port_and_the_status_stays_found(self):
        self.delete_port(self.port)
        kept = list(self.plugs)
        self.assertFinds(
            ('ovs-leftover', self.leftover()), ('port-gone', self.port),
            args=['--delete'])
        self.assertEqual(kept, self.plugs)

    def test_hybrid_plug_and_representor_in_use_are_kept(self):
        tap, vf = self.leftover('qvo'), self.leftover()
        self.plugs[-1] = self.plugs[-1]._replace(name='eth0_3')
        self.vm.add_nic(standins.nic_xml(tap, 'bridge'))
        self.vm.add_nic(standins.nic_xml(vf, 'hostdev', ''))
        self.assertFinds(
            ('port-gone', tap), ('port-gone', vf), args=['--delete'])
        self.switch.remove.assert_not_called()

    def test_nothing_is_deleted_without_a_witness(self):
        self.leftover()
        self.cloud.admin = False
        self.assertFails('Cannot tell', '--delete')
        self.switch.remove.assert_not_called()

    def test_port_that_a_domain_takes_up_at_the_last_moment_is_kept(self):
        port = self.leftover()
        taker = base.Domain(standins.make_id(self.rng), 'late', [port])
        self.libvirt.openAuth.side_effect = map(
            base.connection, [self.domains, self.domains, [taker]])
        self.assertEqual(3, self.audit('--delete'))
        self.switch.remove.assert_not_called()

    def test_carries_on_past_a_failure(self):
        self.leftover()
        self.leftover()
        self.switch.remove.side_effect = [errors.Error('Read-only.'), None]
        self.assertEqual(1, self.audit('--delete'))
        self.assertEqual(1, self.out.count('Deleted.'))
        self.assertIn('Read-only.', self.err)

    def test_stops_when_ovsdb_hangs(self):
        self.leftover()
        self.leftover()
        self.switch.remove.side_effect = deadline.Expired('Stuck.')
        self.assertEqual(1, self.audit('--delete'))
        self.switch.remove.assert_called_once()

    def test_misspelt_column_is_refused_before_deleting(self):
        self.leftover()
        self.assertFails('No column prot', '--delete', '-c', 'prot')
        self.switch.remove.assert_not_called()

    def untagged_zombie(self):
        self.forget_port(self.port)
        self.wire(self.port, model.Wiring.UNTAGGED)

    def test_untagged_zombie_is_cut_off_only_when_asked(self):
        self.untagged_zombie()
        both = ('ovs-untagged', self.port), ('port-gone', self.port)
        self.assertIn('audit --delete', self.assertFinds(*both)[0]['remedy'])
        self.switch.cut_off.assert_not_called()

        untagged, _ = self.assertFinds(*both, args=['--delete'])
        self.assertEqual('Cut off.', untagged['remedy'])
        self.assertIn('2 findings, 1 cut off.', self.err)
        self.switch.remove.assert_not_called()
        self.assertFinds(('port-gone', self.port))

    def test_zombie_of_a_guest_that_may_resume_is_cut_off(self):
        self.untagged_zombie()
        self.vm.live = None
        self.audit('--delete')
        self.assertEqual(model.Wiring.CUT_OFF, self.plugs[-1].wiring)

    def test_untagged_port_that_neutron_has_is_not_cut_off(self):
        self.wire(self.port, model.Wiring.UNTAGGED)
        for self.port['device_id'] in (self.vm.uuid, ''):
            self.assertEqual(3, self.audit('--delete'))
            self.assertNotIn('--delete', self.out)
        self.switch.cut_off.assert_not_called()

    def test_nothing_is_cut_off_without_a_witness(self):
        self.untagged_zombie()
        self.cloud.admin = False
        self.assertEqual(1, self.audit('--delete'))
        self.switch.cut_off.assert_not_called()

    def test_port_that_the_agent_tags_at_the_last_moment(self):
        self.untagged_zombie()
        self.switch.cut_off.side_effect = [False]
        self.assertEqual(3, self.audit('--delete'))
        self.switch.cut_off.assert_called_once()
        self.assertNotIn('cut off.', self.err)

    def test_untagged_leftover_that_has_to_stay_is_cut_off(self):
        self.tap_leftover(carrier=1)
        self.plugs[-1] = self.plugs[-1]._replace(wiring=model.Wiring.UNTAGGED)
        self.assertEqual(1, self.audit('--delete'))
        self.assertEqual(model.Wiring.CUT_OFF, self.plugs[-1].wiring)

    def tap_leftover(self, carrier):
        tap = standins.device(self.leftover())
        self.netlink.link_lookup = lambda ifname: {tap: [7]}[ifname]
        self.netlink.get_links.return_value = [
            mock.Mock(get_attr={'IFLA_CARRIER': carrier}.get)]

    def test_tap_that_os_vif_made_goes_too(self):
        self.tap_leftover(carrier=0)
        self.assertEqual(4, self.audit('--delete'))
        self.netlink.link.assert_called_once_with('del', index=7)

    def test_tap_that_a_process_holds_is_kept(self):
        self.tap_leftover(carrier=1)
        self.assertEqual(1, self.audit('--delete'))
        self.assertIn('is in use', self.err)
        self.netlink.link.assert_not_called()
        self.switch.remove.assert_not_called()

    def hybrid_leftover(self, *members):
        """Return netlink, where the bridge has index 1 and the veth 2."""
        port = self.leftover('qvo')
        netlink = self.netlink
        indexes = {
            standins.device(port, 'qbr'): [1],
            standins.device(port, 'qvo'): [2]}
        netlink.link_lookup = lambda ifname: indexes[ifname]
        netlink.get_links.return_value = [
            mock.Mock(get_attr={
                'IFLA_IFNAME': standins.device(port, prefix),
                'IFLA_MASTER': 1}.get)
            for prefix in members]
        return netlink

    def test_hybrid_plug_loses_its_bridge_and_veth(self):
        netlink = self.hybrid_leftover('qvb')
        self.assertEqual(4, self.audit('--delete'))
        self.assertEqual(
            [mock.call('del', index=1), mock.call('del', index=2)],
            netlink.link.call_args_list)

    def test_bridge_that_holds_another_device_is_kept(self):
        netlink = self.hybrid_leftover('qvb', 'tap')
        self.assertEqual(1, self.audit('--delete'))
        self.assertIn('still holds tap', self.err)
        netlink.link.assert_not_called()
        self.switch.remove.assert_not_called()
