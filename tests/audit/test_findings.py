# SPDX-License-Identifier: Apache-2.0

"""What the audit accuses, and what it must not."""

from unittest import mock

from tests.audit import base
from tests.audit import standins
from vifguard.audit import model

NO_ID = {'id': ''}


class FaultTest(base.AuditTestCase):
    def test_nic_of_a_deleted_port(self):
        self.delete_port(self.port)
        self.assertEqual([{
            'server': self.vm.uuid, 'name': 'web', 'port': self.port['id'],
            'mac': self.port['mac_address'],
            'device': standins.device(self.port), 'problem': 'port-gone',
            'detail': 'Live and persistent NIC of a deleted port.',
            'remedy': 'Hard-reboot the server. If the host has a full '
                      'install, see vifguard pending there first.',
        }], self.assertFinds(('port-gone', self.port)))

    def test_persistent_only_nic_is_named_by_the_metadata(self):
        self.delete_port(self.port)
        self.vm.live.pop()
        self.plugs.pop()
        [finding] = self.assertFinds(('port-gone', self.port))
        self.assertIn('Persistent-only', finding['detail'])

    def test_live_only_nic_is_named_by_its_ovs_port(self):
        self.delete_port(self.port)
        self.vm.persistent.pop()
        self.vm.metadata.pop()
        [finding] = self.assertFinds(('port-gone', self.port))
        self.assertIn('Live-only', finding['detail'])

    def test_nic_plugged_by_libvirt_is_named_by_its_virtualport(self):
        port = standins.make_port(self.rng, self.vm.uuid)
        self.vm.add_nic(standins.nic_xml(port, 'bridge', (
            f'<virtualport><parameters interfaceid="{port["id"]}"/>'
            f'</virtualport>')))
        self.assertFinds(('port-gone', port))

    def test_zombie_of_a_stopped_server(self):
        self.delete_port(self.port)
        self.vm.live = None
        self.assertFinds(('port-gone', self.port))

    def test_nics_that_nothing_names(self):
        tap, vf = (standins.make_port(self.rng, '') for _ in range(2))
        self.vm.add_nic(standins.nic_xml(tap))
        self.vm.add_nic(standins.nic_xml(vf, 'hostdev', ''))
        self.assertFinds(('port-unknown', NO_ID), ('port-unknown', NO_ID))

    def test_disowned_port(self):
        self.port['device_id'] = ''
        [finding] = self.assertFinds(('port-disowned', self.port))
        self.assertIn(f'port set --device {self.vm.uuid}', finding['remedy'])

    def test_disowned_port_of_another_host_cannot_be_given_back(self):
        self.port.update({'device_id': '', 'binding:host_id': 'compute-2'})
        [finding] = self.assertFinds(('port-disowned', self.port))
        self.assertEqual('Hard-reboot the server.', finding['remedy'])

    def test_disowned_port_is_found_by_mac_when_nothing_names_it(self):
        port = self.new_port('')
        self.vm.add_nic(standins.nic_xml(port))
        self.assertFinds(('port-disowned', port))

    def test_port_of_another_server(self):
        other = self.boot('db')
        self.port['device_id'] = other.uuid
        other.add_nic(standins.nic_xml(self.port))
        [finding] = self.assertFinds(('port-foreign', self.port))
        self.assertEqual(self.vm.uuid, finding['server'])
        self.assertIn(other.uuid, finding['detail'])

    def test_new_port_with_the_zombies_mac_does_not_hide_it(self):
        self.delete_port(self.port)
        twin = self.add_port(self.vm, mac_address=self.port['mac_address'])
        self.assertFinds(
            ('port-gone', self.port), ('duplicate-mac', self.port),
            ('duplicate-mac', twin))

    def test_port_without_nic(self):
        self.vm.drop_nic()
        self.assertFinds(('nic-missing', self.port))
        self.assertEqual([mock.call(5)] * 12, self.sleep.call_args_list)

    def test_port_whose_nic_the_running_guest_lacks(self):
        self.vm.live.pop()
        self.assertFinds(('nic-missing', self.port))

    def test_port_without_nic_when_neutron_calls_the_host_otherwise(self):
        for port in self.vm.ports:
            port['binding:host_id'] = 'compute-1.example.org'
        self.vm.drop_nic()
        self.assertFinds(('nic-missing', self.port))

    def test_unbound_port_is_not_mended_by_a_reboot(self):
        port = self.new_port(self.vm.uuid, **{
            'binding:host_id': '', 'binding:vif_type': 'unbound'})
        [finding] = self.assertFinds(('nic-missing', port))
        self.assertIn('do not reboot', finding['remedy'])

    def test_live_nic_without_ovs_port(self):
        self.plugs.pop()
        self.assertFinds(('ovs-missing', self.port))

    def test_ovs_port_that_outlived_its_server(self):
        other = self.boot('db')
        self.domains.remove(other)
        self.delete_port(other.ports[0])
        self.assertFinds(('ovs-leftover', other.ports[0]))

    def test_mac_that_differs(self):
        self.port['mac_address'] = 'fa:16:3e:00:00:01'
        [finding] = self.assertFinds(('mac-differs', self.port))
        self.assertIn('fa:16:3e:00:00:01', finding['detail'])

    def test_vnic_type_that_differs(self):
        vf = self.add_port(
            self.vm, 'hostdev', '', **{'binding:vnic_type': 'macvtap'})
        self.port['binding:vnic_type'] = 'direct'
        remedies = {each['port']: each['remedy'] for each in self.assertFinds(
            ('vnic-type-differs', vf), ('vnic-type-differs', self.port))}
        self.assertIn('--vnic-type direct', remedies[vf['id']])
        self.assertIn('--vnic-type normal', remedies[self.port['id']])

    def test_untagged_port_comes_first(self):
        self.delete_port(self.port)
        last = max((self.boot(name) for name in 'abcd'),
                   key=lambda guest: guest.uuid).ports[0]
        self.delete_port(last)
        self.wire(last, model.Wiring.UNTAGGED)
        first, *_ = self.assertFinds(
            ('ovs-untagged', last), ('port-gone', last),
            ('port-gone', self.port))
        self.assertIn(
            f'set Port {standins.device(last)} tag=4095', first['remedy'])
        self.sleep.assert_called_once()

    def test_untagged_port_is_reported_without_a_witness(self):
        self.cloud.ports.clear()
        self.wire(self.port, model.Wiring.UNTAGGED)
        self.assertEqual(1, self.audit())
        self.assertIn('ovs-untagged', self.out)

    def test_living_port_that_the_agent_never_tags(self):
        self.wire(self.port, model.Wiring.UNTAGGED)
        self.assertFinds(('ovs-untagged', self.port))

    def test_server_option_takes_an_id_or_either_name(self):
        other = self.boot('db')
        self.delete_port(self.port)
        for port in other.ports:
            self.delete_port(port)
        for name in ('db', other.uuid.upper(), f'instance-{other.uuid[:8]}'):
            self.assertFinds(
                *(('port-gone', port) for port in other.ports),
                args=['--server', name])
        self.assertFails('No server mail is on this host', '--server', 'mail')


class RestoreTest(base.AuditTestCase):
    """Neutron's database is older than the host's NICs."""

    def test_forgotten_port_that_still_works(self):
        self.forget_port(self.port)
        [finding] = self.assertFinds(('port-forgotten', self.port))
        self.assertIn('forgotten port, still working', finding['detail'])
        self.assertNotIn('hard-reboot', finding['remedy'].lower())
        self.assertNotIn('--approve', finding['remedy'])

    def test_forgotten_port_of_a_stopped_server(self):
        self.forget_port(self.port)
        self.vm.live = None
        self.assertFinds(('port-forgotten', self.port))

    def test_advice_is_guarded_where_the_switch_cannot_tell(self):
        def assert_guarded(*args):
            [finding] = self.assertFinds(('port-gone', self.port), args=args)
            self.assertIn('Only if the port was deleted', finding['remedy'])

        self.delete_port(self.port)
        assert_guarded('--ovsdb=none')
        self.vm.live = None
        assert_guarded()

    def test_reboot_for_another_fault_is_held_back(self):
        other = self.boot('db').ports[0]
        self.forget_port(self.port)
        for port in (self.vm.ports[0], other):
            self.delete_port(port)
        findings = self.assertFinds(
            ('port-forgotten', self.port), ('port-gone', self.vm.ports[0]),
            ('port-gone', other))
        self.assertEqual([self.vm.ports[0]['id']], [
            each['port'] for each in findings
            if f'lose the working NIC of port {self.port["id"]}'
            in each['remedy']])

    def test_port_from_before_its_attach_is_bound_again(self):
        self.port.update({'device_id': '', 'binding:host_id': ''})
        [finding] = self.assertFinds(('port-disowned', self.port))
        self.assertIn(f'--host {standins.HOST} ', finding['remedy'])

    def test_port_that_names_its_former_server(self):
        self.port['device_id'] = standins.make_id(self.rng)
        [finding] = self.assertFinds(('port-foreign', self.port))
        self.assertIn('still works', finding['remedy'])


class HealthyTest(base.AuditTestCase):
    def test_healthy_host_takes_one_look_and_a_request_per_100_servers(self):
        for number in range(100):
            self.boot(f'vm-{number}')
        self.assertClean()
        # And one for the host's bindings.
        self.assertEqual(2 + 1, len(self.cloud.requests))
        self.sleep.assert_not_called()

    def test_empty_host(self):
        self.domains.clear()
        self.plugs.clear()
        self.assertClean()

    def test_slow_attach(self):
        port = self.new_port(self.vm.uuid)
        self.plug(port)
        self.meanwhile = [lambda: None] * 10 + [
            lambda: self.vm.add_nic(standins.nic_xml(port))]
        self.assertClean()

    def test_slow_agent(self):
        self.wire(self.port, model.Wiring.UNTAGGED)
        self.meanwhile = [lambda: None] * 10 + [
            lambda: self.wire(self.port, model.Wiring.CONNECTED)]
        self.assertClean()

    def test_untagged_port_with_no_guest_behind_it(self):
        self.wire(self.port, model.Wiring.UNTAGGED)
        self.vm.paused = base.FOR_MIGRATION
        self.assertClean()
        self.vm.live = self.vm.paused = None
        self.assertClean()

    def test_detach_between_reading_libvirt_and_neutron(self):
        self.port['device_id'] = ''
        self.meanwhile = [self.vm.drop_nic]
        self.assertClean()

    def test_port_caught_in_two_detaches_running(self):
        self.port['device_id'] = ''
        self.meanwhile = [lambda: self.port.update(revision_number=5)]
        self.assertClean()

    def test_guest_slow_to_let_go_of_a_nic(self):
        self.vm.persistent.pop()
        self.assertClean()

    def test_nova_is_handling_the_ports_deletion(self):
        self.delete_port(self.port)
        self.meanwhile = [self.vm.drop_nic]
        self.assertClean()

    def test_vf_unplugged_for_a_migration(self):
        self.new_port(self.vm.uuid, **{
            'binding:vnic_type': 'direct',
            'binding:profile': {'migrating_to': 'compute-2'}})
        self.assertClean()

    def test_vf_unplugged_for_a_suspend(self):
        self.new_port(self.vm.uuid, **{'binding:vnic_type': 'direct'})
        self.vm.paused = 'to save its memory'
        self.assertClean()
        self.vm.live = None
        self.assertClean()

    def test_ports_that_never_have_a_nic(self):
        self.new_port(self.vm.uuid, device_owner='trunk:subport')
        self.new_port(self.vm.uuid, **{'binding:vnic_type': 'direct-physical'})
        self.assertClean()

    def test_macvtap_is_one_nic_under_two_names(self):
        port = self.new_port(self.vm.uuid, **{'binding:vif_type': 'hw_veb'})
        self.vm.live.append(
            standins.nic_xml(port, 'direct', '<target dev="macvtap0"/>'))
        self.vm.persistent.append(standins.nic_xml(port, 'direct', ''))
        self.assertClean()
        self.assertIn('3 NICs', self.err)

    def test_domain_that_is_not_novas_keeps_its_nics_and_ovs_ports(self):
        other = self.boot('appliance')
        other.nova = False
        for port in other.ports:
            self.delete_port(port)
        self.assertClean()

    def test_nic_that_nova_did_not_add(self):
        self.vm.add_nic(standins.nic_xml(
            {'mac_address': '52:54:00:00:00:01'}, 'network',
            '<target dev="vnet0"/>'))
        self.assertClean()

    def test_same_mac_in_two_servers(self):
        self.add_port(self.boot('db'), mac_address=self.port['mac_address'])
        self.assertClean()

    def test_bonded_vfs_with_one_mac(self):
        for _ in range(2):
            self.add_port(
                self.vm, 'hostdev', '', mac_address='fa:16:3e:00:00:01',
                **{'binding:vnic_type': 'direct'})
        self.assertClean()

    def test_stopped_server_needs_no_ovs_port(self):
        self.vm.live = None
        self.plugs.clear()
        self.assertClean()

    def test_nic_behind_a_per_port_bridge(self):
        self.plugs.pop()
        self.switch.has_port.return_value = True
        self.assertClean()

    def test_domain_deleted_while_being_read(self):
        self.boot('db').XMLDesc = mock.Mock(
            side_effect=base.LibvirtError(base.NO_DOMAIN))
        self.assertClean()

    def test_port_that_a_listing_omits_is_not_gone(self):
        self.cloud.overrides['/v2.0/ports?id='] = (200, {'ports': []})
        self.plug(self.new_port(self.vm.uuid, device_owner='trunk:subport'))
        self.assertClean()


class WitnessTest(base.AuditTestCase):
    def test_another_clouds_neutron(self):
        self.cloud.ports.clear()
        self.assertFails('Cannot tell', '-f', 'json')

    def test_account_without_admin_rights_never_hears_clean(self):
        self.cloud.admin = False
        self.assertFails('Cannot tell')
        self.assertNotIn('clean', self.err)

    def test_network_vouches_for_a_host_that_lost_every_port(self):
        for port in self.vm.ports:
            self.delete_port(port)
        self.cloud.networks.add('private')
        self.switch.network_ids.return_value = {'private'}
        self.assertFinds(*(('port-gone', port) for port in self.vm.ports))

    def drain(self):
        self.domains.clear()
        self.cloud.ports.clear()
        self.cloud.agents['chassis-1'] = standins.HOST

    def test_ovn_agent_vouches_for_a_drained_host(self):
        self.drain()
        self.switch.chassis.return_value = 'chassis-1'
        self.assertFinds(*(('ovs-leftover', port) for port in self.vm.ports))
        self.cloud.admin = False
        self.assertFails('Cannot tell')

    def test_agent_of_another_chassis_is_no_witness(self):
        self.drain()
        self.switch.chassis.return_value = 'chassis-2'
        self.assertFails('Cannot tell')

    def test_agent_is_no_witness_against_a_nic(self):
        self.cloud.ports.clear()
        self.cloud.agents['namesake'] = standins.HOST
        self.assertFails('Cannot tell')

    def test_404_from_a_proxy_is_not_gone(self):
        self.delete_port(self.port)
        self.cloud.overrides['/v2.0/ports/'] = (404, 'No such\nbackend')
        self.assertFails('exists: No such backend')
