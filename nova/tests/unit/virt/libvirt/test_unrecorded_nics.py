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

import ddt

from nova.network import model as network_model
from nova import objects
from nova import test
from nova.virt.libvirt import unrecorded_nics

ROW = objects.VirtualInterface(
    uuid='aaaaaaaa-aaaa-4aaa-8aaa-aaaaaaaaaaaa', address='fa:16:3e:00:00:01')


def _vif(port_id='other', bridge='br-int', **fields):
    return network_model.VIF(
        id=port_id, network=network_model.Network(bridge=bridge),
        **{'type': 'ovs', 'profile': {'allocation': 'provider'}, **fields})


@ddt.ddt
class GuessTest(test.NoDBTestCase):

    def test_devices_are_named_after_the_port(self):
        vif = unrecorded_nics.guess(ROW, [_vif()])
        self.assertEqual(
            (ROW.uuid, ROW.address, 'tapaaaaaaaa-aa', 'br-int', {}),
            (vif['id'], vif['address'], vif['devname'],
             vif['network']['bridge'], vif['profile']))

    @ddt.data([], [_vif(type='vhostuser')], [_vif(vnic_type='direct')],
              [_vif(bridge='tbr-1')], [_vif(), _vif('aaaaaaaa-aabb')])
    def test_no_guess(self, known):
        self.assertIsNone(unrecorded_nics.guess(ROW, known))
