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

from nova.compute.interfaces import brakes
from nova import test
from nova.virt import vif_records


class BrakesTest(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.flags(orphaned_interface_limit=2, group='compute')
        self.brakes = brakes.Brakes()
        self.records = {name: vif_records.Record('server', name)
                        for name in 'abc'}

    def sweep(self, periodic=True, **packets):
        """Sight these ports. Return the admitted, and why others are held."""
        admitted = self.brakes.admit([
            brakes.Sighting(self.records[name], received_packets=count)
            for name, count in packets.items()], periodic=periodic)
        return {**{record.port_id: 'admitted' for record in admitted},
                **{key[1]: hold.cause.value
                   for key, hold in self.brakes.holds.items()}}

    def test_two_sightings_of_a_silent_nic(self):
        self.assertEqual({'a': 'first-sighting'}, self.sweep(a=1))
        self.assertEqual({'a': 'traffic', 'b': 'first-sighting'},
                         self.sweep(a=2, b=None))
        self.assertEqual({'a': 'admitted', 'b': 'admitted'},
                         self.sweep(a=2, b=None))

    def test_sweep_on_request_proves_no_silence_after_traffic(self):
        self.sweep(a=1)
        self.sweep(a=2)
        self.assertEqual({'a': 'traffic'}, self.sweep(periodic=False, a=2))

    def test_too_many_stay_held_while_the_others_return(self):
        self.sweep(a=0, b=0, c=0)
        self.assertEqual({'a': 'limit'}, self.sweep(a=0))
        self.flags(orphaned_interface_limit=-1, group='compute')
        self.assertEqual({'a': 'admitted'}, self.sweep(a=0))

    def test_new_plug_starts_the_count_again(self):
        self.sweep(a=0)
        self.records['a'] = vif_records.Record('server', 'a')
        self.assertEqual({'a': 'first-sighting'}, self.sweep(a=0))
