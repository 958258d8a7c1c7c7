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

"""The change to Nova: our files, and the hooks in its own.

Both apply and export render this table, and every difference between Nova's
releases is here.
"""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import rebuild

MANAGER = 'nova/compute/manager.py'
NETWORK_API = 'nova/network/neutron.py'
DRIVER = 'nova/virt/libvirt/driver.py'
VIF_DRIVER = 'nova/virt/libvirt/vif.py'
CONF = 'nova/conf/__init__.py'

RECONCILER = 'nova/compute/interface_reconciler.py'
TEARDOWN = 'nova/compute/interface_teardown.py'
PRESENCE = 'nova/network/port_presence.py'
LIBVIRT_NICS = 'nova/virt/libvirt/nics.py'
NICS = 'nova/virt/nics.py'
RECORDS = 'nova/virt/vif_records.py'
FUNCTIONAL = 'nova/tests/functional/interfaces/'

ATTACH = 'ComputeManager._attach_interface'
EVENT_HANDLER = 'ComputeManager._process_instance_vif_deleted_event'


def steps(release: int) -> tuple[e.Step, ...]:
    """Return the commits of the series for this major version of Nova."""
    return (_client_exception(), _fixtures(release), _race(release),
            _resources(release), _sweep(), rebuild.step(release))


def _client_exception() -> e.Step:
    old = 'exception.PortNotFound'
    return e.Step('client-exception', stable=True, files=(
        'releasenotes/notes/detach-deleted-port-5d0c7a41e9b3f286.yaml',
    ), edits=(
        e.Rename(NETWORK_API, 'API.deallocate_port_for_instance', old,
                 'neutron_client_exc.PortNotFoundClient'),
        # It raised an exception that the real client never does.
        e.Rename('nova/tests/unit/network/test_neutron.py',
                 'TestAPI.'
                 'test_deallocate_port_for_instance_port_already_deleted',
                 old, 'exceptions.PortNotFoundClient'),
    ))


def _fixtures(release: int) -> e.Step:
    real_casts = e.Insert(
        FUNCTIONAL + 'base.py', 'InterfaceTestBase.setUp', before=e.START,
        code="""
            # The base class may take no notice of CAST_AS_CALL.
            self.useFixture(fixtures.MockPatch(
                'nova.tests.fixtures.CastAsCallFixture',
                lambda test: fixtures.Fixture()))
            """)
    return e.Step('fixtures', stable=True, files=(
        'nova/tests/fixtures/gates.py',
        'nova/tests/fixtures/interface_traces.py',
        'nova/tests/fixtures/libvirt_nics.py',
        'nova/tests/fixtures/neutron_ports.py',
        FUNCTIONAL + '__init__.py',
        FUNCTIONAL + 'base.py',
        FUNCTIONAL + 'test_undisturbed.py',
    ), edits=(
        # Keeps what a compute service stores out of the source tree.
        e.Insert('nova/tests/functional/libvirt/base.py',
                 'ServersTestBase.setUp', after=e.END, code="""
            self.flags(state_path=self.useFixture(fixtures.TempDir()).path)
            """),
        *([real_casts] if release < 29 else []),
    ))


def _race(release: int) -> e.Step:
    return e.Step('race', stable=True, files=(
        'nova/compute/interface_locks.py',
        'nova/compute/interface_queue.py',
        RECONCILER,
        TEARDOWN,
        PRESENCE,
        LIBVIRT_NICS,
        NICS,
        RECORDS,
        'nova/tests/unit/compute/test_interface_locks.py',
        'nova/tests/unit/compute/test_interface_queue.py',
        'nova/tests/unit/compute/test_interface_reconciler.py',
        'nova/tests/unit/virt/test_vif_records.py',
        FUNCTIONAL + 'test_attach_race.py',
        FUNCTIONAL + 'test_attached_ports.py',
        FUNCTIONAL + 'test_server_states.py',
        'releasenotes/notes/deleted-port-race-8f3b61c2a7d9e054.yaml',
    ), edits=(
        *_manager_hooks(), *_libvirt_hooks(release), *_pinned_tests(release)))


def _manager_hooks() -> tuple[e.Edit, ...]:
    return (
        e.Import(MANAGER, 'from nova.compute import interface_queue'),
        e.Import(MANAGER, 'from nova.compute import interface_reconciler'),
        e.Insert(MANAGER, 'ComputeManager.__init__', after=e.END, code="""
            self.interfaces = interface_reconciler.InterfaceReconciler(self)
            """),
        e.Insert(MANAGER, 'ComputeManager.init_host',
                 before=e.Call('self.driver.init_host'),
                 code='self.interfaces.load_records()'),
        # Not in init_host(): a teardown needs the resource tracker.
        e.Insert(MANAGER, 'ComputeManager.pre_start_hook', after=e.END,
                 code="""
            self.interfaces.queue.tick(nova.context.get_admin_context())
            """),
        e.Insert(MANAGER, 'ComputeManager.cleanup_host', before=e.START,
                 code='self.interfaces.queue.stop()'),

        e.Rename(MANAGER, 'ComputeManager.attach_interface',
                 'exception.Invalid',
                 'exception.Invalid, exception.PortNotFound'),
        e.Wrap(MANAGER, 'ComputeManager.attach_interface',
               e.Call('self._attach_interface'),
               'with self.interfaces.attaching(context, instance, port_id):'),
        e.Insert(MANAGER, ATTACH,
                 after=e.Call('self.network_api.allocate_for_instance'),
                 code="""
            self.interfaces.check_binding(context, instance, port_id,
                                          network_info)
            """),
        e.Wrap(MANAGER, ATTACH, e.Call('self.driver.attach_interface'),
               'with self.interfaces.plugging(context, instance, '
               'network_info[0]):'),
        e.Insert(MANAGER, ATTACH, after=e.Call('instance.save'), code="""
            self.interfaces.recheck(context, instance, network_info[0])
            """),
        e.Wrap(MANAGER, 'ComputeManager.detach_interface',
               e.Call('self._detach_interface'),
               'with self.interfaces.detaching(context, instance, port_id):'),
        e.Insert(MANAGER, 'ComputeManager._detach_interface',
                 after=e.Call('self.driver.detach_interface'),
                 code='self.interfaces.check_removal(instance, condemned)'),
        e.Insert(MANAGER, 'ComputeManager._do_live_migration', before=e.START,
                 code='self.interfaces.remove_dead_nics(context, instance)'),
        e.Insert(MANAGER, 'ComputeManager.suspend_instance', before=e.START,
                 code="""
            self.interfaces.remove_dead_nics(context, instance,
                                             passthrough_only=True)
            """),

        e.ReplaceBody(MANAGER, EVENT_HANDLER, """
            self.interfaces.port_deleted(context, instance, deleted_vif_id)
            """),
        e.AddMember(MANAGER, EVENT_HANDLER, """
            @periodic_task.periodic_task(spacing=interface_queue.TICK)
            def _retry_interface_teardowns(self, context):
                self.interfaces.queue.tick(context)
            """),
    )


def _libvirt_hooks(release: int) -> tuple[e.Edit, ...]:
    hooks: list[e.Edit] = [
        e.Import(VIF_DRIVER, 'from nova.virt import vif_records'),
        e.Insert(VIF_DRIVER, 'LibvirtGenericVIFDriver.__init__', after=e.END,
                 code='self.records = vif_records.VIFRecords()'),
        e.Insert(VIF_DRIVER, 'LibvirtGenericVIFDriver.plug', before=e.START,
                 code='self.records.plugging(instance.uuid, vif)'),
        e.Decorate(VIF_DRIVER, 'LibvirtGenericVIFDriver.unplug',
                   '@vif_records.forgets'),
        e.Import(DRIVER, 'from nova.virt.libvirt import nics'),
        e.Insert(DRIVER, 'LibvirtDriver.__init__',
                 after=e.Assign('self.vif_driver'), code="""
            self.nics = nics.LibvirtNICs(self, self.vif_driver.records)
            """),
        # The source of a move calls only the second of these.
        *(e.Insert(DRIVER, method, after=e.Call('self._unplug_vifs'),
                   code='self.nics.unplug_leftovers(instance, network_info)')
          for method in ('LibvirtDriver._cleanup',
                         'LibvirtDriver.unplug_vifs')),
    ]
    if release < 30:
        hooks.append(e.ReplaceBody(LIBVIRT_NICS, 'LibvirtNICs._metadata', """
            cached = instance.get_network_info()
            return self.driver._get_guest_config_meta(instance, cached)
            """))
    return tuple(hooks)


def _pinned_tests(release: int) -> tuple[e.Edit, ...]:
    """Remove the tests that pin the old handler; the message says why."""
    handler = 'test_process_instance_vif_deleted_event'
    names = [handler, handler + '_not_implemented_error',
             handler + '_instance_not_found',
             'test_external_instance_event_with_exception']
    if release >= 34:
        names.append(handler + '_detach_failure_keeps_cache')
    return (
        *(e.Remove('nova/tests/unit/compute/test_compute_mgr.py',
                   'ComputeManagerUnitTestCase.' + name) for name in names),
        e.Remove('nova/tests/functional/test_servers_resource_request.py',
                 'PortResourceRequestBasedSchedulingTest.'
                 'test_delete_bound_port_in_neutron_with_resource_request'),
    )


def _resources(release: int) -> e.Step:
    old_option = e.ReplaceBody(
        FUNCTIONAL + 'test_resources.py', 'ResourcesBase.allow_pci_devices',
        "self.flags(passthrough_whitelist=specs, group='pci')")
    return e.Step('resources', stable=True, files=(
        'nova/compute/port_resources.py',
        FUNCTIONAL + 'test_resources.py',
        'releasenotes/notes/deleted-port-resources-2a94e7d05c1b83f6.yaml',
    ), edits=(
        e.WithholdImport(TEARDOWN, 'from nova.compute import port_resources'),
        e.Withhold(TEARDOWN, 'Teardown._clear_accounts',
                   e.Call('port_resources.release')),
        e.WithholdImport(PRESENCE, 'from collections.abc import Iterable'),
        e.Withhold(PRESENCE, 'has_witness'),
        e.Withhold(NICS, 'NICs.pci_addresses'),
        e.WithholdImport(LIBVIRT_NICS,
                         'from nova.pci import utils as pci_utils'),
        e.Withhold(LIBVIRT_NICS, 'LibvirtNICs.pci_addresses'),
        *([old_option] if release < 26 else []),
    ))


def _sweep() -> e.Step:
    return e.Step('sweep', files=(
        'nova/compute/interface_sweep.py',
        'nova/conf/interface_sweep.py',
        'nova/virt/libvirt/unrecorded_nics.py',
        'nova/tests/unit/network/test_port_presence.py',
        FUNCTIONAL + 'test_crashes.py',
        FUNCTIONAL + 'test_old_zombies.py',
        FUNCTIONAL + 'test_sweep.py',
        'doc/source/admin/troubleshooting/deleted-ports.rst',
        'releasenotes/notes/orphaned-interface-sweep-c61e0b8d47f2a935.yaml',
    ), edits=(
        e.Import(CONF, 'from nova.conf import interface_sweep'),
        e.Insert(CONF, '', after=e.Call('imagecache.register_opts'),
                 code='interface_sweep.register_opts(CONF)'),
        e.Import(MANAGER, 'from nova.compute import interface_sweep'),
        e.Insert(MANAGER, 'ComputeManager.__init__', after=e.END, code="""
            self.interface_sweep = interface_sweep.InterfaceSweep(self)
            """),
        e.Insert(MANAGER, 'ComputeManager.cleanup_host', before=e.START,
                 code='self.interface_sweep.stop()'),
        e.AddMember(MANAGER, 'ComputeManager._retry_interface_teardowns', """
            @periodic_task.periodic_task(
                spacing=CONF.compute.orphaned_interface_interval,
                run_immediately=True)
            def _sweep_orphaned_interfaces(self, context):
                self.interface_sweep.start(context)
            """),

        e.Withhold(PRESENCE, '', e.Assign('BATCH_SIZE')),
        e.Withhold(PRESENCE, 'list_ports'),
        e.Withhold(RECORDS, 'VIFRecords.__init__', e.Assign('self.rows_read')),
        e.Withhold(RECORDS, 'VIFRecords.unplugged',
                   e.Call('self.rows_read.discard')),
        e.Withhold(RECORDS, 'VIFRecords.unchanged'),
        e.Withhold(RECONCILER, 'InterfaceReconciler.attaching',
                   e.Call('self._records.rows_read.discard')),
        e.WithholdImport(LIBVIRT_NICS,
                         'from nova.virt.libvirt import unrecorded_nics'),
        e.Withhold(LIBVIRT_NICS, 'LibvirtNICs.remove',
                   e.Call('unrecorded_nics.adopt')),
    ))
