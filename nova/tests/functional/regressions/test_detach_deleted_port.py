# SPDX-License-Identifier: Apache-2.0

import ddt
import fixtures
from neutronclient.common import exceptions as neutron_client_exc

from nova import context
from nova import objects
from nova.tests.functional import integrated_helpers


@ddt.ddt
class DetachDeletedPortTest(integrated_helpers._IntegratedTestBase):
    """Detaching a port that neutron had deleted, with no event, failed."""

    microversion = 'latest'
    ADMIN_API = True

    @ddt.data(False, True)
    def test_detach_leaves_nothing_of_the_port(self, nova_creates_it):
        ctxt = context.get_admin_context()
        server = self._create_server(networks='none')
        wanted = ({'net_id': self.neutron.network_1['id']} if nova_creates_it
                  else {'port_id': self.neutron.port_1['id']})
        port_id = self.api.attach_interface(
            server['id'], {'interfaceAttachment': wanted}
        ).body['interfaceAttachment']['port_id']
        self.neutron.delete_port(port_id)
        # The fixture would raise nova's PortNotFound, and hide the bug.
        self.useFixture(fixtures.MockPatchObject(
            self.neutron, 'show_port',
            side_effect=neutron_client_exc.PortNotFoundClient))

        self.api.detach_interface(server['id'], port_id)

        instance = objects.Instance.get_by_uuid(ctxt, server['id'])
        self.assertEqual([], instance.get_network_info())
        self.assertIsNone(objects.VirtualInterface.get_by_uuid(ctxt, port_id))
        self.assertEqual({}, self.compute.driver._interfaces)
