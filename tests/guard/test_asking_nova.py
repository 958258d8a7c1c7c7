# SPDX-License-Identifier: Apache-2.0

"""What the guard makes of Nova's answers, and of its silence."""

import requests

from tests.guard import base
from tests.guard import neutron_api as api


class ServerStateTest(base.GuardTestCase):

    def setUp(self):
        super().setUp()
        self.nova.get(self.servers_url, json={'servers': []})

    def test_unknown_server_frees_its_ports(self):
        self.nova.get(self.actions_url, status_code=404)
        self.assert_deletes(api.ADMIN, self.attached_port())
        self.assert_disowns(api.MEMBER)

    def test_soft_deleted_server_frees_its_ports(self):
        self.nova.get(self.actions_url, json={'instanceActions': []})
        self.assert_deletes(api.ADMIN)

    def test_server_being_deleted_frees_its_ports(self):
        for task_state in ('deleting', 'soft-deleting'):
            self.nova_lists_server(task_state=task_state)
            self.assert_deletes(api.ADMIN, self.attached_port())

    def test_server_in_a_cell_that_is_down_keeps_its_ports(self):
        self.nova.get(self.actions_url, status_code=500)
        self.assert_refused(api.delete(self.port, api.ADMIN), 'HTTP 500')

    def test_each_failure_is_a_refusal_that_says_why(self):
        for reply, why in (
            ({'exc': requests.ConnectionError}, 'the connection failed'),
            ({'exc': requests.ReadTimeout}, 'timed out'),
            ({'status_code': 401}, 'credentials are missing or wrong'),
            ({'status_code': 403}, "may not see every project's servers"),
            ({'status_code': 404}, 'HTTP 404'),
            ({'status_code': 503}, 'HTTP 503'),
            ({'text': '<html>'}, 'not from a compute API'),
            ({'json': []}, 'not from a compute API'),
            ({'json': {'servers': [{'id': 'other'}]}}, 'may not filter'),
            ({'json': {'servers': [{}]}}, 'unexpected reply'),
        ):
            self.nova.get(self.servers_url, **reply)
            response = api.delete(self.port, api.ADMIN)
            self.assert_refused(response, 'Nova could not be asked', why)
            self.assertNotIn(api.NOVA_URL, response.text)
        self.assertIn(api.NOVA_URL, self.log.output)
        self.assertNotIn('secret-token', self.log.output)

    def test_advice_fits_a_server_that_nova_will_not_detach_from(self):
        detach = f'openstack server remove port {self.server}'
        for status, step in (
            ('shelved', 'unshelve'), ('shelved_offloaded', 'unshelve'),
            ('suspended', 'resume'), ('rescue', 'unrescue'),
            ('verify_resize', 'resize confirm'),
        ):
            self.nova_lists_server(status=status)
            self.assert_refused(
                api.delete(self.port, api.ADMIN),
                f'openstack server {step} {self.server}', detach)
        self.nova_lists_server(status='error')
        self.assert_refused(
            api.delete(self.port, api.ADMIN), 'active, paused or stopped',
            detach)

    def test_failure_to_learn_the_status_leaves_the_usual_advice(self):
        self.nova_lists_server()
        self.nova.get(f'{self.servers_url}?status=active', status_code=503)
        self.assert_refused(
            api.delete(self.port, api.ADMIN), 'Detach it first')

    def test_every_question_has_the_timeout(self):
        self.configure(nova_timeout=3)
        self.nova_lists_server()
        self.assert_refused(api.delete(self.port, api.ADMIN))
        self.assertEqual(
            [3] * 4, [call.timeout for call in self.nova.request_history])


class NoServiceTokenTest(base.GuardTestCase):
    """Nova deletes the ports that it made with its caller's token."""

    def setUp(self):
        super().setUp()
        self.request_id = base.new_request_id()
        self.caller = {**api.ADMIN, 'X-OpenStack-Request-ID': self.request_id}
        self.nova.get(f'{self.actions_url}/{self.request_id}', status_code=404)

    def nova_has_action(self, name, running, request_id=None, who=api.ADMIN):
        action = {
            'action': name, 'user_id': who['X-User-Id'],
            'request_id': request_id or base.new_request_id()}
        events = [{'finish_time': None if running else '2026-01-01T00:00:00'}]
        self.nova.get(self.actions_url, json={'instanceActions': [action]})
        self.nova.get(
            f'{self.actions_url}/{action["request_id"]}',
            json={'instanceAction': {**action, 'events': events}})

    def test_request_of_a_running_action_is_novas(self):
        for name in ('detach_interface', 'attach_interface', 'create'):
            self.nova_has_action(name, True, self.request_id, api.MEMBER)
            self.assert_deletes(self.caller, self.attached_port())

    def test_request_id_of_a_finished_action_is_no_pass(self):
        for name in ('detach_interface', 'create'):
            self.nova_has_action(name, False, self.request_id)
            self.assert_refused(api.delete(self.port, self.caller))

    def test_conductor_cleans_up_after_a_failed_build(self):
        self.nova_lists_server(vm_state='error')
        self.nova_has_action('create', False, self.request_id)
        self.assert_deletes(self.caller)

    def test_delete_during_an_attach_is_refused(self):
        self.nova_has_action('attach_interface', True)
        self.assert_refused(api.delete(self.port, api.ADMIN))
        self.assertNotIn('If this was Nova', self.log.output)

    def test_global_id_from_novas_caller_falls_back_on_the_user(self):
        self.nova_has_action('detach_interface', True)
        self.assert_deletes(self.caller)

    def test_fallback_needs_that_users_running_port_action(self):
        for name, running, who in (
            ('detach_interface', True, api.MEMBER),
            ('detach_interface', False, api.ADMIN),
            ('reboot', True, api.ADMIN),
        ):
            self.nova_has_action(name, running, who=who)
            self.assert_refused(api.delete(self.port, self.caller))

    def test_distrust_refuses_and_tells_the_operator_what_to_set(self):
        self.configure(trust_server_actions=False)
        self.nova_has_action('detach_interface', True, self.request_id)
        self.assert_refused(api.delete(self.port, self.caller))
        self.assertIn('send_service_user_token = true', self.log.output)
