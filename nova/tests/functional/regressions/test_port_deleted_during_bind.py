# SPDX-License-Identifier: Apache-2.0

import fixtures
from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.functional import integrated_helpers


class PortDeletedDuringBindTest(integrated_helpers._IntegratedTestBase):
    """An attach that failed because its port was deleted answered 500."""

    microversion = 'latest'
    ADMIN_API = True

    def setUp(self):
        super().setUp()
        self.port_id = self.neutron.create_port()['port']['id']
        self.server = self._create_server(networks='none')

    def _stub(self, call, side_effect):
        self.useFixture(fixtures.MockPatchObject(
            self.neutron, call, side_effect=side_effect))

    def _delete_port(self):
        self.neutron.delete_port(self.port_id)
        # The fixture would raise nova's PortNotFound.
        self._stub('show_port', neutron_client_exc.PortNotFoundClient)

    def _attach(self):
        return self.api.api_post(
            '/servers/%s/os-interface' % self.server['id'],
            {'interfaceAttachment': {'port_id': self.port_id}},
            check_response_status=[404, 500]).status

    def test_port_is_deleted_before_the_bind(self):
        def bind(port_id, body):
            self._delete_port()
            raise neutron_client_exc.PortNotFoundClient()

        self._stub('update_port', bind)
        self.assertEqual(404, self._attach())

    def test_port_is_deleted_before_it_is_cached(self):
        real_bind = self.neutron.update_port

        def bind(port_id, body):
            answer = real_bind(port_id, body)
            self._delete_port()
            return answer

        self._stub('update_port', bind)
        self.assertEqual(404, self._attach())

    def test_failure_stands_if_the_port_exists(self):
        self._stub('update_port', neutron_client_exc.InternalServerError)
        self.assertEqual(500, self._attach())
