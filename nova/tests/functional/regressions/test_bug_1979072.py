# SPDX-License-Identifier: Apache-2.0

import time
from unittest import mock

import fixtures
from neutronclient.common import exceptions as neutron_client_exc

from nova import context
from nova import objects
from nova.tests.functional import integrated_helpers


class LeftoverBindingTest(integrated_helpers._IntegratedTestBase):
    """Regression test for bug 1979072.

    A live migration that cannot delete the binding on the host that the guest
    is not on leaves it there. Neutron refuses a second binding on one host,
    so each later live migration to that host failed.
    """

    microversion = 'latest'
    api_major_version = 'v2.1'
    ADMIN_API = True

    def setUp(self):
        super().setUp()
        self.ctxt = context.get_admin_context()
        self.ports = [self.neutron.create_port()['port']['id'] for _ in 'ab']
        self.server = self._create_server(
            networks=[{'port': port} for port in self.ports])
        self._start_compute('other')
        create = self.neutron.create_port_binding

        def refuse_a_second(port_id, body):
            if body['binding']['host'] in self.neutron._port_bindings[port_id]:
                raise neutron_client_exc.Conflict()
            return create(port_id, body)

        self.useFixture(fixtures.MockPatchObject(
            self.neutron, 'create_port_binding', refuse_a_second))
        self._migrate_and_leave_bindings()

    def _migrate(self):
        self.api.api_post(
            '/servers/%s/action' % self.server['id'],
            {'os-migrateLive': {'host': None, 'block_migration': 'auto'}},
            check_response_status=[202, 500])
        self._wait_for_assert(self._assert_migration_is_over, max_retries=100)
        return self.migration.status

    def _assert_migration_is_over(self):
        self.migration = max(
            objects.MigrationList.get_by_filters(self.ctxt, {}),
            key=lambda migration: migration.id)
        self.assertIn(self.migration.status, ('completed', 'error'))

    def _neutron_cannot_delete(self):
        return mock.patch.object(
            self.neutron, 'delete_port_binding',
            side_effect=neutron_client_exc.ServiceUnavailable)

    def _migrate_and_leave_bindings(self):
        with self._neutron_cannot_delete():
            self.assertEqual('completed', self._migrate())
        self.assertEqual(
            [{'compute': 'INACTIVE', 'other': 'ACTIVE'}] * 2, self._bindings())

    def _bindings(self):
        return [{host: binding['status'] for host, binding in
                 self.neutron._port_bindings[port].items()}
                for port in self.ports]

    def _assert_works(self):
        self.assertEqual('completed', self._migrate())
        self.assertEqual([{'compute': 'ACTIVE'}] * 2, self._bindings())

    def _assert_refused(self):
        before = self._bindings()
        self.assertEqual('error', self._migrate())
        self.assertEqual(before, self._bindings())
        self._wait_for_state_change(self.server, 'ACTIVE')

    def test_only_the_second_port_has_one(self):
        self.neutron.delete_port_binding(self.ports[0], 'compute')
        self._assert_works()

    def test_neutron_is_still_away(self):
        with self._neutron_cannot_delete():
            self._assert_refused()
        self._assert_works()

    def test_active_binding_is_kept(self):
        self.neutron.activate_port_binding(self.ports[0], 'compute')
        self._assert_refused()
        self.neutron.activate_port_binding(self.ports[0], 'other')
        self._assert_works()

    def test_binding_of_a_running_migration_is_kept(self):
        earlier = self.migration
        earlier.status = 'running'
        earlier.save()
        self._assert_refused()
        earlier.status = 'error'
        earlier.save()
        self._assert_works()

    def test_binding_is_kept_while_the_destination_rolls_back(self):
        self.ctxt.request_id = self.api.get_instance_actions(
            self.server['id'])[0]['request_id']
        objects.InstanceActionEvent.event_start(
            self.ctxt, self.server['id'],
            'compute_rollback_live_migration_at_destination')
        self._assert_refused()
        with mock.patch('nova.network.neutron.time') as clock:
            clock.time.return_value = time.time() + 3601
            self._assert_works()
