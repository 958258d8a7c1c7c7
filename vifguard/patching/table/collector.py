# SPDX-License-Identifier: Apache-2.0

"""The collector, and its hooks in the compute manager and the controllers.

No hook skips or replaces what Nova does, but for the unplug of a VF that the
collector has freed already.
"""

from __future__ import annotations

import typing as ty

from vifguard.patching import edits as e
from vifguard.patching.table import common as c
from vifguard.patching.table import driver
from vifguard.patching.table import options

CONDUCTOR = 'nova/conductor/manager.py'
EVENTS_API = 'nova/api/openstack/compute/server_external_events.py'
FAKE_NEUTRON = 'nova/tests/fixtures/neutron.py'
MODULES = ('__init__', 'activity', 'collector', 'hooks', 'leftovers', 'plan',
           'proof', 'report', 'resources', 'sweep')
TESTS = ('attach_race', 'attached_ports', 'cost', 'crashes', 'late_delete',
         'monitors', 'no_harm', 'plug_waits', 'resources', 'restore',
         'server_states', 'status', 'sweep', 'upgrade', 'wrong_events')


def steps(release: int) -> tuple[e.Step, ...]:
    return (
        driver.step(release),
        c.step(release, 'teardown', (
            *(f'{c.INTERFACES}{name}.py' for name in MODULES),
            'nova/network/port_presence.py',
            *(f'{c.FUNCTIONAL}test_{name}.py' for name in TESTS),
            c.UNIT + '__init__.py',
            c.UNIT + 'test_activity.py',
            c.UNIT + 'test_resources.py',
            'nova/tests/unit/network/test_port_presence.py',
            'doc/source/admin/troubleshooting/deleted-ports.rst',
            c.NOTES + 'deleted-port-resources-2a94e7d05c1b83f6.yaml',
        ), options.sweep_options(), *_service(), *_operations(),
            *_attach_and_detach(), *_differences(release)),
        _controllers(release),
    )


def _service() -> tuple[e.Edit, ...]:
    return (
        e.Import(c.MANAGER, 'from nova.compute.interfaces import hooks'),
        e.Insert(c.MANAGER, 'ComputeManager.__init__', after=e.END, code="""
            self.interfaces = hooks.InterfaceHooks(
                self.host, self.driver, self.network_api, self.rt,
                self.instance_events, self._interface_lock)
            """),
        e.Insert(c.MANAGER, 'ComputeManager.init_host',
                 before=e.Call('self.driver.init_host'),
                 code='self.interfaces.init_host()'),
        # Not in init_host(): the collector needs the resource tracker.
        e.Insert(c.MANAGER, 'ComputeManager.pre_start_hook', after=e.END,
                 code='self.interfaces.start()'),
        e.Insert(c.MANAGER, 'ComputeManager.cleanup_host', before=e.START,
                 code='self.interfaces.stop()'),
        e.AddMember(c.MANAGER, 'ComputeManager._send_vif_deleted_event', """
            @periodic_task.periodic_task(spacing=hooks.TICK)
            def _retry_interface_teardowns(self, context):
                self.interfaces.tick()

            @periodic_task.periodic_task(
                spacing=CONF.compute.orphaned_interface_interval,
                run_immediately=True)
            def _sweep_orphaned_interfaces(self, context):
                self.interfaces.tick(sweep_is_due=True)
            """),
        # Nova's fake client needs the attribute that takes our deadline.
        e.Import(FAKE_NEUTRON, 'import types'),
        e.Insert(FAKE_NEUTRON, '_FakeNeutronClient.__init__', after=e.END,
                 code='self.httpclient = types.SimpleNamespace()'),
    )


def _operations() -> tuple[e.Edit, ...]:
    return (
        # Nearly every operation on an instance has this decorator.
        e.Wrap(c.MANAGER, 'wrap_instance_fault', e.Call('function'), """
            with self.interfaces.operation(
                    function.__name__, *args, *kwargs.values()):
            """),
        e.Wrap(c.MANAGER, 'ComputeManager.external_instance_event',
               e.Call('self._process_instance_vif_deleted_event'),
               'with self.interfaces.handling_event(instance, event.tag):'),
        e.Insert(c.MANAGER, c.EVENT_HANDLER,
                 before=e.Call('self._remove_deleted_vif'), code="""
            if self.interfaces.vf_may_be_reused(context, vifs[0]):
                return
            """),
        *(e.Insert(c.MANAGER, f'ComputeManager.{name}_instance',
                   before=e.START, code='self.interfaces.restoring(instance)')
          for name in ('resume', 'unrescue')),
    )


def _attach_and_detach() -> tuple[e.Edit, ...]:
    return (
        e.Wrap(c.MANAGER, c.ATTACH,
               e.Call('self.network_api.allocate_for_instance'), """
            with self.interfaces.binding(
                context, instance, port_id, resources, pci_device,
            ):
            """),
        e.Insert(c.MANAGER, c.ATTACH, before=e.Call('LOG.error'), code="""
            self.interfaces.bind_failed(
                context, instance, port_id, resources, pci_device)
            """),
        e.Insert(c.MANAGER, c.ATTACH, before=e.Assign('image_meta'), code="""
            self.interfaces.bound(instance, network_info[0]['id'])
            """),
        e.Insert(c.MANAGER, 'ComputeManager.attach_interface',
                 before=e.Call('self._send_vif_deleted_event'), code="""
            self.interfaces.prove(
                instance.uuid, vif['id'], hooks.Proof.RECHECK)
            """),
        e.Insert(c.MANAGER, c.DETACH,
                 after=e.Call('self.driver.detach_interface'), code="""
            self.interfaces.prove(instance.uuid, port_id, hooks.Proof.DETACH)
            """),
        e.Insert(c.MANAGER, 'ComputeManager._deallocate_port_for_instance',
                 after=e.Call('self._deallocate_port_resource_for_instance'),
                 code='self.interfaces.port_released(instance, port_id)'),
    )


def _differences(release: int) -> ty.Iterator[e.Edit]:
    if release < 32:
        yield e.Rename(
            c.INTERFACES + 'hooks.py', 'InterfaceHooks._end_plug_wait',
            'waiting.set', 'waiting.send')
    if release < 26:
        yield e.ReplaceBody(
            c.FUNCTIONAL + 'test_resources.py',
            'ResourcesBase.allow_pci_devices',
            "self.flags(passthrough_whitelist=specs, group='pci')")


def _controllers(release: int) -> e.Step:
    load = 'from nova.conductor import deleted_ports'
    return c.step(
        release, 'conductor', (
            'nova/conductor/deleted_ports.py',
            c.FUNCTIONAL + 'test_conductor.py',
            c.NOTES + 'unshelve-deleted-port-b5e26c90d17a43f8.yaml',
        ),
        e.Import(EVENTS_API, load),
        e.Insert(EVENTS_API, 'ServerExternalEventsController.create',
                 before=e.Assign('robj'), code="""
            deleted_ports.forget_on_event(instances, response_events)

            """),
        # The instance then keeps its state, as after any failed check.
        e.Rename(CONDUCTOR, 'ComputeTaskManager._live_migrate',
                 'exception.MigrationPreCheckError',
                 'exception.MigrationPreCheckError, exception.PortNotFound'),
    )
