# SPDX-License-Identifier: Apache-2.0

import copy

import ddt

from nova.tests.fixtures import gates
from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base

IMAGE = '155d900f-4e14-4e4c-a73d-069cbf4541e6'


class ServerStatesBase(base.InterfaceTestBase):

    def setUp(self):
        super().setUp()
        self.neighbour = self.neutron.add_port()
        # A guest with a hybrid plug cannot start once that is undone.
        self.port = self.neutron.add_port(
            **{'binding:vif_details': {'ovs_hybrid_plug': True}})

    def during(self, owner, method, start):
        """Delete the port when the operation gets to this method."""
        gate = self.threads.gate(owner, method)
        started = self.in_background(start)
        gate.wait()
        self.delete_port(self.port)
        gate.open()
        started.result()

    def assert_converges(self, running=True):
        self.sweep()
        self.assert_no_trace(self.port)
        self.assert_healthy(self.neighbour, running)


@ddt.ddt
class OneHostTest(ServerStatesBase):
    """A port is deleted in each state of its server, and between them.

    The operation has to succeed, and the port has to leave no trace.
    """

    def test_during_build(self):
        self.during(self.manager.driver, 'plug_vifs',
                    lambda: self.start_boot(self.neighbour, self.port))
        self.wait_for_status('ACTIVE')
        self.assert_converges()

    def test_before_build_binds_it(self):
        self.during(self.manager.network_api, 'allocate_for_instance',
                    lambda: self.start_boot(self.neighbour, self.port))
        self.wait_for_status('ERROR')
        self.assert_no_trace(self.port)

    @ddt.data(
        ('reboot', {'type': 'HARD'}, 'reboot', 'ACTIVE', None),
        ('reboot', {'type': 'SOFT'}, 'reboot', 'ACTIVE', None),
        ('rebuild', {'imageRef': IMAGE}, 'spawn', 'ACTIVE', None),
        ('os-stop', {}, 'power_off', 'SHUTOFF', 'os-start'),
        ('pause', {}, 'pause', 'PAUSED', 'unpause'),
        ('suspend', {}, 'suspend', 'SUSPENDED', 'resume'),
        ('rescue', {'adminPass': 'x'}, 'rescue', 'RESCUE', 'unrescue'),
    )
    @ddt.unpack
    def test_during(self, action, arguments, method, status, undo):
        if action == 'rescue':
            # It would fail for want of the bridge that Nova's handler takes.
            self.port = self.neutron.add_port()
        self.boot(self.neighbour, self.port)
        self.during(self.manager.driver, method,
                    lambda: self.act(action, **arguments))
        self.wait_for_status(status)
        self.retry()
        self.assertNotIn(traces.INFO_CACHE, self.traces(self.port))
        if undo:
            self.act(undo, 'ACTIVE')
        self.assert_converges()

    def test_nic_leaves_a_rescued_guest_that_was_slow_once(self):
        self.boot(self.neighbour, self.port)
        self.act('rescue', 'RESCUE', adminPass='x')
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        self.domain().refuses_unplug = False
        self.retry()
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.act('unrescue', 'ACTIVE')
        self.assert_converges()

    def test_last_port_and_its_network_with_a_guest_that_is_slow_once(self):
        self.boot(self.port)
        self.domain().refuses_unplug = True
        self.neutron.delete_port(self.port['id'])
        del self.neutron._networks[self.port['network_id']]
        self.send_events()
        self.domain().refuses_unplug = False
        self.retry(times=2)
        self.assert_no_trace(self.port)

    def test_while_stopped(self):
        self.boot(self.neighbour, self.port)
        self.act('os-stop', 'SHUTOFF')
        self.delete_port(self.port)
        self.assert_no_trace(self.port)

    def test_task_state_that_is_harmless(self):
        self.boot(self.neighbour, self.port)
        self.set_task_state('image_uploading')
        self.delete_port(self.port)
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.assertNotIn(traces.HOST_PLUG, self.traces(self.port))
        self.set_task_state(None)
        self.assert_converges()

    def test_live_snapshot_writes_the_nic_back(self):
        self.boot(self.neighbour, self.port)
        saved = copy.deepcopy(self.domain().persistent)
        self.set_task_state('image_snapshot')
        self.delete_port(self.port)
        self.domain().persistent = saved
        self.set_task_state(None)
        self.assert_converges()

    def set_task_state(self, task_state):
        instance = self.instance()
        instance.task_state = task_state
        instance.save()

    @ddt.data(('suspend', {}, 'SUSPENDED', 'resume'),
              ('rescue', {'adminPass': 'x'}, 'RESCUE', 'unrescue'))
    @ddt.unpack
    def test_begins_during_the_teardown(self, action, arguments, status, undo):
        self.boot(self.neighbour, self.port)
        gate = self.threads.gate(self.manager.driver, 'detach_interface')
        self.delete_port(self.port)
        gate.wait()
        self.act(action, status, **arguments)
        gate.open()
        self.threads.settle()
        self.act(undo, 'ACTIVE')
        self.assert_converges()

    def test_hard_reboot_plugs_while_the_handler_unplugs(self):
        self.boot(self.neighbour, self.port)
        vif_driver = self.manager.driver.vif_driver
        rebooting = self.threads.gate(self.manager.driver, 'reboot')
        unplugged = self.threads.gate(vif_driver, '_unplug_os_vif', after=True)
        plugging = self.threads.gate(
            vif_driver, '_plug_os_vif',
            when=lambda instance, vif: vif.id == self.port['id'])
        self.act('reboot', type='HARD')
        rebooting.wait()
        self.delete_port(self.port)
        unplugged.wait()
        rebooting.open()
        plugging.wait()
        unplugged.open()
        self.threads.settle()
        plugging.open()
        self.wait_for_status('ACTIVE')
        self.assert_converges()

    def test_hard_reboot_before_the_event(self):
        self.boot(self.neighbour, self.port)
        self.neutron.delete_port(self.port['id'])
        self.act('reboot', 'ACTIVE', type='HARD')
        self.send_events()
        self.assert_converges()

    def test_during_shelve(self):
        self.boot(self.neighbour, self.port)
        self.during(self.manager.driver, 'power_off',
                    lambda: self.act('shelve'))
        self.wait_for_status('SHELVED_OFFLOADED')
        self.retry()
        self.assert_no_trace(self.port)
        self.act('unshelve', 'ACTIVE')
        self.assert_converges()

    def test_during_server_delete(self):
        self.boot(self.neighbour, self.port)
        gate = self.threads.gate(self.manager, '_shutdown_instance')
        self.neutron.delete_port(self.port['id'])
        self.refresh_cache()
        self.api.delete_server(self.server['id'])
        gate.wait()
        self.send_events()
        gate.open()
        self.wait_until_deleted(self.server)
        self.retry()
        self.assert_no_trace(self.port)

    def test_server_delete_during_a_visit(self):
        self.boot(self.neighbour, self.port)
        self.delete_port_silently(self.port)
        self.refresh_cache()
        self.sweep()
        saw_the_guest = self.threads.gate(
            self.manager.driver, 'has_guest', after=True)
        self.act('pause', 'PAUSED')
        saw_the_guest.wait()
        self.delete_server(self.server)
        saw_the_guest.open()
        self.retry(times=2)
        self.assert_no_trace(self.port)

    def test_server_delete_unplugs_a_port_whose_event_was_lost(self):
        self.boot(self.neighbour, self.port)
        self.delete_port_silently(self.port)
        self.refresh_cache()
        self.delete_server(self.server)
        self.assert_no_trace(self.port)


class TwoHostsBase(ServerStatesBase):

    def setUp(self):
        super().setUp()
        self.start_host('host2')
        self.destination = self.computes['host2'].manager
        self.boot(self.neighbour, self.port)

    def resize(self):
        self.act('resize', flavorRef='2')

    def live_migrate(self):
        self.act('os-migrateLive', host=None, block_migration='auto')

    def wait_for_move(self, *statuses):
        gates.wait_for(
            lambda: any(migration['status'] in statuses
                        for migration in self.api.get_migrations()),
            'the migration to be %s' % (statuses,), 0.15)
        self.wait_for_status('ACTIVE')
        # The request outlasts both statuses, and keeps the collector off.
        gates.wait_for(lambda: self.threads.count_blocked() or not any(
            compute.manager.interfaces._state._operations
            for compute in self.computes.values()
            if hasattr(compute.manager, 'interfaces')), 'the request to end')

    def migrate(self, status='completed'):
        done = len(self.api.get_migrations())
        self.live_migrate()
        gates.wait_for(
            lambda: len(self.api.get_migrations()) > done and all(
                migration['status'] in ('completed', 'error')
                for migration in self.api.get_migrations()), 'the move', 0.15)
        self.wait_for_status('ACTIVE')
        newest = max(self.api.get_migrations(), key=lambda m: m['id'])
        self.assertEqual(status, newest['status'])

    def assert_runs_on(self, host):
        self.assertEqual(host, self.server['OS-EXT-SRV-ATTR:host'])
        self.assert_converges()


@ddt.ddt
class TwoHostsTest(TwoHostsBase):
    """A port is deleted while its server moves: no trace on either host."""

    def end_resize(self, action):
        self.wait_for_status('VERIFY_RESIZE')
        self.retry(times=2)
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.act(action)
        self.wait_for_move('confirmed', 'reverted')
        self.assert_runs_on('host2' if action == 'confirmResize' else 'host1')

    @ddt.data('confirmResize', 'revertResize')
    def test_as_the_resize_leaves(self, action):
        self.during(
            self.manager.driver, 'migrate_disk_and_power_off', self.resize)
        self.end_resize(action)

    @ddt.data('confirmResize', 'revertResize')
    def test_as_the_resize_arrives(self, action):
        self.during(self.destination.driver, 'finish_migration', self.resize)
        self.end_resize(action)

    def test_before_live_migration_starts(self):
        self.during(self.manager, 'live_migration', self.live_migrate)
        self.wait_for_move('completed')
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.assert_runs_on('host2')

    def test_during_live_migration(self):
        self.during(self.manager.driver, 'live_migration', self.live_migrate)
        self.wait_for_move('completed')
        self.assert_runs_on('host2')

    def test_during_evacuation(self):
        service, = self.api.get_services(host='host1', binary='nova-compute')
        self.api.put_service(service['id'], {'forced_down': True})
        self.during(self.destination.driver, 'spawn',
                    lambda: self.act('evacuate', host='host2'))
        self.wait_for_move('done')
        self.restart_host('host1')
        self.assert_runs_on('host2')
