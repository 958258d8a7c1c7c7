# SPDX-License-Identifier: Apache-2.0

from unittest import mock

from keystoneauth1 import exceptions as ks_exc
from neutronclient.common import exceptions as neutron_client_exc

from nova import exception
from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import test_attached_ports
from nova.tests.functional.interfaces import test_server_states


class SweepTest(test_attached_ports.TwoPortsBase):
    """A port is deleted and no event comes.

    Neutron's queue of events is in memory, and it sends none at all for a
    port whose device_id was cleared first.
    """

    def setUp(self):
        super().setUp()
        self.younger = self.attach()
        self.sweep()

    def assert_heals(self):
        self.sweep()
        self.assert_only_the_port_is_gone()

    def test_younger_port_is_the_proof(self):
        self.delete_port_silently(self.port)
        self.assert_heals()

    def test_youngest_port_waits_for_one_approval(self):
        self.delete_port_silently(self.younger)
        self.sweep(times=3)
        self.assert_healthy(self.younger)
        self.assertEqual(1, len(self.logged('WARNING', self.younger['id'])))
        self.approve(self.younger)
        self.assert_no_trace(self.younger)

    def test_delete_while_the_service_is_down(self):
        self.delete_port_silently(self.port)
        self.refresh_cache()
        self.restart_host()
        self.assert_heals()

    def test_disowned_port_is_left_alone_until_it_is_deleted(self):
        self.neutron.disown(self.port['id'])
        self.sweep(times=3)
        self.assert_healthy(self.port)

        self.refresh_cache()
        self.neutron.delete_port(self.port['id'])
        self.assertEqual([], self.neutron.events)
        self.assert_heals()

    def test_hard_reboot_after_a_lost_event(self):
        self.delete_port_silently(self.port)
        self.act('reboot', 'ACTIVE', type='HARD')
        self.assert_heals()

    def test_replug_during_the_listing_does_not_lose_the_proof(self):
        self.delete_port_silently(self.port)
        listed = self.threads.gate(self.neutron, 'list_ports', after=True)
        self.start_sweep()
        listed.wait()
        self.manager.driver.plug_vifs(
            self.instance(), self.instance().get_network_info())
        listed.open()
        self.threads.settle()
        self.assert_heals()

    def test_two_ports_at_once(self):
        self.delete_port_silently(self.port)
        self.delete_port_silently(self.neighbour)
        self.sweep(times=2)
        self.assert_no_trace(self.port)
        self.assert_no_trace(self.neighbour)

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
        self.sweep()
        self.assertEqual({}, self.causes())

    def test_slow_neutron_holds_up_no_periodic_task(self):
        self.delete_port_silently(self.port)
        slow = self.threads.gate(self.neutron, 'list_ports')
        self.sweep(times=3)
        slow.open()
        self.threads.settle()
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
        self.assertEqual(3, len(self.domain().live.nics))
        self.assertEqual(1, len(foreign.persistent.nics))


class SweepAfterMoveTest(test_server_states.TwoHostsBase):

    def assert_one_approval_clears_it(self):
        self.sweep()
        self.assertEqual({self.port['id']: 'unproven'}, self.causes('host2'))
        self.approve(self.port, host='host2')
        self.assert_runs_on('host2')

    def test_source_keeps_no_record_of_a_server_that_has_left(self):
        self.migrate()
        self.assertEqual(['host2'], [
            path.parent.parent.name for path in self.record_files(self.port)])

    def test_plug_of_a_living_port_stays_on_a_host_with_no_guest(self):
        """A failed migration leaves it, with a shared instances folder."""
        def fail(context, instance, dest, post, recover, block, data):
            data.is_shared_instance_path = True
            recover(context, instance, dest, data)

        with mock.patch.object(self.manager.driver, 'live_migration', fail):
            self.live_migrate()
            self.wait_for_move('failed', 'error')
        self.delete_port(self.port)
        self.sweep()
        self.assertEqual(
            {self.neighbour['id']}, self.hypervisors.hosts['host2'].plugs)
        self.assertEqual({}, self.causes('host2'))
        self.assert_runs_on('host1')

    def test_unplug_of_a_deleted_port_fails_in_a_server_delete(self):
        self.rules.expects_errors = True
        self.delete_port_silently(self.port)
        with mock.patch.object(
            self.manager.driver.vif_driver, '_unplug_os_vif',
            side_effect=exception.InternalError('ovsdb is down'),
        ):
            self.delete_server(self.server)
        self.sweep()
        self.assert_no_trace(self.port)

    def test_old_host_forwards_the_event_after_a_lagging_answer(self):
        gate = self.threads.gate(self.manager.driver, 'live_migration')
        self.live_migrate()
        gate.wait()
        self.delete_port(self.port)
        with mock.patch('nova.network.neutron.port_exists'):
            gate.open()
            self.wait_for_move('completed')
            self.threads.settle()
        self.retry(times=3)
        self.assert_no_trace(self.port)

    def test_again_after_a_delete_during_the_first(self):
        self.during(self.manager.driver, 'live_migration', self.live_migrate)
        self.wait_for_move('completed')
        self.retry(times=2)
        self.migrate()
        self.retry()
        self.assert_runs_on('host1')

    def test_event_is_lost_during_live_migration(self):
        gate = self.threads.gate(self.manager.driver, 'live_migration')
        self.live_migrate()
        gate.wait()
        self.delete_port_silently(self.port)
        gate.open()
        self.wait_for_move('completed')
        self.assert_one_approval_clears_it()

    def test_event_is_lost_before_a_resize(self):
        self.delete_port_silently(self.port)
        # The scheduler refuses a server that has a dead port in its cache.
        self.refresh_cache()
        self.resize()
        self.wait_for_status('VERIFY_RESIZE')
        self.act('confirmResize')
        self.wait_for_move('confirmed')
        self.retry()
        self.sweep()
        self.assertEqual(
            {traces.ROW},
            self.traces(self.port) - {traces.DEVICE_METADATA})
        self.assertEqual({}, self.causes('host2'))
