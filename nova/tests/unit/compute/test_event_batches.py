# SPDX-License-Identifier: Apache-2.0

import fixtures
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import manager
from nova import context
from nova.network import model as network_model
from nova import objects
from nova import test
from nova.tests.unit import fake_instance

CHANGED = 'network-changed'
DELETED = 'network-vif-deleted'
PLUGGED = 'network-vif-plugged'


class EventBatchTest(test.NoDBTestCase):
    """A batch of external events in which some ports were deleted."""

    def setUp(self):
        super().setUp()
        self.context = context.get_admin_context()
        self.compute = manager.ComputeManager()
        self.instance = fake_instance.fake_instance_obj(self.context)
        self.instance.info_cache = objects.InstanceInfoCache(
            network_info=network_model.NetworkInfo([
                network_model.VIF(id=uuids.first),
                network_model.VIF(id=uuids.second)]))
        self.detach = self.patch(self.compute.driver, 'detach_interface')
        self.plugged = self.patch(self.compute, '_process_instance_event')
        self.refresh = self.patch(
            self.compute.network_api, 'get_instance_nw_info')
        stored = self.instance.info_cache.obj_clone()
        self.stub_out(
            'nova.compute.utils.refresh_info_cache_for_instance',
            lambda ctxt, instance: setattr(instance, 'info_cache', stored))
        self.save = self.patch(
            manager.neutron, 'update_instance_cache_with_nw_info')

    def patch(self, owner, name):
        return self.useFixture(fixtures.MockPatchObject(owner, name)).mock

    def handle(self, *names_and_tags):
        self.compute.external_instance_event(self.context, [self.instance], [
            objects.InstanceExternalEvent(
                instance_uuid=self.instance.uuid, name=name, tag=tag)
            for name, tag in names_and_tags])

    def detached(self):
        return [args[2]['id'] for args, _ in self.detach.call_args_list]

    def test_other_events_do_not_wait_for_a_delete(self):
        seen = []
        self.plugged.side_effect = lambda *args: seen.append(self.detached())
        self.handle((DELETED, uuids.first), (PLUGGED, uuids.second))
        self.assertEqual([[]], seen)
        self.assertEqual([uuids.first], self.detached())

    def test_failed_delete_does_not_drop_the_next(self):
        self.detach.side_effect = [test.TestingException, None]
        self.handle((DELETED, uuids.first), (DELETED, uuids.second))
        self.assertEqual([uuids.first, uuids.second], self.detached())

    def test_other_failed_event_does_not_drop_a_delete(self):
        self.plugged.side_effect = test.TestingException
        self.assertRaises(test.TestingException, self.handle,
                          (PLUGGED, uuids.second), (DELETED, uuids.first))
        self.assertEqual([uuids.first], self.detached())

    def test_delete_does_not_overwrite_a_refresh(self):
        writers = []
        self.refresh.side_effect = lambda *a, **kw: writers.append(CHANGED)
        self.save.side_effect = lambda *a, **kw: writers.append(DELETED)
        self.handle((CHANGED, uuids.second), (DELETED, uuids.first))
        self.assertEqual([DELETED, CHANGED], writers)

    def test_refresh_does_not_hide_the_vif_from_a_delete(self):
        def drop_every_vif(ctxt, instance, refresh_vif_id):
            instance.info_cache.network_info = network_model.NetworkInfo()

        self.refresh.side_effect = drop_every_vif
        self.handle((CHANGED, None), (DELETED, uuids.first))
        self.assertEqual([uuids.first], self.detached())
