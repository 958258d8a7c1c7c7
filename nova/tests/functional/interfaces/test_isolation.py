# SPDX-License-Identifier: Apache-2.0

import shutil
from unittest import mock

import ddt
import fixtures

from nova.network import model as network_model
from nova.tests.fixtures import interface_traces as traces
from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.interfaces import test_attached_ports
from nova.tests.functional.interfaces import test_server_states

UNTAGGED = ([], [], [])
DEAD_VLAN = (4095, 'trunk', 4095)


class IsolationBase(test_attached_ports.TwoPortsBase):

    def setUp(self):
        super().setUp()
        # The agent never got to wire this port.
        self.switch().row_of(self.port).update(tag=[], other_config={})

    def vlan(self, port):
        self.threads.settle()
        row = self.switch().row_of(port)
        return row and (row['tag'], row['vlan_mode'], row['trunks'])

    def wiring(self):
        entry, = self.status()['pending']
        return entry['wiring']


class ProvenPortTest(IsolationBase):
    """A port that has a proof leaves the switch, whatever its guest does."""

    def test_while_the_handler_waits_for_the_guest(self):
        self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.delete_port(self.port)
        self.retry()
        self.assertIsNone(self.vlan(self.port))
        self.assertEqual((1, [], []), self.vlan(self.neighbour))
        self.assertEqual('removed', self.wiring())
        self.assertEqual({self.port['id']: 'server-busy'}, self.causes())

    def test_while_the_recheck_waits_for_the_guest(self):
        port = self.neutron.add_port()
        attaching = self.threads.gate(self.manager.driver, 'attach_interface')
        deaf_guest = self.threads.gate(self.domain(), 'detachDeviceFlags')
        answer = self.in_background(self.request_attach, port)
        attaching.wait()
        self.delete_port_silently(port)
        attaching.open()
        deaf_guest.wait()
        self.assertEqual(UNTAGGED, self.vlan(port))
        self.retry(times=2)
        self.assertIsNone(self.vlan(port))
        deaf_guest.open()
        self.assertEqual(404, answer.result())

    def test_while_another_guests_qemu_does_not_answer(self):
        server, stuck = self.server, self.neutron.add_port()
        self.boot(stuck)
        hung = self.threads.gate(self.domain(), 'detachDeviceAlias')
        self.delete_port_silently(stuck)
        self.approve(stuck)
        hung.wait()
        self.server = server
        self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.delete_port(self.port)
        self.retry()
        self.assertIsNone(self.vlan(self.port))

    def test_guest_that_keeps_the_nic_can_still_resume(self):
        self.port = self.attach(self.neutron.add_port(
            **{'binding:vif_details': {'ovs_hybrid_plug': True}}))
        self.retry()
        self.domain().refuses_unplug = True
        self.delete_port_silently(self.port)
        self.approve(self.port)
        self.assertIsNone(self.vlan(self.port))
        self.act('suspend', 'SUSPENDED')
        self.act('resume', 'ACTIVE')

    def test_vhost_user_port_keeps_its_socket(self):
        self.switch().row_of(self.port)['type'] = 'dpdkvhostuserclient'
        self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.delete_port(self.port)
        self.retry()
        self.assertEqual(DEAD_VLAN, self.vlan(self.port))

    def test_only_while_neutron_lacks_the_port(self):
        self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.report_deleted(self.port)
        self.retry()
        self.assertEqual(UNTAGGED, self.vlan(self.port))
        # It was no wrong event after all, but a database replica that lagged.
        self.delete_port_silently(self.port)
        self.retry()
        self.assertIsNone(self.vlan(self.port))

    def test_name_that_another_port_has_taken_meanwhile(self):
        """As a VF's representor does."""
        self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.delete_port(self.port)
        asking = self.threads.gate(self.neutron, 'show_port')
        self.retry()
        asking.wait()
        self.switch().row_of(self.port)['external_ids']['iface-id'] = 'next'
        asking.open()
        self.assertEqual(UNTAGGED, self.vlan(self.port))


@ddt.ddt
class MissingPortTest(IsolationBase):
    """A port is missing with no proof. It keeps all but the lack of a VLAN."""

    def test_first_sweep_puts_it_on_the_dead_vlan(self):
        self.delete_port_silently(self.port)
        self.start_sweep()
        self.assertEqual(DEAD_VLAN, self.vlan(self.port))
        self.assertEqual('dead-vlan', self.wiring())
        self.assert_healthy(self.port)
        self.sweep()
        self.assertEqual(1, self.status()['counters']['ports_cut_off'])

    def test_wired_port_that_a_restore_has_lost_keeps_its_vlan(self):
        self.neutron.lose(self.neighbour['id'])
        self.sweep(times=2)
        self.assertEqual((1, [], []), self.vlan(self.neighbour))

    def test_port_that_only_a_listing_lacks_is_spared(self):
        self.neutron.unlisted = {self.port['id']}
        self.sweep()
        self.assertEqual(UNTAGGED, self.vlan(self.port))

    @ddt.data('ovn', 'trunk', 'other_controller')
    def test_port_that_needs_no_vlan_is_spared(self, case):
        switch = self.switch()
        if case == 'ovn':
            switch.external_ids['ovn-remote'] = 'tcp:192.0.2.1:6642'
        elif case == 'trunk':
            switch.row_of(self.port)['bridge'] = 'tbr-0123'
            switch.add('int-0123', 'tbr-0123')
        else:
            del switch.rows['patch-tun']
            switch.row_of(self.neighbour)['other_config'] = {}
        self.neutron.lose(self.port['id'])
        self.sweep()
        self.assertEqual(UNTAGGED, self.vlan(self.port))

    def assert_only_reported(self):
        self.delete_port_silently(self.port)
        self.sweep(times=2)
        self.assertEqual(UNTAGGED, self.vlan(self.port))
        self.assertEqual('untagged', self.wiring())
        self.assertEqual(1, len(self.logged('WARNING', 'hears other')))

    def test_hold_only_reports(self):
        self.order('hold')
        self.assert_only_reported()
        self.path('hold').unlink()
        self.retry(times=2)
        self.assertEqual(DEAD_VLAN, self.vlan(self.port))

    def test_log_only_reports(self):
        self.flags(orphaned_interface_action='log', group='compute')
        self.assert_only_reported()

    def start_with_no_records(self):
        self.delete_port_silently(self.port)
        self.refresh_cache()
        self.kill_host()
        shutil.rmtree(self.path(''))
        self.start_host('host1')

    def test_old_zombie_on_a_host_with_no_ordinary_port(self):
        self.neutron.rebind(
            self.neighbour['id'], vif_type='vhostuser',
            vif_details=test_attached_ports.BINDINGS[1]['binding:vif_details'])
        self.start_with_no_records()
        self.start_sweep()
        self.assertEqual(DEAD_VLAN, self.vlan(self.port))

    def test_bare_row_is_not_listed_once_the_switch_answers(self):
        self.rules.expects_errors = True
        self.manager.driver.detach_interface(
            self.ctxt, self.instance(), self.instance().get_network_info()[1])
        self.start_with_no_records()
        with mock.patch.object(self.switch(), 'db_list', side_effect=OSError):
            self.sweep()
        self.retry(times=2)
        self.assertEqual({}, self.causes())

    def test_switch_that_is_down_is_tried_again(self):
        self.rules.expects_errors = True
        self.delete_port_silently(self.port)
        with mock.patch.object(self.switch(), 'db_list', side_effect=OSError):
            self.sweep()
        self.assertEqual(1, len(self.logged('WARNING', 'Could not cut')))
        self.retry()
        self.assertEqual(DEAD_VLAN, self.vlan(self.port))


class RestoredGuestTest(test_server_states.ServerStatesBase):
    """A guest was saved with the NIC of a port that is then deleted."""

    def resume_with_dead_port(self):
        self.boot(self.neighbour, self.port)
        self.act('suspend', 'SUSPENDED')
        self.delete_port(self.port)
        with mock.patch.object(self.switch(), 'plug') as plug:
            self.act('resume', 'ACTIVE')
        self.assertEqual([self.neighbour['id']],
                         [call.args[1].id for call in plug.call_args_list])

    def test_hybrid_plug_gets_an_empty_bridge(self):
        # The guest that resumes never lets go.
        self.useFixture(
            fixtures.MockPatchObject(libvirt_nics.Domain, '_detach'))
        self.resume_with_dead_port()
        self.assertIn(traces.LIVE_XML, self.traces(self.port))
        self.assertNotIn(traces.HOST_PLUG, self.traces(self.port))

        self.act('reboot', 'ACTIVE', type='HARD')
        self.assert_converges()
        self.assertEqual(set(), self.hypervisors.bare_bridges)

    def test_unmanaged_tap_is_made_again(self):
        if not hasattr(network_model, 'VIF_DETAILS_OVS_CREATE_TAP'):
            self.skipTest('Libvirt makes every OVS tap in this release')
        self.port = self.neutron.add_port(
            **{'binding:vif_details': {'ovs_create_tap': True}})
        self.resume_with_dead_port()
        self.hypervisors.linux_net.create_tap.assert_called_once_with(
            'tap' + self.port['id'][:11], mock.ANY, self.port['mac_address'],
            multiqueue=False)
        self.assert_converges()


class MovedGuestTest(test_server_states.TwoHostsBase):

    def test_port_that_dies_in_a_live_migration_leaves_the_new_switch(self):
        gate = self.threads.gate(self.manager.driver, 'live_migration')
        self.live_migrate()
        gate.wait()
        self.assertIsNotNone(self.switch('host2').row_of(self.port))
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        # The guest is as deaf on its new host.
        self.useFixture(
            fixtures.MockPatchObject(libvirt_nics.Domain, '_detach'))
        self.threads.gate(self.destination.driver, 'detach_interface')
        gate.open()
        self.wait_for_move('completed')
        self.retry(times=3)
        self.assertIsNone(self.switch('host2').row_of(self.port))
