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

"""The guard adds no query, and asks Nova only before it would refuse."""

from tests.guard import base
from tests.guard import neutron_api as api


class CostTest(base.GuardTestCase):

    def queries_in_a_ports_life(self):
        with api.recorded_queries() as queries:
            port = self.attached_port()
            api.show(port)
            api.update(port, api.MEMBER, name='renamed')
            api.update(port, api.NOVA, device_id='', device_owner='')
            self.assert_deletes(api.MEMBER, port)
            self.assert_deletes(api.NOVA, self.attached_port())
        return len(queries)

    def fewest_queries(self):
        # Neutron's own count varies a little from run to run.
        return min(self.queries_in_a_ports_life() for _ in range(3))

    def test_other_requests_cost_nothing(self):
        guarded = self.fewest_queries()
        api.unload_guard()
        self.assertGreater(guarded, 0)
        self.assertEqual(self.fewest_queries(), guarded)
        self.assertEqual(0, self.nova.call_count)
