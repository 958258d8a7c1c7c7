# SPDX-License-Identifier: Apache-2.0

"""The VIF records, and the driver's part in the collector."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

BASE_DRIVER = 'nova/virt/driver.py'
DRIVER = 'nova/virt/libvirt/driver.py'
VIF_DRIVER = 'nova/virt/libvirt/vif.py'


def step(release: int) -> e.Step:
    return c.step(release, 'records', (
        'nova/virt/vif_records.py',
        'nova/virt/libvirt/nics.py',
        'nova/tests/unit/virt/test_vif_records.py',
        c.FUNCTIONAL + 'test_driver.py',
    ), _contract(), *_plug_reports(), *_libvirt(release), *_records_in_tests())


def _contract() -> e.Edit:
    return e.AddMember(BASE_DRIVER, 'ComputeDriver.detach_interface', '''
        def register_vif_listener(self, listener):
            """Report what is plugged on this host.

            A driver that has this must have the next six methods too.

            :param listener: its plugging(instance_uuid, vif) is called before
                a plug, unplugged(instance_uuid, vif) after an unplug, and
                undefining(instance_uuid) before a guest is removed
            """
            raise NotImplementedError()

        def may_have_vif(self, instance, vif, others):
            """Tell whether the guest has a NIC that may be the VIF's.

            :param others: the instance's other VIFs, whose NICs do not count
            """
            raise NotImplementedError()

        def request_vif_removal(self, instance, vif, others, is_unchanged):
            """Ask the guest for the VIF's NIC, and return without waiting.

            :param is_unchanged: call it between finding the NIC and asking
                for it. If it returns False, do not ask.
            """
            raise NotImplementedError()

        def unplug_leftover_vif(self, instance, vif):
            """Unplug a VIF that no guest has. The instance has only a uuid."""
            raise NotImplementedError()

        def update_vif_metadata(self, instance, removed_port_id):
            """Take a port off the hypervisor's list of the guest's ports."""
            raise NotImplementedError()

        def get_guest_pci_addresses(self, instance):
            """Return the set of host PCI devices that the guest has."""
            raise NotImplementedError()

        def guess_vif(self, row, known):
            """Return a VIF for a port that has only a VirtualInterface left.

            :param known: the VIFs that are plugged on this host
            """
            raise NotImplementedError()
        ''')


def _plug_reports() -> tuple[e.Edit, ...]:
    unplugged = """
        if self.listener:
            self.listener.unplugged(instance.uuid, vif)
        """
    return (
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
        e.Insert(DRIVER, 'LibvirtDriver._undefine_domain', before=e.START,
                 code="""
            if self.vif_driver.listener:
                self.vif_driver.listener.undefining(instance.uuid)
            """),
    )


def _libvirt(release: int) -> tuple[e.Edit, ...]:
    described = ('self.get_instance_driver_metadata(instance, vifs)'
                 if release >= 30 else 'instance, vifs')
    return (
        e.Import(DRIVER, 'from nova.virt.libvirt import nics'),
        e.Insert(DRIVER, 'LibvirtDriver.__init__',
                 after=e.Assign('self._device_event_handler'), code="""
            self._nics = nics.NICs(
                self._host, self.vif_driver, self._device_event_handler)
            """),
        e.AddMember(DRIVER, 'LibvirtDriver.detach_interface', f"""
            def register_vif_listener(self, listener):
                self.vif_driver.listener = listener

            def may_have_vif(self, instance, vif, others):
                return self._nics.may_have(instance, vif, others)

            def request_vif_removal(self, instance, vif, others, is_unchanged):
                self._nics.request_removal(instance, vif, others, is_unchanged)

            def unplug_leftover_vif(self, instance, vif):
                self.vif_driver.unplug(instance, vif)

            def update_vif_metadata(self, instance, removed_port_id):
                vifs = [vif for vif in instance.get_network_info()
                        if vif['id'] != removed_port_id]
                self._nics.set_metadata(instance, self._get_guest_config_meta(
                    {described}))

            def get_guest_pci_addresses(self, instance):
                return self._nics.pci_addresses(instance)

            def guess_vif(self, row, known):
                return nics.guess_vif(row, known)
            """),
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
