# SPDX-License-Identifier: Apache-2.0

import ddt
import fixtures
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import manager
from nova.compute import task_states
from nova.compute import vm_states
from nova import context
from nova.network import model as network_model
from nova import objects
from nova import test
from nova.tests import fixtures as nova_fixtures
from nova.tests.unit import fake_instance
from nova.tests.unit import fake_network_cache_model


@ddt.ddt
class UncachedPortTest(test.NoDBTestCase):
    """A port's event comes after a refresh has dropped it from the cache."""

    def setUp(self):
        super().setUp()
        self.useFixture(nova_fixtures.LibvirtFixture())
        self.context = context.get_admin_context()
        self.compute = manager.ComputeManager('libvirt.LibvirtDriver')
        self.driver = self.compute.driver
        self.instance = fake_instance.fake_instance_obj(
            self.context, vm_state=vm_states.ACTIVE,
            expected_attrs=['system_metadata'])
        self.instance.info_cache = objects.InstanceInfoCache(
            network_info=network_model.NetworkInfo())
        self.detach = self.patch(self.driver, 'detach_interface')
        self.guest = self.patch(self.driver._host, 'get_guest').return_value
        self.patch(self.compute.network_api, 'remove_cached_vif')

    def patch(self, owner, name):
        return self.useFixture(fixtures.MockPatchObject(owner, name)).mock

    def nic_of(self, vif):
        return self.driver.vif_driver.get_config(
            self.instance, vif, self.instance.image_meta, self.instance.flavor,
            'kvm')

    def plug(self, port_id, bridge='br-int', **fields):
        vif = fake_network_cache_model.new_vif(dict(
            fields, id=port_id, type='ovs', devname=('tap' + port_id)[:14],
            network=network_model.Network(id=uuids.network, bridge=bridge)))
        self.guest.get_all_devices.return_value = [self.nic_of(vif)]
        return vif

    def handle_event(self):
        self.compute._process_instance_vif_deleted_event(
            self.context, self.instance, uuids.port)

    @ddt.data({'delegate_create': True}, {'delegate_create': False},
              {'details': {'ovs_hybrid_plug': True}})
    def test_each_kind_of_ovs_nic_is_detached(self, fields):
        plugged = self.plug(uuids.port, **fields)
        self.handle_event()
        self.detach.assert_called_once()
        detached = self.detach.call_args[0][2]
        self.assertEqual(self.nic_of(plugged), self.nic_of(detached))

    def test_nic_of_another_port_stays(self):
        self.plug(uuids.other)
        self.handle_event()
        self.detach.assert_not_called()

    def test_nic_on_another_bridge_stays(self):
        self.plug(uuids.port, bridge='br-other', delegate_create=False)
        self.handle_event()
        self.detach.assert_not_called()

    @ddt.data({'task_state': task_states.MIGRATING},
              {'vm_state': vm_states.SUSPENDED})
    def test_nic_stays_if_a_detach_would_be_refused(self, state):
        self.plug(uuids.port)
        self.instance.update(state)
        self.handle_event()
        self.detach.assert_not_called()
