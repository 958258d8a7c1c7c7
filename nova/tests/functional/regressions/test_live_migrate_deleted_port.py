# SPDX-License-Identifier: Apache-2.0

import fixtures
from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.functional import integrated_helpers


class LiveMigrateDeletedPortTest(integrated_helpers._IntegratedTestBase):
    """A deleted port that was still cached put a migrating server in ERROR."""

    microversion = 'latest'
    ADMIN_API = True
    # With a call, the conductor's refusal would reach the API.
    CAST_AS_CALL = False

    def test_server_stays_active(self):
        port_id = self.neutron.port_1['id']
        server = self._create_server(networks=[{'port': port_id}])
        self._start_compute('destination')
        self.neutron.delete_port(port_id)
        self.useFixture(fixtures.MockPatchObject(
            self.neutron, 'show_port',
            side_effect=neutron_client_exc.PortNotFoundClient))

        self.api.api_post(
            '/servers/%s/action' % server['id'],
            {'os-migrateLive': {'host': None, 'block_migration': 'auto'}},
            check_response_status=[202, 400, 404, 500])

        self._wait_for_migration_status(server, ['error'])
        server = self.api.get_server(server['id'])
        self.assertEqual('ACTIVE', server['status'])
        self.assertIsNone(server['OS-EXT-STS:task_state'])
