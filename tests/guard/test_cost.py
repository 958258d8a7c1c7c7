# SPDX-License-Identifier: Apache-2.0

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
