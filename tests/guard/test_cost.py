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

import traceback

from tests.guard import base
from tests.guard import neutron_api as api


def modules_on_the_stack():
    return {
        frame.f_globals.get('__name__')
        for frame, _ in traceback.walk_stack(None)}


class CostTest(base.GuardTestCase):

    def test_other_requests_cost_nothing(self):
        # Totals would not do: Neutron's own vary as its caches expire.
        with api.recorded_queries(modules_on_the_stack) as queries:
            api.update(self.port, api.MEMBER, name='renamed')
            self.assert_disowns(api.NOVA)
            self.assert_deletes(api.MEMBER)
            self.assert_deletes(api.NOVA, self.attached_port())
        askers = set().union(*queries)
        self.assertIn('neutron.plugins.ml2.plugin', askers)
        self.assertNotIn('vifguard.guard.plugin', askers)
        self.assertEqual(0, self.nova.call_count)
