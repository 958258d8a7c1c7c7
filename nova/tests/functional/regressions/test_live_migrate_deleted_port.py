# SPDX-License-Identifier: Apache-2.0

import fixtures
from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.functional import integrated_helpers


class LiveMigrateDeletedPortTest(integrated_helpers._IntegratedTestBase):
    """A deleted port that was still cached put a migrating server in ERROR."""

    microversion = 'latest'
    ADMIN_API = True

    def setUp(self):
        super().setUp()
        port_id = self.neutron.port_1['id']
        self.server = self._create_server(networks=[{'port': port_id}])
        self._start_compute('destination')
        self.neutron.delete_port(port_id)
        # The fixture would raise nova's PortNotFound.
        self.useFixture(fixtures.MockPatchObject(
            self.neutron, 'show_port',
            side_effect=neutron_client_exc.PortNotFoundClient))

    def test_migration_is_refused_and_the_server_stays_active(self):
        allocations = self._get_allocations_by_server_uuid(self.server['id'])
        # From 2.34 on, the API answers 202 without waiting for the checks.
        self.api.microversion = '2.33'
        answer = self.api.api_post(
            '/servers/%s/action' % self.server['id'],
            {'os-migrateLive': {'host': None, 'block_migration': 'auto'}},
            check_response_status=[400])

        self.assertIn(self.neutron.port_1['id'], str(answer.body))
        server = self.api.get_server(self.server['id'])
        self.assertEqual('ACTIVE', server['status'])
        self.assertIsNone(server['OS-EXT-STS:task_state'])
        self.assertEqual(
            {rp: held['resources'] for rp, held in allocations.items()},
            {rp: held['resources'] for rp, held in
             self._get_allocations_by_server_uuid(server['id']).items()})
