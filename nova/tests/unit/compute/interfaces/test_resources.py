# SPDX-License-Identifier: Apache-2.0

from unittest import mock

import fixtures
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute.interfaces import plan
from nova.compute.interfaces import proof
from nova.compute.interfaces import resources
from nova import objects
from nova import test


class AcceleratorTest(test.NoDBTestCase):
    """A deleted port had a Cyborg request, beside one of the flavor's.

    The client is Nova's own, as its methods differ between releases.
    """

    def setUp(self):
        super().setUp()
        self.arqs, self.held = ['port', 'flavor'], {'CUSTOM_NIC': 2}
        self.cyborg = mock.Mock()
        self.cyborg.get.return_value.json = lambda: {'arqs': [
            {'uuid': uuid, 'device_rp_uuid': 'card'} for uuid in self.arqs]}
        self.cyborg.delete.side_effect = OSError
        for name in ('get_ksa_adapter', 'get_sdk_adapter'):
            self.useFixture(fixtures.MockPatch(
                'nova.utils.' + name, return_value=self.cyborg))
        self.placement = mock.Mock()
        self.placement.get.return_value.json.return_value = {
            'allocations': {'card': {'resources': self.held}}}

    def release(self):
        releaser = resources.Resources(
            self.placement, mock.Mock(), mock.Mock())
        releaser.release_accelerator(
            proof.Dead(uuids.port, proof.Proof.EVENT),
            objects.Instance(uuid=uuids.server), 'port')

    def test_one_unit_is_released_however_often_it_is_tried(self):
        for _ in range(2):
            self.assertRaises(OSError, self.release)
        self.cyborg.delete.side_effect = lambda url, params: (
            self.arqs.remove(params['arqs']) or mock.DEFAULT)
        self.release()
        self.assertRaises(plan.OutOfReach, self.release)
        self.assertEqual(['flavor'], self.arqs)
        self.assertEqual({'CUSTOM_NIC': 1}, self.held)
        self.placement.put.assert_called_once()

    def test_provider_with_several_classes_keeps_them(self):
        self.held['FPGA'] = 1
        self.assertRaises(OSError, self.release)
        self.placement.put.assert_not_called()
