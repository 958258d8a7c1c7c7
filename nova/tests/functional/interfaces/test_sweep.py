# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

import itertools
from unittest import mock

from keystoneauth1 import exceptions as ks_exc
from neutronclient.common import exceptions as neutron_client_exc

from nova import exception
from nova.tests.fixtures import gates
from nova.tests.fixtures import interface_traces as traces
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.interfaces import test_attached_ports
from nova.tests.functional.interfaces import test_resources
from nova.tests.functional.interfaces import test_server_states


class SweepTest(test_attached_ports.TwoPortsBase):
    """A port is deleted and no event comes.

    Neutron's queue of events is in memory, and it sends none at all for a
    port whose device_id was cleared first.
    """

    def assert_heals(self):
        self.sweep()
        self.assertIn(traces.ROW, self.traces(self.port))
        self.sweep()
        self.assert_only_the_port_is_gone()

    def test_lost_event_heals_on_the_second_sweep(self):
        self.delete_port_silently(self.port)
        self.assert_heals()

    def test_delete_while_the_service_is_down(self):
        self.delete_port_silently(self.port)
        self.refresh_cache()
        self.restart_host()
        self.assert_heals()

    def test_disowned_port_is_left_alone_until_it_is_deleted(self):
        self.neutron.disown(self.port['id'])
        self.sweep(times=3)
        self.assert_healthy(self.port)
        self.assertEqual(1, len(self.logged('WARNING', self.port['id'])))

        self.refresh_cache()
        self.neutron.delete_port(self.port['id'])
        self.assertEqual([], self.neutron.events)
        self.assert_heals()

    def test_port_that_a_detach_failed_to_unbind(self):
        with mock.patch.object(
                self.neutron, 'update_port', side_effect=OSError):
            self.detach(self.port)
        self.delete_port_silently(self.port)
        self.sweep(times=2)
        self.retry()
        self.assert_only_the_port_is_gone()

    def test_nic_that_a_failed_attach_could_not_take_back(self):
        port = self.neutron.add_port()
        gate = self.threads.gate(
            libvirt_nics.Domain, 'attachDeviceFlags', after=True)
        finish = self.hold_attach(port, gate)
        error = fakelibvirt.libvirtError('The connection is closed')
        with mock.patch.object(
                libvirt_nics.Domain, 'XMLDesc', side_effect=error):
            gate.open(error=error)
            self.assertEqual(500, finish())
        self.retry()
        self.assert_no_trace(port)

    def test_hard_reboot_after_a_lost_event(self):
        self.sweep()
        self.delete_port_silently(self.port)
        self.act('reboot', 'ACTIVE', type='HARD')
        self.assert_heals()

    def test_delete_while_shelved(self):
        self.sweep()
        self.act('shelve', 'SHELVED_OFFLOADED')
        self.delete_port(self.port)
        # The scheduler refuses a server that has a dead port in its cache.
        self.refresh_cache()
        self.act('unshelve', 'ACTIVE')
        self.assert_heals()

    def test_every_port_of_the_host_is_lost(self):
        self.delete_port_silently(self.port)
        self.delete_port_silently(self.neighbour)
        self.sweep(times=2)
        self.assert_no_trace(self.port)
        self.assert_no_trace(self.neighbour)

    def test_stubborn_guest_stops_no_other_clean_up(self):
        stubborn, other_port = self.server, self.neutron.add_port()
        self.domain().refuses_unplug = True
        self.boot(other_port)
        self.delete_port_silently(self.port)
        self.delete_port_silently(other_port)
        self.sweep(times=2)
        self.assert_no_trace(other_port)

        self.server = stubborn
        with mock.patch.object(
            self.manager.driver, 'detach_interface',
            wraps=self.manager.driver.detach_interface,
        ) as detach:
            for _ in range(14):
                self.retry()
                self.sweep()
        # After 1, 2 and 4 ticks.
        self.assertEqual(3, detach.call_count)
        self.assertEqual(1, len(self.logged('WARNING', 'will keep trying')))

        self.domain().refuses_unplug = False
        self.retry()
        self.assert_only_the_port_is_gone()

    def test_neutron_that_cannot_be_believed_removes_nothing(self):
        for doubt in (
            {'error': neutron_client_exc.ServiceUnavailable()},
            {'error': ks_exc.ConnectTimeout()},
            {'error': neutron_client_exc.NotFound()},
            {'unlisted': {self.port['id']}},
            {'unlisted': {self.port['id'], self.neighbour['id']}},
            {'grants_admin': False},
            {'is_another_cloud': True},
        ):
            with mock.patch.multiple(self.neutron, **doubt):
                self.sweep(times=3)
            self.assert_healthy(self.port)
            self.assert_healthy(self.neighbour)
        self.assertEqual(2, len(self.logged('WARNING', 'the right Neutron')))

    def test_sightings_must_be_consecutive(self):
        port = self.neutron._ports[self.port['id']]
        for _ in range(2):
            del self.neutron._ports[port['id']]
            self.sweep()
            self.neutron._ports[port['id']] = port
            self.sweep()
        self.assert_healthy(self.port)
        self.delete_port_silently(self.port)
        self.assert_heals()

    def test_answer_that_an_attach_has_outdated_is_not_used(self):
        port = self.neutron._ports.pop(self.port['id'])
        self.sweep()
        answered = self.threads.gate(
            self.manager.interface_sweep, '_look_at_missing', after=True)
        self.sweep()
        answered.wait()
        self.neutron._ports[port['id']] = port
        self.detach(self.port)
        self.attach(self.port)
        answered.open()
        self.threads.settle()
        self.assert_healthy(self.port)

    def test_slow_neutron_holds_up_no_periodic_task(self):
        self.delete_port_silently(self.port)
        slow = self.threads.gate(self.neutron, 'list_ports')
        self.sweep(times=3)
        slow.open()
        self.threads.settle()
        self.assertIn(traces.LIVE_XML, self.traces(self.port))
        self.sweep()
        self.assert_only_the_port_is_gone()

    def test_actions_other_than_reap(self):
        self.delete_port_silently(self.port)
        self.flags(orphaned_interface_action='noop', group='compute')
        with mock.patch.object(self.neutron, 'list_ports') as list_ports:
            self.sweep(times=3)
        list_ports.assert_not_called()

        self.flags(orphaned_interface_action='log', group='compute')
        self.sweep(times=4)
        self.assert_healthy(self.port)
        self.assertEqual(1, len(self.logged('WARNING', self.port['id'])))

        self.flags(orphaned_interface_action='reap', group='compute')
        self.sweep()
        self.assert_only_the_port_is_gone()

    def test_nics_and_domains_that_nova_did_not_make_are_left_alone(self):
        nic = ("<interface type='ethernet'><mac address='52:54:00:00:00:01'/>"
               "<target dev='tap00000000-00'/></interface>")
        self.domain().attachDeviceFlags(nic, 3)
        foreign = self.hypervisors.hosts['host1'].defineXML(
            "<domain><name>foreign</name><memory>1</memory><vcpu>1</vcpu>"
            "<uuid>11111111-2222-3333-4444-555555555555</uuid>"
            "<os><type>hvm</type></os><devices>%s</devices></domain>" % nic)
        self.delete_port_silently(self.port)
        self.assert_heals()
        self.assertEqual(2, len(self.domain().live.nics))
        self.assertEqual(1, len(foreign.persistent.nics))


class StaleRestoreTest(test_attached_ports.TwoPortsBase):
    """Neutron's database is restored from a backup that lacks some ports."""

    def sweep_under_ping(self, *ports):
        for _ in range(3):
            for port in ports:
                self.domain().received['tap' + port['id'][:11]] += 1
            self.sweep()

    def test_nic_that_receives_packets_stays(self):
        bring_back = self.neutron.lose(self.port['id'])
        self.sweep_under_ping(self.port)
        self.assertEqual(1, len(self.logged('WARNING', 'receives packets')))
        bring_back()
        self.sweep(times=2)
        self.assert_healthy(self.port)

    def test_many_nics_stay_though_only_a_few_are_silent(self):
        ports = [self.port] + [self.attach() for _ in range(5)]
        returns = [self.neutron.lose(port['id']) for port in ports]
        self.sweep_under_ping(*ports[:3])
        for bring_back in returns:
            bring_back()
            self.sweep()
        for port in ports:
            self.assert_healthy(port)

    def test_nic_from_an_older_binding_is_seen_too(self):
        self.neutron.rebind(
            self.port['id'], vif_type='vhostuser', vif_details=(
                test_attached_ports.BINDINGS[1]['binding:vif_details']))
        self.refresh_cache()
        self.restart_host()
        self.neutron.lose(self.port['id'])
        self.sweep_under_ping(self.port)
        self.assert_healthy(self.port)

    def test_ports_with_no_nic_do_not_count(self):
        self.flags(orphaned_interface_limit=0, group='compute')
        self.delete_port_silently(self.port)
        self.sweep(times=3)
        self.assert_healthy(self.port)
        self.act('reboot', 'ACTIVE', type='HARD')
        self.sweep()
        self.assert_only_the_port_is_gone()


class StaleVFTest(test_resources.ResourcesBase):

    def test_one_sighting_takes_no_vf_for_a_suspend(self):
        port = self.neutron.add_port(**self.sriov())
        self.boot(self.neighbour, port)
        self.neutron.lose(port['id'])
        self.refresh_cache()
        self.act('suspend', 'ERROR')
        self.retry()
        self.assertIn(traces.LIVE_XML, self.traces(port))
        self.assert_pci_claims(1)


class SweepAfterMoveTest(test_server_states.TwoHostsBase):

    def test_failed_migration_that_skips_the_rollback(self):
        """As it does with a shared instances folder."""
        def fail(context, instance, dest, post, recover, block, data):
            data.is_shared_instance_path = True
            recover(context, instance, dest, data)

        with mock.patch.object(self.manager.driver, 'live_migration', fail):
            self.live_migrate()
            self.wait_for_move('failed', 'error')
        self.assertIn(self.port['id'], self.hypervisors.hosts['host2'].plugs)
        self.sweep()
        self.assertEqual(set(), self.hypervisors.hosts['host2'].plugs)
        self.assert_healthy(self.port)
        self.delete_port(self.port)
        self.assert_runs_on('host1')

    def failing_unplug(self):
        return mock.patch.object(
            self.manager.driver.vif_driver, '_unplug_os_vif',
            side_effect=exception.InternalError('ovsdb is down'))

    def test_unplug_fails_in_a_server_delete(self):
        with self.failing_unplug():
            self.delete_server(self.server)
        self.sweep()
        self.assert_no_trace(self.port)

    def test_unplug_fails_in_a_migration(self):
        with self.failing_unplug():
            self.live_migrate()
            gates.wait_for(lambda: self.instance().host == 'host2' and
                           not self.instance().task_state, 'the move', 0.15)
        self.sweep()
        self.assertEqual(set(), self.hypervisors.hosts['host1'].plugs)
        self.assertIn(self.port['id'], self.hypervisors.hosts['host2'].plugs)

    def test_again_at_once_after_a_delete_during_the_first(self):
        self.during(self.manager.driver, 'live_migration', self.live_migrate)
        self.wait_for_move('completed')
        self.migrate()
        self.retry()
        self.assert_runs_on('host1')

    def test_event_is_lost_and_a_refresh_drops_the_port(self):
        self.delete_port_silently(self.port)
        self.refresh_cache()
        self.migrate()
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.retry()
        self.assert_runs_on('host2')

    def test_nic_with_traffic_is_not_removed_for_a_migration(self):
        self.neutron.lose(self.port['id'])
        self.refresh_cache()
        packets = ([0, count] for count in itertools.count())
        with mock.patch.object(
                libvirt_nics.Domain, 'interfaceStats', side_effect=packets):
            self.migrate('error')
        self.retry()
        self.assertIn(traces.LIVE_XML, self.traces(self.port))

    def test_held_nic_is_not_removed_for_a_migration(self):
        self.flags(orphaned_interface_limit=0, group='compute')
        self.neutron.lose(self.port['id'])
        self.refresh_cache()
        self.migrate('error')
        self.retry()
        self.assertIn(traces.LIVE_XML, self.traces(self.port))

    def test_event_is_lost_during_live_migration(self):
        gate = self.threads.gate(self.manager.driver, 'live_migration')
        self.live_migrate()
        gate.wait()
        self.delete_port_silently(self.port)
        gate.open()
        self.wait_for_move('completed')
        self.sweep(times=2)
        self.assert_runs_on('host2')

    def test_event_is_lost_before_a_resize(self):
        self.delete_port_silently(self.port)
        # The scheduler refuses a server that has a dead port in its cache.
        self.refresh_cache()
        self.resize()
        self.wait_for_status('VERIFY_RESIZE')
        self.act('confirmResize')
        self.wait_for_move('confirmed')
        self.retry()
        self.assertNotIn(traces.HOST_PLUG, self.traces(self.port))
        self.sweep(times=2)
        self.assert_runs_on('host2')

    def test_delete_before_an_evacuation(self):
        service, = self.api.get_services(host='host1', binary='nova-compute')
        self.api.put_service(service['id'], {'forced_down': True})
        self.delete_port_silently(self.port)
        self.refresh_cache()
        self.kill_host('host1')
        self.act('evacuate', host='host2')
        self.wait_for_move('done')
        self.start_host('host1')
        self.sweep(times=2)
        self.assert_runs_on('host2')
