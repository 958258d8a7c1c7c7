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

"""The steps that put the hardening to use in the compute manager."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c
from vifguard.patching.table import options
from vifguard.patching.table import stable

PLUG_WAITS = c.INTERFACES + 'plug_waits.py'

#: Nova's unit tests of its event handler, less those of some releases only.
HANDLER_TESTS = tuple('ComputeManagerUnitTestCase.' + name for name in (
    'test_process_instance_vif_deleted_event',
    'test_process_instance_vif_deleted_event_not_implemented_error',
    'test_process_instance_vif_deleted_event_instance_not_found',
    'test_external_instance_event_with_exception',
))


def steps(release: int) -> tuple[e.Step, ...]:
    return (
        c.step(release, 'manager', (
            c.INTERFACES + 'manager.py',
        ), *_manager()),
        c.step(release, 'moves', (
            c.INTERFACES + 'moves.py',
        ), *_moves()),
        c.step(release, 'detach', (c.INTERFACES + 'detach.py',), *_detach()),
        c.step(release, 'attach', (
            c.INTERFACES + 'attach.py',
        ), *_attach(), *_recheck()),
        c.step(release, 'events', (
            c.UNIT + 'test_other_drivers.py',
            c.FUNCTIONAL + 'test_attach_race.py',
            c.FUNCTIONAL + 'test_attached_ports.py',
            c.FUNCTIONAL + 'test_moves.py',
            c.FUNCTIONAL + 'test_resources.py',
            c.FUNCTIONAL + 'test_server_states.py',
            c.FUNCTIONAL + 'test_wrong_events.py',
            c.NOTES + 'deleted-port-resources-2a94e7d05c1b83f6.yaml',
        ), *_events(), *_pinned_tests(release)),
        c.step(release, 'plug-waits', (
            PLUG_WAITS,
            c.FUNCTIONAL + 'test_plug_waits.py',
            c.NOTES + 'deleted-port-plug-wait-58e1d7b3a4f0c629.yaml',
        ), *_plug_waits(release)),
        c.step(release, 'brakes', (
            c.INTERFACES + 'brakes.py',
            c.UNIT + 'test_brakes.py',
        ), options.sweep_options()),
        c.step(release, 'sweep', (
            c.INTERFACES + 'sweep.py',
            c.FUNCTIONAL + 'test_crashes.py',
            c.FUNCTIONAL + 'test_old_zombies.py',
            c.FUNCTIONAL + 'test_sweep.py',
            'doc/source/admin/troubleshooting/deleted-ports.rst',
            c.NOTES + 'orphaned-interface-sweep-c61e0b8d47f2a935.yaml',
        ), *_sweep()),
        c.step(release, 'status', (
            c.INTERFACES + 'actions.py',
            c.INTERFACES + 'status.py',
            c.FUNCTIONAL + 'test_status.py',
            c.NOTES + 'interface-status-3b7d5e19a6c40f82.yaml',
        ), *_status()),
    )


def _manager() -> tuple[e.Edit, ...]:
    return (
        c.import_interfaces('manager as interface_manager'),
        c.import_interfaces('tasks as interface_tasks'),
        c.at_start_up("""
            self.interfaces = interface_manager.InterfaceManager(
                self.host, self.driver, self.network_api, self.rt)
            """),
        e.Insert(c.MANAGER, 'ComputeManager.init_host',
                 before=e.Call('self.driver.init_host'),
                 code='self.interfaces.init_host()'),
        # Not in init_host(): a teardown needs the resource tracker.
        e.Insert(c.MANAGER, 'ComputeManager.pre_start_hook', after=e.END,
                 code="""
            self.interfaces.worker.start(nova.context.get_admin_context())
            """),
        e.Insert(c.MANAGER, 'ComputeManager.cleanup_host', before=e.START,
                 code='self.interfaces.worker.stop()'),
        e.Insert(c.MANAGER, 'ComputeManager._shutdown_instance', after=e.END,
                 code="""

            self.interfaces.departures.guest_destroyed(context, instance)
            """),
        *(e.Wrap(c.MANAGER, f'ComputeManager.{name}', e.Call(f'do_{name}'),
                 'with self.interfaces.request(context, instance):')
          for name in ('attach_interface', 'detach_interface')),
        e.AddMember(c.MANAGER, c.DETACH, """
            @periodic_task.periodic_task(spacing=interface_tasks.TICK)
            def _retry_interface_teardowns(self, context):
                self.interfaces.worker.tick(context)
            """),
    )


def _moves() -> tuple[e.Edit, ...]:
    checks = {
        '_reboot_instance': 'before_rebuilding',
        '_power_on': 'before_rebuilding',
        '_do_rebuild_instance': 'before_rebuilding',
        '_resize_instance': 'before_rebuilding',
        '_shelve_offload_instance': 'before_rebuilding',
        'rescue_instance': 'before_rebuilding',
        'suspend_instance': 'before_saving',
        '_snapshot_instance': 'before_snapshot',
        'resume_instance': 'before_restoring',
        'unrescue_instance': 'before_restoring',
    }
    return (
        c.import_interfaces('moves'),
        c.at_start_up('self.nic_checks = moves.Moves(self.interfaces)'),
        *(e.Insert(c.MANAGER, f'ComputeManager.{method}', before=e.START,
                   code=f'self.nic_checks.{check}(context, instance)')
          for method, check in checks.items()),
        e.Insert(c.MANAGER, 'ComputeManager.check_can_live_migrate_source',
                 before=e.START,
                 code='self.nic_checks.refuse_if_unsafe(ctxt, instance)'),
        # As late as can be: a port can be deleted during the preparations.
        e.Insert(c.MANAGER, 'ComputeManager._do_live_migration',
                 before=e.Call('self.driver.live_migration'),
                 code='self.nic_checks.before_migrating(context, instance)'),
    )


def _detach() -> tuple[e.Edit, ...]:
    return (
        c.import_interfaces('detach'),
        c.at_start_up('self.detaches = detach.Detaches(self.interfaces)'),
        e.Wrap(c.MANAGER, 'ComputeManager.detach_interface',
               e.Call('self._detach_interface'),
               'with self.detaches.detaching(context, instance, port_id):'),
        e.Insert(c.MANAGER, c.DETACH,
                 after=e.Call('self.driver.detach_interface'),
                 code='self.detaches.verify(context, instance, condemned)'),
    )


def _attach() -> tuple[e.Edit, ...]:
    return (
        c.import_interfaces('attach'),
        c.at_start_up(
            'self.attaches = attach.Attaches(self.interfaces, self.rt)'),
        e.Insert(c.MANAGER, 'ComputeManager.attach_interface',
                 before=e.Call('self.interfaces.request'),
                 code='self.attaches.prepare(context, instance, port_id)'),
        e.Wrap(c.MANAGER, 'ComputeManager.attach_interface',
               e.Call('self._attach_interface'),
               'with self.attaches.attaching(context, instance, port_id):'),
        e.Insert(c.MANAGER, c.ATTACH,
                 after=e.Call('instance.pci_requests.requests.extend'),
                 code='self.attaches.claimed(instance, port_id, resources, '
                      'pci_device)'),
        e.ReplaceHeader(c.MANAGER, c.ATTACH,
                        e.Call('deleted_ports.lock_created_port'), """
            with self.attaches.hot_plugging(context, instance, port_id,
                                            network_info[0]):
            """),
        e.Insert(c.NETWORK_API, 'API.__init__', after=e.END, code="""
            # Called with the instance, the id of the requested port if there
            # is one, and the id of the port that is about to be bound.
            self.before_binding = lambda instance, requested, port_id: None
            """),
        e.Insert(c.NETWORK_API, 'API._update_ports_for_instance',
                 before=e.Call('self._update_port'),
                 code='self.before_binding(instance, request.port_id, '
                      'port_id)'),
    )


def _recheck() -> tuple[e.Edit, ...]:
    """Have the recheck mark the port, not remove its NIC.

    A failed attach wakes the teardown, which would find the lock taken by
    the recheck's own removal, and put its work off until the next tick.
    """
    test = 'RemovalTest.test_recheck_of_a_port_that_is_gone'
    return (
        e.Insert(c.MANAGER, stable.REMOVAL, before=e.START, code="""
            self.interfaces.port_deleted(
                context, instance, deleted_vif_id, network_info)
            """),
        e.Split(c.MANAGER, stable.REMOVAL,
                e.Call('self.interfaces.port_deleted'), """

            def _detach_deleted_vif(self, context, instance, deleted_vif_id,
                                    network_info):
            """),
        e.Rename(c.MANAGER, c.EVENT_HANDLER, 'self._remove_deleted_vif',
                 'self._detach_deleted_vif'),
        e.Replace(c.DELETED_PORTS, 'recheck', e.Call('_remove_later'),
                  "remove(context, instance, vif['id'], [vif])"),
        e.Replace(stable.UNIT_TESTS, test, e.Call('self.run_spawned'), ''),
        e.Replace(stable.UNIT_TESTS, test,
                  e.Call('self.assert_removed_under_the_lock'), """
            self.remove.assert_called_once_with(
                self.context, self.instance, uuids.port, [self.vif])
            """),
    )


def _events() -> tuple[e.Edit, ...]:
    """Have the event mark the port too."""
    return (
        e.Replace(c.MANAGER, c.EVENT_HANDLER,
                  e.Call('deleted_ports.handle_event'), """
            self._remove_deleted_vif(
                context, instance, deleted_vif_id, network_info)
            """),
        e.Remove(c.MANAGER, 'ComputeManager._detach_deleted_vif'),
        e.Remove(c.DELETED_PORTS, 'handle_event'),
        e.Remove(c.DELETED_PORTS, '_remove_later'),
        e.Remove(c.DELETED_PORTS, '_remove_unless_detached'),
        e.RemoveImport(c.DELETED_PORTS, 'import threading'),
        e.Remove(stable.UNIT_TESTS, 'RemovalTest'),
    )


def _pinned_tests(release: int) -> tuple[e.Edit, ...]:
    """Remove what served only the old handler; the message says why."""
    tests = list(HANDLER_TESTS)
    if release >= 34:
        tests.append(tests[0] + '_detach_failure_keeps_cache')
    old_option = e.ReplaceBody(
        c.FUNCTIONAL + 'test_resources.py', 'ResourcesBase.allow_pci_devices',
        "self.flags(passthrough_whitelist=specs, group='pci')")
    return (
        *([old_option] if release < 26 else []),
        e.RemoveImport(stable.UNIT_TESTS, 'from nova import exception'),
        e.Replace(c.MANAGER_TESTS, stable.TEST_SET_UP,
                  e.Call('self._stub_cache_reloads'), ''),
        e.Remove(c.MANAGER_TESTS,
                 'ComputeManagerUnitTestCase._stub_cache_reloads'),
        *(e.Remove(c.MANAGER_TESTS, test) for test in tests),
        e.Remove('nova/tests/functional/test_servers_resource_request.py',
                 'PortResourceRequestBasedSchedulingTest.'
                 'test_delete_bound_port_in_neutron_with_resource_request'),
    )


def _plug_waits(release: int) -> tuple[e.Edit, ...]:
    eventlet_event = e.Rename(
        PLUG_WAITS, 'PlugWaits._end_wait', 'waiting.set', 'waiting.send')
    return (
        c.import_interfaces('plug_waits'),
        c.at_start_up("""
            self.plug_waits = plug_waits.PlugWaits(
                self.interfaces, self.instance_events)
            """),
        e.Insert(c.MANAGER, c.TICK, after=e.END,
                 code='self.plug_waits.tick(context)'),
        *([eventlet_event] if release < 32 else []),
    )


def _sweep() -> tuple[e.Edit, ...]:
    return (
        c.import_interfaces('sweep'),
        c.at_start_up("""
            self.interface_sweep = sweep.Sweep(self.interfaces)
            self.nic_checks.may_remove_unreported = (
                self.interface_sweep.admit_at_once)
            """),
        e.AddMember(c.MANAGER, c.TICK, """
            @periodic_task.periodic_task(
                spacing=CONF.compute.orphaned_interface_interval,
                run_immediately=True)
            def _sweep_orphaned_interfaces(self, context):
                self.interface_sweep.start(context)
            """),
    )


def _status() -> tuple[e.Edit, ...]:
    return (
        c.import_interfaces('actions as interface_actions'),
        c.import_interfaces('status as interface_status'),
        c.at_start_up("""
            self.interface_status = interface_status.Status(
                self.interfaces, self.interface_sweep)
            self.interfaces.nics.observers.append(
                functools.partial(interface_actions.report_removal, self.host))
            """),
        e.Insert(c.MANAGER, 'ComputeManager.pre_start_hook', after=e.END,
                 code="""
            self.interface_status.start(nova.context.get_admin_context())
            """),
        e.Insert(c.MANAGER, c.TICK, after=e.END,
                 code='self.interface_status.tick(context)'),
        e.Insert(c.MANAGER, 'ComputeManager.cleanup_host',
                 after=e.Call('self.interfaces.worker.stop'),
                 code='self.interface_status.stop()'),
    )
