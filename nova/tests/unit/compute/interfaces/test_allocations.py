# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

from unittest import mock

import fixtures
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute.interfaces import allocations
from nova import context
from nova import exception
from nova import objects
from nova import test


class AcceleratorTest(test.NoDBTestCase):
    """A deleted port had a Cyborg request, beside one of the flavor's."""

    def setUp(self):
        super().setUp()
        self.arqs = ['port', 'flavor']
        self.cyborg = self.useFixture(fixtures.MockPatch(
            'nova.accelerator.cyborg.get_client')).mock.return_value
        self.cyborg._call_cyborg.side_effect = lambda *args, **kwargs: (
            mock.Mock(json=lambda: {'arqs': [
                {'uuid': uuid, 'device_rp_uuid': 'card'}
                for uuid in self.arqs]}), None)
        self.held = {'CUSTOM_NIC': 2}
        self.placement = mock.Mock()
        self.placement.get_allocs_for_consumer.return_value = {
            'allocations': {'card': {'resources': self.held}}}

    def release(self):
        allocations.Allocations(self.placement).release_accelerator(
            context.get_admin_context(), objects.Instance(uuid=uuids.server),
            uuids.port, 'port')

    def test_one_unit_is_released_however_often_it_is_tried(self):
        for _ in range(2):
            self.assertRaises(
                exception.AcceleratorRequestOpFailed, self.release)
        self.cyborg.delete_arqs_by_uuid.side_effect = (
            lambda uuids: self.arqs.remove(*uuids))
        self.release()
        self.release()
        self.assertEqual(['flavor'], self.arqs)
        self.assertEqual({'CUSTOM_NIC': 1}, self.held)
        self.placement.put_allocations.assert_called_once()

    def test_provider_with_several_classes_keeps_them(self):
        self.held['FPGA'] = 1
        self.assertRaises(exception.AcceleratorRequestOpFailed, self.release)
        self.placement.put_allocations.assert_not_called()
