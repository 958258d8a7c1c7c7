# SPDX-License-Identifier: Apache-2.0

import fixtures
from neutronclient.common import exceptions as neutron_client_exc

from nova import context
from nova import exception
from nova import objects
from nova.tests.functional import integrated_helpers


class PortTakenFromServerTest(integrated_helpers._IntegratedTestBase):
    """Regression test for a port that nova takes from the server that has it.

    Nova bound, unbound and deleted a port on the strength of an earlier look.
    If the port had gone to server B since, a request for server A cut B off.
    """

    microversion = 'latest'
    ADMIN_API = True

    def setUp(self):
        super().setUp()
        self.ctxt = context.get_admin_context()
        self.manager = self.compute.manager
        self.port_id = self.neutron.port_1['id']
        self.port = self.neutron._ports[self.port_id]
        self.port.update(revision_number=1, status='DOWN')
        self.is_busy = False
        self._wrap(self.neutron, 'update_port', self._update_like_neutron)
        self.a, self.b = (self._create_server(networks='none') for _ in 'ab')

    def _wrap(self, owner, name, wrapper):
        real = getattr(owner, name)
        self.useFixture(fixtures.MockPatchObject(
            owner, name, lambda *args, **kw: wrapper(real, *args, **kw)))

    def _update_like_neutron(self, real, port_id, body, revision_number=None):
        port = self.neutron._ports[port_id]
        current = port.get('revision_number', 1) + self.is_busy
        port['revision_number'] = current
        if revision_number not in (None, current):
            raise neutron_client_exc.NeutronClientException(status_code=412)
        port['revision_number'] += 1
        return real(port_id, body)

    def _before(self, owner, name, action):
        actions = [action]

        def once(real, *args, **kwargs):
            if actions:
                actions.pop()()
            return real(*args, **kwargs)

        self._wrap(owner, name, once)

    def _attach(self, server, status=200, **what):
        return self.api.api_post(
            '/servers/%s/os-interface' % server['id'],
            {'interfaceAttachment': what or {'port_id': self.port_id}},
            check_response_status=[status]).body

    def _move_to_b(self):
        self.manager.detach_interface(self.ctxt, objects.Instance.get_by_uuid(
            self.ctxt, self.a['id']), self.port_id)
        self._attach(self.b)

    def _assert_b_has_the_port(self):
        port = self.neutron.show_port(self.port_id)['port']
        self.assertEqual((self.b['id'], 'compute'),
                         (port['device_id'], port['binding:host_id']))
        self.assertEqual([self.b['id']], [
            row.instance_uuid
            for row in objects.VirtualInterfaceList.get_all(self.ctxt)])

    def _test_delete(self, *moment):
        self._attach(self.a)
        self._before(*moment, self._move_to_b)
        self._delete_server(self.a)
        self._assert_b_has_the_port()

    def test_port_moves_before_a_delete_reads_it(self):
        self._test_delete(self.manager.driver, 'destroy')

    def test_port_moves_before_a_delete_unbinds_it(self):
        self._test_delete(self.neutron, 'update_port')

    def test_failed_attach_is_undone_after_the_port_has_moved(self):
        def fail():
            self._delete_server(self.a)
            self._attach(self.b)
            raise exception.InterfaceAttachFailed(instance_uuid=self.a['id'])

        self._before(self.manager.driver, 'attach_interface', fail)
        self._attach(self.a, 500)
        self._assert_b_has_the_port()

    def test_detach_of_novas_port_that_has_moved(self):
        self.port_id = self._attach(
            self.a, net_id=self.neutron.network_1['id'],
        )['interfaceAttachment']['port_id']
        self.neutron._ports[self.port_id]['device_id'] = self.b['id']
        self.api.detach_interface(self.a['id'], self.port_id)
        self.assertIn(self.port_id, self.neutron._ports)

    def test_two_attaches(self):
        self._before(self.neutron, 'update_port', lambda: self._attach(self.b))
        self._attach(self.a, 409)
        self._assert_b_has_the_port()

    def test_boot_loses_to_an_attach(self):
        self._before(self.manager, '_build_networks_for_instance',
                     lambda: self._attach(self.b))
        self._create_server(
            networks=[{'port': self.port_id}], expected_state='ERROR')
        self._assert_b_has_the_port()

    def test_other_changes_of_the_port_fail_nothing(self):
        self.is_busy = True
        self._attach(self.a)
        self._move_to_b()
        self._assert_b_has_the_port()

    def test_port_that_goes_down_during_a_delete_is_updated_once(self):
        self._attach(self.a)
        self.port['status'], self.is_busy = 'ACTIVE', True
        revision = self.port['revision_number']
        self._delete_server(self.a)
        self.assertEqual(('', revision + 2), (
            self.port['device_id'], self.port['revision_number']))
