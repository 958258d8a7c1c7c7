# SPDX-License-Identifier: Apache-2.0

from unittest import mock

import ddt
import fixtures
from oslo_concurrency import lockutils
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import manager
from nova.compute import task_states
from nova.compute import vm_states
from nova import context
from nova import exception
from nova.network import model as network_model
from nova import objects
from nova import test
from nova.tests import fixtures as nova_fixtures
from nova.tests.unit import fake_instance
from nova.tests.unit import fake_network_cache_model
from nova.virt.libvirt import guest as libvirt_guest

TAP = ('tap' + uuids.port)[:network_model.NIC_NAME_LEN]


@ddt.ddt
class UncachedPortTest(test.NoDBTestCase):
    """A port's event comes after a refresh has dropped it from the cache.

    The libvirt driver is real, down to the domain's XML and to os-vif.
    """

    def setUp(self):
        super().setUp()
        self.useFixture(nova_fixtures.LibvirtFixture(stub_os_vif=False))
        self.context = context.get_admin_context()
        self.compute = manager.ComputeManager('libvirt.LibvirtDriver')
        self.driver = self.compute.driver
        self.instance = fake_instance.fake_instance_obj(
            self.context, vm_state=vm_states.ACTIVE,
            expected_attrs=['system_metadata'])
        self.instance.info_cache = objects.InstanceInfoCache(
            network_info=network_model.NetworkInfo())
        # The instance as the database has it by the time of the event.
        self.stored = self.instance.obj_clone()
        self.patch(objects.Instance, 'get_by_uuid', return_value=self.stored)
        self.patch(self.compute.network_api, 'remove_cached_vif')

        self.host_devices = {'br-int'}
        self.stub_out('nova.privsep.linux_net.device_exists',
                      lambda name: name in self.host_devices)
        self.domain = mock.Mock()
        self.get_guest = self.patch(
            self.driver._host, 'get_guest',
            return_value=libvirt_guest.Guest(self.domain))
        self.patch(self.driver, '_get_guest_config_meta')
        self.detach = self.patch(self.driver, '_detach_with_retry')
        self.unplug = self.useFixture(fixtures.MockPatch('os_vif.unplug')).mock

    def patch(self, owner, name, **kwargs):
        return self.useFixture(
            fixtures.MockPatchObject(owner, name, **kwargs)).mock

    def give_guest_a_nic(self, bridge='br-int', **fields):
        vif = fake_network_cache_model.new_vif({
            'id': uuids.port, 'type': 'ovs', 'devname': TAP,
            'delegate_create': True,
            'network': network_model.Network(id=uuids.network, bridge=bridge),
            **fields})
        nic = self.driver.vif_driver.get_config(
            self.instance, vif, self.instance.image_meta, self.instance.flavor,
            'kvm')
        self.domain.XMLDesc.return_value = (
            '<domain><devices>%s</devices></domain>' % nic.to_xml())

    def handle_event(self, tag=uuids.port):
        self.compute._process_instance_vif_deleted_event(
            self.context, self.instance, tag)

    def assert_removed(self, os_vif_class):
        guest, instance_uuid, find_in_the_domain = self.detach.call_args[0]
        self.assertEqual(TAP, find_in_the_domain().target_dev)
        unplugged = self.unplug.call_args[0][0]
        self.assertEqual(
            (os_vif_class, uuids.port, TAP, 'br-int'),
            (unplugged.obj_name(), unplugged.id, unplugged.vif_name,
             unplugged.network.bridge))

    def assert_left_alone(self):
        self.detach.assert_not_called()
        self.unplug.assert_not_called()

    @ddt.data({}, {'delegate_create': False},
              {'details': {'ovs_create_tap': True}})
    def test_ovs_nic(self, fields):
        self.give_guest_a_nic(**fields)
        self.handle_event()
        self.assert_removed('VIFOpenVSwitch')

    def test_hybrid_nic(self):
        self.give_guest_a_nic(details={'ovs_hybrid_plug': True})
        self.handle_event()
        self.assert_removed('VIFBridge')

    def test_tap_that_os_vif_put_on_another_bridge_leaves_the_guest(self):
        self.give_guest_a_nic(bridge='br-other')
        self.handle_event()
        self.assert_removed('VIFOpenVSwitch')

    def test_tap_that_libvirt_put_on_another_bridge_stays(self):
        self.give_guest_a_nic(bridge='br-other', delegate_create=False)
        self.handle_event()
        self.assert_left_alone()

    def test_vhost_user_nic_stays(self):
        self.domain.XMLDesc.return_value = (
            '<domain><devices><interface type="vhostuser">'
            '<source type="unix" path="/socket" mode="server"/>'
            '<target dev="%s"/></interface></devices></domain>' % TAP)
        self.handle_event()
        self.assert_left_alone()

    def test_tap_on_a_host_without_ovs_stays(self):
        self.host_devices.clear()
        self.give_guest_a_nic(type=network_model.VIF_TYPE_TAP)
        self.handle_event()
        self.assert_left_alone()

    @ddt.data('11111111-1111-4111-8111-111111111111', None)
    def test_event_that_does_not_name_the_nic(self, tag):
        self.give_guest_a_nic()
        self.handle_event(tag)
        self.assert_left_alone()

    def test_guest_is_read_under_the_lock_of_the_port(self):
        def get_guest(instance):
            lock = lockutils.lock(
                'interface-%s-%s' % (instance.uuid, uuids.port),
                blocking=False)
            self.assertRaises(
                lockutils.AcquireLockFailedException, lock.__enter__)
            raise exception.InstanceNotFound(instance_id='')

        self.get_guest.side_effect = get_guest
        self.handle_event()
        self.get_guest.assert_called_once()

    def test_guest_is_gone(self):
        self.get_guest.side_effect = exception.InstanceNotFound(instance_id='')
        self.handle_event()
        self.assert_left_alone()

    @ddt.data({'task_state': task_states.MIGRATING},
              {'vm_state': vm_states.SUSPENDED})
    def test_nic_stays_if_a_detach_would_be_refused_by_now(self, state):
        self.give_guest_a_nic()
        self.stored.update(state)
        warning = self.patch(manager.LOG, 'warning')
        self.handle_event()
        self.assert_left_alone()
        self.assertIn('The guest keeps the NIC', warning.call_args[0][0])
