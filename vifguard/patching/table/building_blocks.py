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

"""The hardening's modules, from the bottom up. wiring.py puts them to use."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

BASE_DRIVER = 'nova/virt/driver.py'
DRIVER = 'nova/virt/libvirt/driver.py'
VIF_DRIVER = 'nova/virt/libvirt/vif.py'
POOLS = 'nova/thread_pool_factory.py'
WORKER = c.INTERFACES + 'worker.py'


def fixtures(release: int) -> e.Step:
    real_casts = e.Insert(
        c.FUNCTIONAL + 'base.py', 'InterfaceTestBase.setUp', before=e.START,
        code="""
            # The base class may take no notice of CAST_AS_CALL.
            self.useFixture(fixtures.MockPatch(
                'nova.tests.fixtures.CastAsCallFixture',
                lambda test: fixtures.Fixture()))
            """)
    return e.Step('fixtures', files=(
        'nova/tests/fixtures/gates.py',
        'nova/tests/fixtures/interface_traces.py',
        'nova/tests/fixtures/libvirt_nics.py',
        'nova/tests/fixtures/neutron_ports.py',
        c.FUNCTIONAL + '__init__.py',
        c.FUNCTIONAL + 'base.py',
        c.FUNCTIONAL + 'test_attach_cases.py',
        c.FUNCTIONAL + 'test_undisturbed.py',
    ), edits=(real_casts,) if release < 29 else ())


def steps(release: int) -> tuple[e.Step, ...]:
    return (
        c.step(release, 'records', (
            'nova/virt/vif_records.py',
            'nova/tests/unit/virt/test_vif_records.py',
        ), *c.typed(release, c.DELETED_PORTS), *_records_in_tests()),
        c.step(release, 'driver-interface', (
            'nova/virt/libvirt/unrecorded_nics.py',
            'nova/tests/unit/virt/libvirt/test_unrecorded_nics.py',
        ), _driver_interface(), *_plug_reports()),
        c.step(release, 'verified-detach', (
            'nova/virt/libvirt/nics.py',
            c.FUNCTIONAL + 'test_driver.py',
        ), *_libvirt_nics(release)),
        c.step(release, 'evidence', (
            'nova/network/port_presence.py',
            c.INTERFACES + '__init__.py',
            c.INTERFACES + 'evidence.py',
            c.INTERFACES + 'tasks.py',
            'nova/tests/unit/network/test_port_presence.py',
        )),
        c.step(release, 'worker', (
            c.INTERFACES + 'locks.py', WORKER,
            c.UNIT + '__init__.py',
            c.UNIT + 'test_locks.py',
            c.UNIT + 'test_worker.py',
        ), *(_pool() if release >= 34 else _own_pool())),
        c.step(release, 'guests', (c.INTERFACES + 'guest.py',)),
        c.step(release, 'departures', (
            c.INTERFACES + 'departures.py',
            c.INTERFACES + 'servers.py',
        )),
        c.step(release, 'allocations', (
            c.INTERFACES + 'allocations.py',
            c.UNIT + 'test_allocations.py',
        )),
        c.step(release, 'resources', (c.INTERFACES + 'resources.py',)),
        c.step(release, 'teardown', (c.INTERFACES + 'teardown.py',)),
    )


def _records_in_tests() -> tuple[e.Edit, ...]:
    conf = 'nova/tests/fixtures/conf.py'
    return (
        e.Import(conf, 'import pathlib'),
        e.Import(conf, 'import tempfile'),
        e.Import(conf, 'import fixtures'),
        e.Insert(conf, 'ConfFixture.setUp', after=e.END, code="""

            # Keep the VIF records out of the source tree, which is state_path.
            def vif_directory(host):
                state = self.conf.state_path
                if state == self.conf.pybasedir:
                    state = tempfile.gettempdir()
                return pathlib.Path(state, 'vifs', host)

            self.useFixture(fixtures.MonkeyPatch(
                'nova.virt.vif_records.directory', vif_directory))
            """),
    )


def _driver_interface() -> e.Edit:
    return e.AddMember(BASE_DRIVER, 'ComputeDriver.detach_interface', '''
        def register_vif_listener(self, listener):
            """Report each VIF that is plugged or unplugged on this host.

            :param listener: its plugging(instance_uuid, vif) is called before
                a plug, and unplugged(instance_uuid, vif) after an unplug
            """
            raise NotImplementedError()

        def has_vif(self, instance, vif, others=None):
            """Tell whether the guest has the VIF's NIC, in any definition.

            :param others: the instance's other VIFs. If given, a NIC also
                counts if it has the VIF's MAC and is none of theirs.
            :returns: None if the driver cannot tell
            """
            return None

        def remove_vif(self, context, instance, vif, others, unplug=True):
            """Remove the NIC and the plug of a port that is no longer in use.

            :param others: the instance's other VIFs, whose NICs must stay
            :param unplug: False to leave the plug, if the driver can
            :returns: whether a NIC was taken from the guest
            :raises: DeviceDetachFailed if the guest still has the NIC
            :raises: InstanceNotRunning if the guest cannot be changed for now
            """
            try:
                self.detach_interface(context, instance, vif)
            except (NotImplementedError, exception.NotFound):
                return False
            return True

        def unplug_leftover_vif(self, instance, vif):
            """Unplug a VIF whose guest has left this host, or raise.

            :param instance: has only a uuid, as it may be deleted
            """

        def update_vif_metadata(self, instance):
            """Make the hypervisor's list of ports match the info cache."""

        def get_guest_pci_addresses(self, instance):
            """Return the set of host PCI devices that the guest has."""
            return set()

        def get_vif_received_packets(self, instance, vif):
            """Return the receive counter of the VIF's NIC, or None."""
            return None

        def guess_vif(self, row, known):
            """Return a VIF for a port that has only a row left, or None.

            :param row: its nova.objects.VirtualInterface
            :param known: the VIFs that are plugged on this host
            """
            return None
        ''')


def _plug_reports() -> tuple[e.Edit, ...]:
    unplugged = """
        if self.listener:
            self.listener.unplugged(instance.uuid, vif)
        """
    return (
        e.Import(BASE_DRIVER, 'from nova import exception'),
        e.Insert(VIF_DRIVER, 'LibvirtGenericVIFDriver.__init__', after=e.END,
                 code='self.listener = None'),
        e.Insert(VIF_DRIVER, 'LibvirtGenericVIFDriver.plug', before=e.START,
                 code="""
            if self.listener:
                self.listener.plugging(instance.uuid, vif)
            """),
        e.Insert(VIF_DRIVER, 'LibvirtGenericVIFDriver.unplug', code=unplugged,
                 after=e.Call('self._unplug_os_vif')),
        e.Insert(VIF_DRIVER, 'LibvirtGenericVIFDriver.unplug', code=unplugged,
                 after=e.END),
        e.Import(DRIVER, 'from nova.virt.libvirt import unrecorded_nics'),
        e.AddMember(DRIVER, 'LibvirtDriver.detach_interface', """
            def register_vif_listener(self, listener):
                self.vif_driver.listener = listener

            def unplug_leftover_vif(self, instance, vif):
                self.vif_driver.unplug(instance, vif)

            def guess_vif(self, row, known):
                return unrecorded_nics.guess(row, known)
            """),
    )


def _libvirt_nics(release: int) -> tuple[e.Edit, ...]:
    described = ('self.get_instance_driver_metadata(instance, vifs)'
                 if release >= 30 else 'instance, vifs')
    return (
        e.Import(DRIVER, 'from nova.virt.libvirt import nics'),
        e.Insert(DRIVER, 'LibvirtDriver.__init__',
                 after=e.Assign('self.vif_driver'),
                 code='self._nics = nics.NICs(self._host, self.vif_driver)'),
        e.AddMember(DRIVER, 'LibvirtDriver.register_vif_listener', f"""
            def has_vif(self, instance, vif, others=None):
                return self._nics.has(instance, vif, others)

            def remove_vif(self, context, instance, vif, others, unplug=True):
                detach = self.detach_interface if unplug else self._detach_nic
                return self._nics.remove(
                    context, instance, vif, others, detach, unplug)

            def _detach_nic(self, context, instance, vif):
                guest = self._host.get_guest(instance)
                find = functools.partial(guest.get_interface_by_cfg,
                                         self._nics.config(instance, vif))
                self._detach_with_retry(
                    guest, instance.uuid, find, device_name=vif['address'])

            def update_vif_metadata(self, instance):
                vifs = instance.get_network_info()
                self._nics.set_metadata(
                    instance, lambda: self._get_guest_config_meta(
                        {described}))

            def get_guest_pci_addresses(self, instance):
                return self._nics.pci_addresses(instance)

            def get_vif_received_packets(self, instance, vif):
                return self._nics.received_packets(instance, vif)
            """),
    )


def _pool() -> tuple[e.Edit, ...]:
    return (
        e.Insert(POOLS, 'ExecutorType', after=e.END,
                 code='INTERFACES = "interfaces"'),
        e.AddItems(POOLS, 'ExecutorsPoolSize', e.Assign('_EXECUTOR_POOL_SIZE'),
                   """
            # As many as there are RPC workers by default.
            ExecutorType.INTERFACES: lambda: 64,
            """),
    )


def _own_pool() -> tuple[e.Edit, ...]:
    return (
        e.RemoveImport(WORKER, 'from nova import thread_pool_factory'),
        e.Import(WORKER, 'import futurist'),
        e.Insert(WORKER, 'Worker.__init__', after=e.END,
                 code='self._pool = futurist.ThreadPoolExecutor(POOL_SIZE)'),
        e.ReplaceBody(WORKER, 'Worker._executor', 'return self._pool'),
        e.Insert(WORKER, 'Worker.stop', after=e.END,
                 code='self._pool.shutdown(wait=False)'),
    )
