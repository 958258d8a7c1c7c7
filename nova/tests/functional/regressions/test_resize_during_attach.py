# SPDX-License-Identifier: Apache-2.0

from unittest import mock

import fixtures
from oslo_concurrency import lockutils

from nova.tests.functional.libvirt import base


class ResizeDuringAttachTest(base.ServersTestBase):
    """Regression test for a resize that overtakes an attach or a detach.

    The slower request saved the flavors that it had loaded before the resize.
    That erased old_flavor, and the confirm or the revert ended in ERROR.
    """

    microversion = 'latest'
    ADMIN_API = True

    def setUp(self):
        super().setUp()
        self.start_compute('source')
        self.server = self._create_server(networks='none')
        self.start_compute('dest')
        self.source = self.computes['source'].manager
        self.port = self.neutron.create_port()['port']
        self.url = '/servers/%s/os-interface' % self.server['id']

        def power_off(driver, context, instance, *args):
            driver.power_off(instance)
            return '{}'

        self.stub_out('nova.virt.libvirt.LibvirtDriver.'
                      'migrate_disk_and_power_off', power_off)

    def _stall(self, owner, name, flavor=None):
        """Let a whole move happen just before the next such call."""
        def overtake(*args, **kwargs):
            patch.stop()
            # Hosts do not share their locks, but here they share a process.
            self.useFixture(fixtures.MockPatchObject(
                lockutils, '_semaphores', lockutils.Semaphores()))
            if flavor:
                self._resize_server(self.server, flavor)
            else:
                self._migrate_server(self.server)
            return getattr(owner, name)(*args, **kwargs)

        patch = mock.patch.object(owner, name, overtake)
        patch.start()

    def _attach(self, status=200, **body):
        self.api.api_post(
            self.url,
            {'interfaceAttachment': body or {'port_id': self.port['id']}},
            check_response_status=[status])

    def _assert_ports(self, host, count):
        """The guest is on this host, and has a NIC for each port."""
        server = self.api.get_server(self.server['id'])
        self.assertEqual(
            ('ACTIVE', host),
            (server['status'], server['OS-EXT-SRV-ATTR:host']))
        ports = self.neutron.list_ports(True, device_id=server['id'])['ports']
        self.assertEqual(
            [host] * count, [port['binding:host_id'] for port in ports])
        connection = self.computes[host].driver._host.get_connection()
        xml = connection.lookupByUUIDString(server['id']).XMLDesc(0)
        for port in ports:
            self.assertIn(port['mac_address'], xml)

    def test_stalled_before_the_hot_plug(self):
        self._stall(self.source.driver, 'attach_interface')
        self._attach()
        self._confirm_resize(self.server)
        self._assert_ports('dest', 1)

    def test_new_flavor_is_kept(self):
        self._stall(self.source.driver, 'attach_interface', flavor='2')
        self._attach()
        server = self._confirm_resize(self.server)
        self.assertEqual('m1.small', server['flavor']['original_name'])

    def test_stalled_before_the_bind(self):
        self._stall(self.neutron, 'update_port')
        self._attach()
        self._confirm_resize(self.server)
        self._assert_ports('dest', 1)

    def test_attach_by_network_and_revert(self):
        self._stall(self.neutron, 'update_port')
        self._attach(net_id=self.port['network_id'])
        self._revert_resize(self.server)
        self._assert_ports('source', 1)

    def test_port_with_resources_is_given_back(self):
        self.useFixture(fixtures.MockPatchObject(
            self.source, '_allocate_port_resource_for_instance',
            return_value=({}, {'provider': {}})))
        self._stall(self.neutron, 'update_port')
        self._attach(status=500)
        self._confirm_resize(self.server)
        self._assert_ports('dest', 0)

    def test_stalled_detach(self):
        self._attach()
        self._stall(self.source.network_api, 'deallocate_port_for_instance')
        self.api.api_delete('%s/%s' % (self.url, self.port['id']))
        self._confirm_resize(self.server)
        self._assert_ports('dest', 0)
