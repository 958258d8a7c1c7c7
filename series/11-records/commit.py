# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

BASE_DRIVER = 'nova/virt/driver.py'
DRIVER = 'nova/virt/libvirt/driver.py'
VIF_DRIVER = 'nova/virt/libvirt/vif.py'
PLUG = 'LibvirtGenericVIFDriver.plug'
UNPLUG = 'LibvirtGenericVIFDriver.unplug'

CONTRACT = (
    'register_vif_listener', 'has_guest', 'may_have_vif',
    'request_vif_removal', 'unplug_leftover_vif', 'restore_vif_devices',
    'update_vif_metadata', 'get_guest_pci_addresses', 'guess_vif', 'get_ovsdb')

COMMIT = series.Commit(edits=(
    e.Members(BASE_DRIVER, 'block_device_info_get_mapping', ('VIFListener',)),
    e.Members(BASE_DRIVER, 'ComputeDriver.get_vif_from_guest', CONTRACT),

    e.Members(VIF_DRIVER, 'LibvirtGenericVIFDriver.__init__',
              ('listener', '_report_plugging', '_report_plugged',
               '_report_unplugged')),
    e.Insert(VIF_DRIVER, PLUG, 'self._report_plugging(instance, vif)',
             before=e.START),
    # Again, since an unplug that overlaps this plug reports in between.
    e.Insert(VIF_DRIVER, PLUG, 'self._report_plugged(instance, vif)',
             after=e.Call('self._plug_os_vif')),
    e.Insert(VIF_DRIVER, UNPLUG, 'self._report_unplugged(instance, vif)',
             after=e.Call('self._unplug_os_vif')),
    e.Insert(VIF_DRIVER, UNPLUG, 'self._report_unplugged(instance, vif)',
             after=e.END),

    e.Import(DRIVER, 'from nova.virt.libvirt import nics'),
    e.Insert(DRIVER, 'LibvirtDriver.__init__', """
        self._nics = nics.NICs(
            self._host, self.vif_driver, self._device_event_handler)
        """, after=e.Assign('self._device_event_handler')),
    e.Members(DRIVER, 'LibvirtDriver.get_vif_from_guest',
              (*CONTRACT, '_describe_guest', '_report_undefining')),
    e.Insert(DRIVER, 'LibvirtDriver._undefine_domain',
             'self._report_undefining(instance)', before=e.START),

    # Nova's tests have their source tree for a state_path.
    e.Members('nova/tests/fixtures/conf.py', 'ConfFixture.setUp',
              ('_vif_directory',)),
    e.Import('nova/tests/fixtures/conf.py', 'import fixtures'),
    e.Insert('nova/tests/fixtures/conf.py', 'ConfFixture.setUp', """

        self.useFixture(fixtures.MonkeyPatch(
            'nova.virt.vif_records.directory', self._vif_directory))
        """, after=e.END),
    # Nor may they reach the Open vSwitch of the machine that runs them.
    e.Insert('nova/tests/fixtures/conf.py', 'ConfFixture.setUp', """
        self.useFixture(fixtures.MockPatch(
            'nova.virt.switch.connect', return_value=None))
        """, after=e.END),
), files=(
    'nova/virt/switch.py',
    'nova/virt/vif_records.py',
    'nova/virt/libvirt/nics.py',
    'nova/tests/unit/virt/test_vif_records.py',
    'nova/tests/functional/interfaces/test_driver.py',
))
