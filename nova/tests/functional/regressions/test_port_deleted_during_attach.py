# SPDX-License-Identifier: Apache-2.0

from unittest import mock

import fixtures
from neutronclient.common import exceptions as neutron_client_exc

from nova import context
from nova import objects
from nova.tests.functional import integrated_helpers


class PortDeletedDuringAttachTest(integrated_helpers._IntegratedTestBase):
    """Regression test for a port that is deleted while it is being attached.

    An attach binds the port, writes the info cache and then hot-plugs the
    NIC. The handler of network-vif-deleted ran at any point of that, and
    looked only in the cache. When it found nothing to detach, the guest kept
    a NIC that no API shows or removes.
    """

    microversion = 'latest'
    api_major_version = 'v2.1'
    ADMIN_API = True

    def setUp(self):
        super().setUp()
        self.ctxt = context.get_admin_context()
        self.manager = self.compute.manager
        self.port_id = self.neutron.create_port()['port']['id']
        self.server = self._create_server(
            networks=[{'port': self.neutron.port_1['id']}])
        self._before(self.neutron, 'show_port', self._fail_like_the_client)

    def _fail_like_the_client(self, port_id, **params):
        # The fixture would raise nova's PortNotFound.
        if port_id not in self.neutron._ports:
            raise neutron_client_exc.PortNotFoundClient()

    def _before(self, owner, name, action):
        real = getattr(owner, name)

        def stub(*args, **kwargs):
            action(*args, **kwargs)
            return real(*args, **kwargs)

        self.useFixture(fixtures.MockPatchObject(owner, name, stub))

    def _load_server(self):
        return objects.Instance.get_by_uuid(
            self.ctxt, self.server['id'], expected_attrs=['info_cache'])

    def _send_event(self, instance):
        """Do what nova-api does once it has loaded the instance."""
        event = objects.InstanceExternalEvent(
            instance_uuid=instance.uuid, name='network-vif-deleted',
            tag=self.port_id, status='completed', data={})
        self.manager.compute_rpcapi.external_instance_event(
            self.ctxt, [instance], [event])

    def _attach(self, before_the_hot_plug):
        race = mock.Mock(side_effect=lambda *args: before_the_hot_plug())
        self._before(self.manager.driver, 'attach_interface', race)
        self.api.api_post(
            '/servers/%s/os-interface' % self.server['id'],
            {'interfaceAttachment': {'port_id': self.port_id}},
            check_response_status=[404])
        race.assert_called_once()

    def _assert_outcome(self):
        # This is the bug: the guest has the NIC of the deleted port.
        self.assertIn(self.port_id, self.manager.driver._interfaces)

    def test_case_a_event_is_handled_before_the_hot_plug(self):
        def race():
            self.neutron.delete_port(self.port_id)
            self._send_event(self._load_server())

        self._attach(before_the_hot_plug=race)
        self._assert_outcome()

    def test_case_b_event_carries_an_instance_from_before_the_attach(self):
        stale = self._load_server()
        self._attach(lambda: self.neutron.delete_port(self.port_id))
        self._send_event(stale)
        self._assert_outcome()

    def test_case_c_refresh_drops_the_vif_before_the_event(self):
        def race():
            self.neutron.delete_port(self.port_id)
            self.manager.network_api.get_instance_nw_info(
                self.ctxt, self._load_server())

        self._attach(before_the_hot_plug=race)
        self._send_event(self._load_server())
        self._assert_outcome()
