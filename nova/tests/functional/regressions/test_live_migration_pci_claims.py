# SPDX-License-Identifier: Apache-2.0

from unittest import mock

import fixtures

from nova import context
from nova import objects
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import base
from nova.tests.functional.libvirt import test_pci_sriov_servers as sriov


class SharedStorageRollbackTest(sriov._PCIServersWithMigrationTestBase):
    """Regression test for the VF of a failed live migration.

    On shared storage the destination was not told to roll back, so the VF
    that it had claimed stayed claimed, and a retry could not have it.
    """

    microversion = 'latest'
    ADMIN_API = True
    PCI_ALIAS = []
    # The option was renamed in Zed.
    PCI_DEVICE_SPEC = PCI_PASSTHROUGH_WHITELIST = [
        '{"vendor_id": "%s", "product_id": "%s", "physical_network": '
        '"physnet4"}' % (fakelibvirt.PCI_VEND_ID, fakelibvirt.VF_PROD_ID)]

    def setUp(self):
        super().setUp()
        self.ctxt = context.get_admin_context()
        self.neutron = self.useFixture(base.LibvirtNeutronFixture(self))
        self.useFixture(fixtures.MockPatch(
            'nova.virt.libvirt.LibvirtDriver._check_shared_storage_test_file',
            return_value=True))
        for host in ('source', 'dest'):
            self.start_compute(host, pci_info=fakelibvirt.HostPCIDevicesInfo(
                num_pfs=1, num_vfs=1))

    def _boot(self, **extra_spec):
        port = self.neutron.create_port(
            {'port': self.neutron.network_4_port_1})['port']
        self.server = self._create_server(
            flavor_id=self._create_flavor(extra_spec=extra_spec),
            networks=[{'port': port['id']}], host='source')

    def _usage(self, host):
        node, = objects.ComputeNodeList.get_all_by_host(self.ctxt, host)
        vf, = (device for device in objects.PciDeviceList.get_by_compute_node(
            self.ctxt, node.id) if device.dev_type == 'type-VF')
        return vf.status, node.vcpus_used, node.memory_mb_used

    def _fail(self, failure):
        before = self._usage('source'), self._usage('dest')
        with failure:
            self._live_migrate(self.server, 'failed')
        self.assertEqual(before, (self._usage('source'), self._usage('dest')))

    def _copy_fails(self):
        return mock.patch.object(
            fakelibvirt.Domain, 'migrateToURI3',
            lambda domain, *args, **kwargs: domain.fail_job())

    def test_copy_fails(self):
        self._boot()
        self._fail(self._copy_fails())

    def test_preparation_fails_and_the_retry_works(self):
        self._boot()
        self._fail(mock.patch.object(
            self.computes['dest'].driver, 'pre_live_migration',
            side_effect=OSError))
        self._live_migrate(self.server)
        self.assertEqual('allocated', self._usage('dest')[0])

    def test_numa_instance(self):
        """Only Yoga and Zed skip the full rollback for this one."""
        self._boot(**{'hw:numa_nodes': '1'})
        self._fail(self._copy_fails())
