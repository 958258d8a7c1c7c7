# SPDX-License-Identifier: Apache-2.0

from unittest import mock

import ddt
import fixtures
from keystoneauth1 import exceptions as ks_exc
from neutronclient.common import exceptions as neutron_client_exc
from oslo_concurrency import lockutils
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import manager
from nova import context
from nova import exception
from nova.network import model as network_model
from nova import objects
from nova import test
from nova.tests.unit import fake_instance
from nova.tests.unit import fake_network_cache_model


@ddt.ddt
class DeletedPortTest(test.NoDBTestCase):
    """The removal of a deleted port's NIC, by its event or by its attach."""

    def setUp(self):
        super().setUp()
        self.context = context.get_admin_context()
        self.compute = manager.ComputeManager()
        self.vif = fake_network_cache_model.new_vif({'id': uuids.port})
        self.other = fake_network_cache_model.new_vif({'id': uuids.other})
        # The info cache as the database has it.
        self.stored = [self.other, self.vif]

        self.detach = self.patch(self.compute.driver, 'detach_interface')
        self.get_row = self.patch(objects.VirtualInterface, 'get_by_uuid')
        self.show_port = self.patch(
            manager.neutron, 'get_client').return_value.show_port
        self.patch(manager.compute_utils, 'EventReporter')
        self.patch(manager.compute_utils, 'add_instance_fault_from_exc')
        self.refresh = self.patch(
            manager.compute_utils, 'refresh_info_cache_for_instance',
            side_effect=self.refresh_cache)
        self.save = self.patch(
            manager.neutron, 'update_instance_cache_with_nw_info',
            side_effect=self.save_cache)

    def patch(self, owner, name, **kwargs):
        return self.useFixture(
            fixtures.MockPatchObject(owner, name, **kwargs)).mock

    def refresh_cache(self, ctxt, instance):
        instance.info_cache = objects.InstanceInfoCache(
            network_info=network_model.NetworkInfo(self.stored))

    def save_cache(self, api, ctxt, instance, nw_info):
        self.stored = list(nw_info)

    def load(self):
        instance = fake_instance.fake_instance_obj(
            self.context, uuid=uuids.instance)
        self.refresh_cache(self.context, instance)
        return instance

    def handle_event(self, instance=None):
        self.compute._process_instance_vif_deleted_event(
            self.context, instance or self.load(), uuids.port)

    def attach(self):
        self.patch(self.compute, '_attach_interface', return_value=self.vif)
        return self.compute.attach_interface(
            self.context, self.load(), None, uuids.port, None, None)

    def assert_attach_finds_no_port(self):
        self.show_port.side_effect = neutron_client_exc.PortNotFoundClient
        error = self.assertRaises(
            manager.messaging.ExpectedException, self.attach)
        self.assertIsInstance(error.exc_info[1], exception.PortNotFound)

    def assert_locked(self, name):
        self.assertRaises(
            lockutils.AcquireLockFailedException,
            lockutils.lock(name, blocking=False).__enter__)

    def assert_removed(self):
        self.detach.assert_called_once_with(self.context, mock.ANY, self.vif)
        self.assertEqual([self.other], self.stored)

    def test_detach_holds_the_lock_of_the_port(self):
        self.detach.side_effect = lambda *args: self.assert_locked(
            'interface-%s-%s' % (uuids.instance, uuids.port))
        self.handle_event()
        self.assert_removed()

    def test_save_holds_the_lock_of_the_cache(self):
        self.save.side_effect = lambda *args, **kwargs: self.assert_locked(
            'refresh_cache-%s' % uuids.instance)
        self.handle_event()
        self.save.assert_called_once()

    def test_port_that_was_attached_since_the_event_stays_cached(self):
        self.stored = [self.vif]
        stale = self.load()
        self.stored = [self.vif, self.other]
        self.handle_event(stale)
        self.assert_removed()

    def test_cache_is_not_saved_if_a_detach_has_dropped_the_vif(self):
        stale = self.load()
        self.stored = [self.other]
        self.handle_event(stale)
        self.save.assert_not_called()

    def test_cache_is_not_saved_if_the_instance_has_been_deleted(self):
        stale = self.load()
        # A refresh that finds no cache in the database changes nothing.
        self.refresh.side_effect = None
        self.handle_event(stale)
        self.save.assert_not_called()

    def test_vif_stays_cached_if_the_guest_keeps_the_nic(self):
        self.detach.side_effect = exception.NovaException
        self.handle_event()
        self.assertIn(self.vif, self.stored)

    def test_vf_is_removed(self):
        self.vif['vnic_type'] = network_model.VNIC_TYPE_DIRECT
        self.handle_event()
        self.assert_removed()

    def test_vf_that_a_detach_has_freed_is_left_alone(self):
        self.vif['vnic_type'] = network_model.VNIC_TYPE_DIRECT
        self.get_row.return_value = None
        self.handle_event()
        self.detach.assert_not_called()

    def test_attach_removes_the_nic_if_its_port_is_gone(self):
        self.assert_attach_finds_no_port()
        self.assert_removed()

    def test_attach_reports_the_allocation_that_it_leaks(self):
        self.vif['profile'] = {'allocation': uuids.provider}
        error = self.patch(manager.LOG, 'error')
        self.assert_attach_finds_no_port()
        self.assertIn(uuids.provider, error.call_args[0])

    def test_attach_fails_although_the_guest_keeps_the_nic(self):
        self.detach.side_effect = exception.NovaException
        self.assert_attach_finds_no_port()
        self.assertIn(self.vif, self.stored)

    @ddt.data(None, neutron_client_exc.NotFound, ks_exc.ConnectTimeout,
              neutron_client_exc.ServiceUnavailable)
    def test_attach_stands_on_any_other_answer(self, error):
        self.show_port.side_effect = error
        self.assertEqual(self.vif, self.attach())
        self.show_port.assert_called_once_with(uuids.port)
        self.detach.assert_not_called()
