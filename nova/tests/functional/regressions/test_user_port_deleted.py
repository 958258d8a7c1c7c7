# SPDX-License-Identifier: Apache-2.0

import fixtures
from oslo_utils import fixture as utils_fixture

from nova import context
from nova.network import model
from nova import objects
from nova.tests.functional import integrated_helpers
from nova import utils


class UserPortDeletedTest(integrated_helpers._IntegratedTestBase):
    """Regression test for a user's port that nova deletes as its own.

    Only the info cache said who had created a port. One that the cache had
    lost, or did not have yet, was deleted with its server or by a detach.
    """

    microversion = 'latest'
    ADMIN_API = True

    def setUp(self):
        self.clock = self.useFixture(utils_fixture.TimeFixture())
        super().setUp()
        self.ctxt = context.get_admin_context()
        self.manager = self.compute.manager
        self.ports, self.network = self.neutron._ports, self.neutron.network_1
        self.ports.clear()
        self.seconds_to_create = 1
        self._after(self.neutron, 'create_port', self._stamp, times=9)
        self.users = [self._create_port()]
        self.server = self._create_server(
            networks=[{'port': self.users[0]}, {'uuid': self.network['id']}])
        self.clock.advance_time_seconds(1)

    def _after(self, owner, name, action, times=1):
        real, actions = getattr(owner, name), [action] * times

        def stub(*args, **kwargs):
            answer = real(*args, **kwargs)
            if actions:
                actions.pop()(answer)
            return answer

        self.useFixture(fixtures.MockPatchObject(owner, name, stub))

    def _stamp(self, answer):
        self.clock.advance_time_seconds(self.seconds_to_create)
        self.newest = answer['port']['id']
        self.ports[self.newest]['created_at'] = utils.isotime()

    def _create_port(self):
        return self.neutron.create_port()['port']['id']

    def _attach(self, by_port=True, status=200):
        if by_port:
            self.users.append(self._create_port())
        self.api.api_post(
            '/servers/%s/os-interface' % self.server['id'],
            {'interfaceAttachment': {'port_id': self.users[-1]} if by_port
             else {'net_id': self.network['id']}},
            check_response_status=[status])
        self.clock.advance_time_seconds(1)

    def _load_server(self):
        return objects.Instance.get_by_uuid(self.ctxt, self.server['id'])

    def _lose_cache(self):
        self._attach(by_port=False)
        self._attach()
        cache = self._load_server().info_cache
        cache.network_info = model.NetworkInfo()
        cache.save()

    def _delete(self, *args):
        self._delete_server(self.server)

    def _assert_only_users_ports_are_left(self):
        self.assertEqual(
            dict.fromkeys(self.users, ''),
            {key: port['device_id'] for key, port in self.ports.items()})
        # A row would make the port's next attach fail.
        self.assertEqual(
            0, len(objects.VirtualInterfaceList.get_all(self.ctxt)))

    def test_delete_with_a_lost_cache(self):
        self._lose_cache()
        self._delete()
        self._assert_only_users_ports_are_left()

    def test_detach_and_delete_with_a_healed_cache(self):
        self._lose_cache()
        self.manager._heal_instance_info_cache(self.ctxt)
        self.api.detach_interface(self.server['id'], self.users[0])
        self._delete()
        self._assert_only_users_ports_are_left()

    def _test_delete_during_an_attach(self, by_port):
        # The times now cannot tell who has created the port.
        self.seconds_to_create = 0
        self._after(self.manager.network_api, '_update_port', self._delete)
        self._attach(by_port, status=500)
        self._assert_only_users_ports_are_left()

    def test_delete_during_an_attach_of_a_port(self):
        self._test_delete_during_an_attach(by_port=True)

    def test_delete_during_an_attach_of_a_network(self):
        self._test_delete_during_an_attach(by_port=False)

    def test_delete_that_loaded_the_server_before_two_attaches(self):
        self.seconds_to_create = 0
        stale = self._load_server()
        self._attach()
        self._attach(by_port=False)
        self.manager.terminate_instance(self.ctxt, stale, [])
        self._assert_only_users_ports_are_left()

    def test_novas_port_is_deleted_though_an_event_cached_it_first(self):
        self.seconds_to_create = 0
        network_api = self.manager.network_api
        self._after(network_api, '_update_port', lambda port: (
            network_api.get_instance_nw_info(
                self.ctxt, self._load_server(), refresh_vif_id=port['id'])))
        self._attach(by_port=False)
        self._delete()
        self._assert_only_users_ports_are_left()
