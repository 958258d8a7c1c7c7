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
    """A port's network-vif-deleted event meets its attach or its detach."""

    def setUp(self):
        super().setUp()
        self.context = context.get_admin_context()
        self.compute = manager.ComputeManager()
        self.vif = fake_network_cache_model.new_vif({'id': uuids.port})
        self.other = fake_network_cache_model.new_vif({'id': uuids.other})
        # The info cache as the database has it.
        self.stored = [self.other, self.vif]

        self.detach = self.patch(self.compute.driver, 'detach_interface')
        self.cast = self.patch(
            self.compute.compute_rpcapi, 'external_instance_event')
        self.get_row = self.patch(objects.VirtualInterface, 'get_by_uuid')
        self.show_port = self.patch(
            manager.neutron, 'get_client').return_value.show_port
        self.patch(manager.compute_utils, 'EventReporter')
        self.patch(manager.compute_utils, 'add_instance_fault_from_exc')
        self.patch(manager.compute_utils, 'refresh_info_cache_for_instance',
                   side_effect=lambda ctxt, instance: setattr(
                       instance, 'info_cache', self.load().info_cache))
        self.save = self.patch(
            manager.neutron, 'update_instance_cache_with_nw_info',
            side_effect=lambda api, ctxt, instance, vifs: setattr(
                self, 'stored', list(vifs)))

    def patch(self, owner, name, **kwargs):
        return self.useFixture(
            fixtures.MockPatchObject(owner, name, **kwargs)).mock

    def load(self):
        instance = fake_instance.fake_instance_obj(
            self.context, uuid=uuids.instance)
        instance.info_cache = objects.InstanceInfoCache(
            network_info=network_model.NetworkInfo(self.stored))
        return instance

    def handle_event(self, instance=None):
        self.compute._process_instance_vif_deleted_event(
            self.context, instance or self.load(), uuids.port)

    def deliver_casts(self):
        (ctxt, instances, events), kwargs = self.cast.call_args
        self.assertEqual({'host': self.compute.host}, kwargs)
        self.cast.assert_called_once()
        self.cast.reset_mock()
        # As RPC would hand them over.
        self.compute.external_instance_event(ctxt, [
            objects.Instance.obj_from_primitive(each.obj_to_primitive(), ctxt)
            for each in instances], events)

    def attach(self):
        self.patch(self.compute, '_attach_interface', return_value=self.vif)
        return self.compute.attach_interface(
            self.context, self.load(), None, uuids.port, None, None)

    def is_locked(self, name):
        try:
            with lockutils.lock(name, blocking=False):
                return False
        except lockutils.AcquireLockFailedException:
            return True

    def assert_removed(self):
        self.detach.assert_called_once_with(self.context, mock.ANY, self.vif)
        self.assertEqual([self.other], self.stored)
        self.cast.assert_not_called()

    def test_removal_holds_the_lock(self):
        self.detach.side_effect = lambda *args: self.assertTrue(
            self.is_locked('interface-%s-%s' % (uuids.instance, uuids.port)))
        self.handle_event()
        self.assert_removed()

    def test_event_is_sent_again_by_a_holder_that_fails(self):
        def fail(*args):
            for instance in (self.load(), self.load()):
                self.handle_event(instance)
            self.detach.assert_not_called()
            self.cast.assert_not_called()
            raise test.TestingException()

        self.patch(self.compute, '_detach_interface', side_effect=fail)
        self.assertRaises(test.TestingException, self.compute.detach_interface,
                          self.context, self.load(), uuids.port)
        self.deliver_casts()
        self.assert_removed()
        self.assertEqual({}, self.compute._deferred_vifs)

    def test_cache_after_the_guest_has_refused_every_detach(self):
        def detach_meets_event(*args):
            self.handle_event()
            raise test.TestingException()

        self.patch(
            self.compute, '_detach_interface', side_effect=detach_meets_event)
        self.assertRaises(test.TestingException, self.compute.detach_interface,
                          self.context, self.load(), uuids.port)
        self.detach.side_effect = exception.NovaException
        self.deliver_casts()
        self.detach.assert_called_once()
        # A user can repeat the detach only while the VIF is cached.
        self.assertIn(self.vif, self.stored)

    def test_event_is_not_lost_if_the_holder_lets_go_as_it_is_refused(self):
        holder = self.compute._interface_lock(
            self.context, self.load(), uuids.port)
        holder.__enter__()

        def let_go_and_refuse(*args, **kwargs):
            holder.__exit__(None, None, None)
            raise lockutils.AcquireLockFailedException('interface')

        with mock.patch.object(lockutils, 'lock', let_go_and_refuse):
            self.handle_event()
        self.deliver_casts()
        self.assert_removed()

    def test_only_the_copy_that_is_cast_is_marked_late(self):
        self.handle_late_event()
        self.assertIsNone(self.vif.get_meta('late'))

    def test_removal_keeps_a_port_that_was_attached_meanwhile(self):
        self.stored = [self.vif]
        stale = self.load()
        self.stored = [self.vif, self.other]
        self.handle_event(stale)
        self.assert_removed()

    def handle_late_event(self):
        self.compute._send_vif_deleted_event(
            self.context, self.load(), self.vif)
        self.deliver_casts()

    def test_vf_is_removed_without_a_lookup_if_its_event_is_not_late(self):
        self.vif['profile'] = {'pci_slot': '0000:81:00.1'}
        self.handle_event()
        self.assert_removed()
        self.get_row.assert_not_called()

    def test_late_event_removes_a_vf_only_while_it_has_a_row(self):
        self.vif['profile'] = {'pci_slot': '0000:81:00.1'}
        self.get_row.side_effect = [None, test.TestingException, mock.Mock()]
        self.handle_late_event()
        self.assertRaises(test.TestingException, self.handle_late_event)
        self.detach.assert_not_called()
        self.handle_late_event()
        self.assert_removed()

    def test_attach_fails_if_its_port_is_gone(self):
        self.show_port.side_effect = neutron_client_exc.PortNotFoundClient
        error = self.assertRaises(
            manager.messaging.ExpectedException, self.attach)
        self.assertIsInstance(error.exc_info[1], exception.PortNotFound)
        # The caller has not waited for the guest. The VIF stays cached, for
        # a detach or a delete to unplug if the removal fails.
        self.detach.assert_not_called()
        self.assertIn(self.vif, self.stored)
        self.deliver_casts()
        self.assert_removed()

    def test_only_a_late_event_takes_the_lock_of_the_cache(self):
        locked = []
        self.save.side_effect = lambda *args: locked.append(
            self.is_locked('refresh_cache-%s' % uuids.instance))
        self.handle_event()
        self.handle_late_event()
        self.assertEqual([False, True], locked)

    @ddt.data(None, neutron_client_exc.NotFound, ks_exc.ConnectTimeout,
              neutron_client_exc.ServiceUnavailable)
    def test_attach_stands_on_any_other_answer(self, error):
        self.show_port.side_effect = error
        self.assertEqual(self.vif, self.attach())
        self.show_port.assert_called_once_with(uuids.port)
        self.cast.assert_not_called()
        self.save.assert_not_called()
