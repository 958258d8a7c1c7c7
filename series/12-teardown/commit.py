# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

MANAGER = 'nova/compute/manager.py'
OPTIONS = 'nova/conf/compute.py'
FAKE_NEUTRON = 'nova/tests/fixtures/neutron.py'
COLLECTOR = 'nova/compute/interfaces/'
TESTS = 'nova/tests/functional/interfaces/'
BIND = e.Call('self.network_api.allocate_for_instance')

SERVICE = (
    e.Members(OPTIONS, 'compute_group_opts', ('orphaned_interface_opts',)),
    e.Insert(OPTIONS, '', 'compute_group_opts.extend(orphaned_interface_opts)',
             after=e.Assign('orphaned_interface_opts')),
    e.Import(MANAGER, 'from nova.compute.interfaces import hooks'),
    e.Insert(MANAGER, 'ComputeManager.__init__', """
        self.interfaces = hooks.InterfaceHooks(
            self.host, self.driver, self.network_api, self.rt,
            self.instance_events)
        """, after=e.END),
    e.Insert(MANAGER, 'ComputeManager.init_host',
             'self.interfaces.init_host()',
             before=e.Call('self.driver.init_host')),
    # Not in init_host(): the collector needs the resource tracker.
    e.Insert(MANAGER, 'ComputeManager.pre_start_hook',
             'self.interfaces.start()', after=e.END),
    e.Insert(MANAGER, 'ComputeManager.cleanup_host', 'self.interfaces.stop()',
             before=e.START),
)

OPERATIONS = (
    # Nearly every operation on an instance has this decorator.
    e.Wrap(MANAGER, 'wrap_instance_fault', """
        with self.interfaces.operation(
                function.__name__, *args, *kwargs.values()):
        """, around=e.Call('function')),
    e.Wrap(MANAGER, 'ComputeManager.external_instance_event',
           'with self.interfaces.handling_event(instance, event.tag):',
           around=e.Call('self._process_instance_vif_deleted_event')),
    e.Insert(MANAGER, 'ComputeManager.resume_instance',
             'self.interfaces.restoring(instance)', before=e.START),
    e.Insert(MANAGER, 'ComputeManager.unrescue_instance',
             'self.interfaces.restoring(instance)', before=e.START),
)

ATTACH_AND_DETACH = (
    e.Insert(MANAGER, 'ComputeManager._attach_interface', """
        self.interfaces.bound(
            context, instance, port_id, resources, pci_device, network_info)
        """, after=BIND),
    e.Wrap(MANAGER, 'ComputeManager._attach_interface', """
        with self.interfaces.binding(
            context, instance, port_id, resources, pci_device,
        ):
        """, around=BIND),
    e.Wrap(MANAGER, 'ComputeManager.attach_interface',
           "with self.interfaces.rechecking(instance, vif['id']):",
           around=e.Call('self._recheck_attached_port')),
    e.Insert(MANAGER, 'ComputeManager._detach_interface',
             'self.interfaces.nic_detached(instance, port_id)',
             after=e.Call('self.driver.detach_interface')),
    e.Insert(MANAGER, 'ComputeManager._deallocate_port_for_instance', """
        self.interfaces.port_released(instance, port_id, port_allocation)
        """, after=e.Call('self._deallocate_port_resource_for_instance')),
)

OTHER_EDITS = (
    # Nova's fake client needs the attribute that takes our deadline.
    e.Import(FAKE_NEUTRON, 'import types'),
    e.Insert(FAKE_NEUTRON, '_FakeNeutronClient.__init__',
             'self.httpclient = types.SimpleNamespace()', after=e.END),
    series.Only(last=31, edits=(
        e.Rename(COLLECTOR + 'hooks.py', 'InterfaceHooks._end_plug_wait',
                 'waiting.send', old='waiting.set'),
    )),
)

COMMIT = series.Commit(
    edits=(*SERVICE, *OPERATIONS, *ATTACH_AND_DETACH, *OTHER_EDITS),
    files=(
        COLLECTOR + '__init__.py',
        COLLECTOR + 'activity.py',
        COLLECTOR + 'collector.py',
        COLLECTOR + 'hooks.py',
        COLLECTOR + 'isolation.py',
        COLLECTOR + 'leftovers.py',
        COLLECTOR + 'plan.py',
        COLLECTOR + 'proof.py',
        COLLECTOR + 'report.py',
        COLLECTOR + 'resources.py',
        COLLECTOR + 'schedule.py',
        COLLECTOR + 'state.py',
        COLLECTOR + 'status.py',
        COLLECTOR + 'sweep.py',
        COLLECTOR + 'visit.py',
        'nova/network/port_presence.py',
        TESTS + 'test_attach_race.py',
        TESTS + 'test_attached_ports.py',
        TESTS + 'test_cost.py',
        TESTS + 'test_crashes.py',
        TESTS + 'test_isolation.py',
        TESTS + 'test_late_delete.py',
        TESTS + 'test_monitors.py',
        TESTS + 'test_no_harm.py',
        TESTS + 'test_plug_waits.py',
        TESTS + 'test_resources.py',
        TESTS + 'test_restore.py',
        TESTS + 'test_server_states.py',
        TESTS + 'test_status.py',
        TESTS + 'test_sweep.py',
        TESTS + 'test_upgrade.py',
        TESTS + 'test_wrong_events.py',
        'nova/tests/unit/compute/interfaces/__init__.py',
        'nova/tests/unit/compute/interfaces/test_activity.py',
        'nova/tests/unit/compute/interfaces/test_clock.py',
        'nova/tests/unit/compute/interfaces/test_resources.py',
        'nova/tests/unit/compute/interfaces/test_state.py',
        'nova/tests/unit/network/test_port_presence.py',
        'doc/source/admin/troubleshooting/deleted-ports.rst',
        'releasenotes/notes/deleted-port-resources-2a94e7d05c1b83f6.yaml',
    ))
