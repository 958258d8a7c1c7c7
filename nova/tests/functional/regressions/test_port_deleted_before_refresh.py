# SPDX-License-Identifier: Apache-2.0

from lxml import etree

from nova import context
from nova import objects
from nova.tests.functional.libvirt import base

# The fake libvirt names a guest's first tap as if it were this port's.
PORT_ID = '274487d1-6000-4000-8000-000000000000'


class PortDeletedBeforeRefreshTest(base.ServersTestBase):
    """The cache was refreshed between a port's delete and its event.

    The handler then found no VIF to detach, and the guest kept the NIC.
    """

    microversion = 'latest'
    ADMIN_API = True

    def setUp(self):
        super().setUp()
        # The fake libvirt sends no event when a device has gone.
        self.flags(device_detach_timeout=1, group='libvirt')
        self.stub_out('nova.privsep.linux_net.device_exists',
                      lambda name: name == 'br-int')
        self.manager = self.computes[self.start_compute()].manager
        self.neutron._ports[PORT_ID] = dict(self.neutron.port_2, id=PORT_ID)
        self.server = self._create_server(networks=[{'port': PORT_ID}])

    def _taps(self):
        connection = self.manager.driver._host.get_connection()
        domain = connection.lookupByUUIDString(self.server['id'])
        return etree.fromstring(domain.XMLDesc(0)).xpath(
            'devices/interface/target/@dev')

    def test_event_removes_the_nic(self):
        ctxt = context.get_admin_context()
        instance = objects.Instance.get_by_uuid(ctxt, self.server['id'])
        self.neutron.delete_port(PORT_ID)

        # This is what the heal task does.
        self.manager.network_api.get_instance_nw_info(
            ctxt, instance, force_refresh=True)
        self.assertEqual([], instance.get_network_info())
        self.assertEqual(['tap274487d1-60'], self._taps())

        event = objects.InstanceExternalEvent(
            instance_uuid=instance.uuid, name='network-vif-deleted',
            tag=PORT_ID, status='completed', data={})
        self.manager.compute_rpcapi.external_instance_event(
            ctxt, [instance], [event])
        self.assertEqual([], self._taps())
