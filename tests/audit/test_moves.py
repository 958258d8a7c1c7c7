# SPDX-License-Identifier: Apache-2.0

"""What a move leaves on a host, and what a move in flight must not cause."""

from tests.audit import base
from tests.audit import standins

OTHER = 'compute-2'
NO_PORT = {'id': ''}


class MoveTest(base.AuditTestCase):
    def setUp(self):
        super().setUp()
        self.moved = self.boot('moved')
        for port in self.moved.ports:
            port['binding:host_id'] = OTHER

    def assertStale(self):
        return self.assertFinds(
            *(('ovs-stale', port) for port in self.moved.ports))

    def test_ovs_ports_of_a_server_on_another_host(self):
        self.domains.remove(self.moved)
        self.assertIn(OTHER, self.assertStale()[0]['detail'])
        self.assertEqual(4, self.audit('--delete'))
        self.assertEqual({self.vm.uuid}, {each.server for each in self.plugs})
        self.assertClean()

    def test_port_that_starts_back_at_the_last_moment_is_kept(self):
        self.domains.remove(self.moved)
        self.switch.remove.side_effect = lambda plug: (
            self.cloud.inactive_bindings.update(
                dict.fromkeys(self.cloud.ports, standins.HOST)))
        self.assertEqual(3, self.audit('--delete'))
        self.switch.remove.assert_called_once()

    def test_switch_that_may_be_the_other_hosts_keeps_its_ports(self):
        # Seen from here, the healthy ports of that switch look stale.
        self.domains.remove(self.moved)
        for option in ('--ovsdb=tcp:other.invalid',
                       f'--connect=test+ssh://{standins.HOST}/default'):
            self.assertEqual(1, self.audit('--delete', option))
            self.assertIn('on the host itself', self.err)
        self.switch.hostname.return_value = f'{OTHER}.example.org'
        self.assertEqual(1, self.audit('--delete', '--ovsdb=unix:tunnel'))
        self.assertIn(f'This OVSDB is that of {OTHER}', self.err)
        self.switch.remove.assert_not_called()

    def test_guest_that_still_runs_on_its_former_host(self):
        for self.moved.paused in (None, base.BY_USER):
            [finding] = self.assertFinds(('guest-elsewhere', NO_PORT))
        self.assertEqual(self.moved.uuid, finding['server'])
        self.assertIn(f'Only if it also runs on {OTHER}', finding['remedy'])
        self.assertIn(
            f'virsh destroy instance-{self.moved.uuid[:8]}', finding['remedy'])
        self.assertNotIn('undefine', finding['remedy'])

    def test_evacuated_host_is_known_by_its_agent(self):
        self.domains.remove(self.vm)
        del self.plugs[:2]
        self.cloud.agents['agent'] = standins.HOST
        self.assertFinds(('guest-elsewhere', NO_PORT))

    def test_unknown_host_name_accuses_nothing_and_says_so(self):
        self.domains.remove(self.moved)
        self.conf.write_text(
            self.cloud.nova_conf().replace(standins.HOST, 'container-7'))
        self.assertClean('--delete')
        self.assertIn('Neutron knows no host container-7', self.err)

    def test_remote_libvirt_is_not_taken_for_this_host(self):
        self.vm.live = None
        self.assertClean('--connect', 'test+tcp://127.0.0.1/default')

    def nova_says(self, host=OTHER, task=None, state='active'):
        self.cloud.servers[self.moved.uuid] = {
            'OS-EXT-SRV-ATTR:host': host, 'OS-EXT-STS:task_state': task,
            'OS-EXT-STS:vm_state': state}

    def test_incoming_live_migration(self):
        self.nova_says(task='migrating')
        for port in self.moved.ports:
            self.cloud.inactive_bindings[port['id']] = standins.HOST
        self.assertClean()
        self.domains.remove(self.moved)
        self.assertClean()

    def test_ports_marked_as_migrating(self):
        for port in self.moved.ports:
            port['binding:profile'] = {'migrating_to': standins.HOST}
        self.assertClean()
        self.domains.remove(self.moved)
        self.assertClean()

    def test_source_of_a_post_copy_migration(self):
        self.moved.paused = base.FOR_MIGRATION
        self.assertClean()

    def test_resized_server_that_gained_a_port(self):
        self.moved.live = None
        self.new_port(self.moved.uuid, **{'binding:host_id': OTHER})
        self.assertClean()

    def test_guest_with_one_port_still_here(self):
        here, away = self.moved.ports
        here['binding:host_id'] = standins.HOST
        self.nova_says(standins.HOST, task='migrating')
        self.assertClean()
        self.nova_says(standins.HOST)
        [finding] = self.assertFinds(('port-elsewhere', away))
        self.assertEqual(
            f'openstack port set --host {standins.HOST} {away["id"]}',
            finding['remedy'])

    def test_only_copy_of_a_guest_is_not_to_be_destroyed(self):
        self.nova_says(standins.HOST)
        for port in self.moved.ports:
            self.cloud.inactive_bindings[port['id']] = standins.HOST
        for finding in self.assertFinds(
                *(('port-elsewhere', port) for port in self.moved.ports)):
            self.assertIn(f'{standins.HOST}/activate', finding['remedy'])

    def leave_binding(self):
        self.domains.remove(self.moved)
        del self.plugs[2:]
        self.cloud.inactive_bindings[self.moved.ports[0]['id']] = standins.HOST
        return self.moved.ports[0]

    def test_inactive_binding(self):
        port = self.leave_binding()
        [finding] = self.assertFinds(('binding-leftover', port))
        self.assertIn(
            f'DELETE /v2.0/ports/{port["id"]}/bindings/{standins.HOST}',
            finding['remedy'])
        self.assertClean('--server', 'web')
        self.nova_says(state='resized')
        self.assertClean()

    def test_inactive_binding_of_a_detached_port(self):
        port = self.leave_binding()
        port.update({'device_id': '', 'binding:host_id': ''})
        self.assertFinds(('binding-leftover', port))

    def assertKeepsBinding(self, problem, port, args=()):
        [finding] = self.assertFinds((problem, port), args=args)
        self.assertIn('Keep the binding', finding['remedy'])
        self.assertNotIn('DELETE', self.out)
        return finding

    def test_live_migration_that_libvirt_finished_alone(self):
        port = self.moved.ports[0]
        self.cloud.inactive_bindings[port['id']] = standins.HOST
        for args in [], ['--server', 'moved'], ['--delete']:
            finding = self.assertKeepsBinding('move-unfinished', port, args)
            self.assertIn('The guest runs here', finding['detail'])
            self.assertIn(f'the server on {OTHER}', finding['detail'])
        self.switch.remove.assert_not_called()
        self.moved.live = None
        finding = self.assertKeepsBinding('move-unfinished', port)
        self.assertIn('is defined here', finding['detail'])

    def test_guest_is_found_without_novas_metadata(self):
        port = self.moved.ports[0]
        self.cloud.inactive_bindings[port['id']] = standins.HOST
        self.moved.nova = False
        self.assertKeepsBinding('move-unfinished', port)

    def test_binding_on_the_host_that_nova_names(self):
        port = self.leave_binding()
        self.nova_says(standins.HOST)
        finding = self.assertKeepsBinding('move-unfinished', port)
        self.assertIn(f'Look for the guest on {OTHER}', finding['remedy'])

    def test_binding_of_a_detached_port_whose_nic_is_here(self):
        self.port.update({'device_id': '', 'binding:host_id': ''})
        self.cloud.inactive_bindings[self.port['id']] = standins.HOST
        self.domains.remove(self.moved)
        del self.plugs[2:]
        self.assertFinds(('port-disowned', self.port))

    def test_delete_is_advised_only_after_a_look_at_the_right_libvirt(self):
        port = self.leave_binding()
        self.libvirt.openAuth.return_value = base.connection(
            self.domains, hostname='controller')
        # A guest that runs with its ports on this host shows which it is.
        [finding] = self.assertFinds(('binding-leftover', port))
        self.assertIn('DELETE', finding['remedy'])

        self.domains.clear()
        self.plugs.clear()
        self.assertKeepsBinding('binding-leftover', port)

        self.libvirt.openAuth.return_value = base.connection(self.domains)
        [finding] = self.assertFinds(('binding-leftover', port))
        self.assertIn('DELETE', finding['remedy'])

    def test_port_is_not_taken_back_for_a_stopped_guest_unchecked(self):
        self.nova_says(standins.HOST)
        self.moved.live = None
        for finding in self.assertFinds(
                *(('port-elsewhere', port) for port in self.moved.ports)):
            self.assertIn(f'does not run on {OTHER}', finding['remedy'])

    def test_binding_that_outlasts_its_move_by_a_little(self):
        self.leave_binding()
        self.meanwhile = [lambda: None] * 10 + [
            self.cloud.inactive_bindings.clear]
        self.assertClean()

    def test_without_nova_no_binding_is_accused(self):
        self.leave_binding()
        for reply in (503, {}), (200, {'server': {'name': 'no host shown'}}):
            self.cloud.overrides['/servers/'] = reply
            self.assertClean()
            self.assertIn('Cannot ask Nova', self.err)
