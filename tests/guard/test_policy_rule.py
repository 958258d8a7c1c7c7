# SPDX-License-Identifier: Apache-2.0

"""The policy-only rule, read from the page that recommends it."""

import pathlib
import re

import fixtures
from neutron import policy

from tests.guard import base
from tests.guard import neutron_api as api

PAGE = pathlib.Path(__file__).parents[2] / 'docs/neutron-guard.md'


class PolicyRuleTest(base.GuardTestCase):

    def setUp(self):
        super().setUp()
        api.unload_guard()
        [rules] = re.findall(r'```yaml\n(.*?)```', PAGE.read_text(), re.DOTALL)
        file = pathlib.Path(
            self.useFixture(fixtures.TempDir()).path, 'policy.yaml')
        file.write_text(rules)
        self.addCleanup(policy.refresh)
        policy.refresh(policy_file=str(file))

    def test_member_and_admin_are_refused(self):
        for who in (api.MEMBER, api.ADMIN):
            self.assertEqual(403, api.delete(self.port, who).status_int)
            for change in (
                {'device_id': ''},
                {'device_owner': ''},
                {'device_id': '', 'device_owner': ''},
            ):
                self.assertEqual(
                    403, api.update(self.port, who, **change).status_int,
                    change)

    def test_nova_is_allowed(self):
        self.assert_deletes(
            {**api.MEMBER, 'X-Service-Roles': 'service'}, self.attached_port())
        self.assert_disowns(api.NOVA)

    def test_other_requests_are_allowed(self):
        response = api.update(self.port, api.MEMBER, name='renamed')
        self.assertEqual(200, response.status_int)
        for who in (api.MEMBER, api.ADMIN):
            self.assert_deletes(
                who, self.attached_port(device_id='', device_owner=''))

    def test_nobody_gains_a_right(self):
        free = self.attached_port(device_id='', device_owner='')
        stranger = api.caller('eve', 'member,reader', project='e' * 32)
        for who, status in ((stranger, 404), (api.caller('r', 'reader'), 403)):
            for token in ({}, {'X-Service-Roles': 'service'}):
                self.assertEqual(
                    status, api.delete(free, {**who, **token}).status_int)

    def test_network_owner_keeps_the_right_to_delete_a_free_port(self):
        port = self.attached_port(
            who=api.ADMIN, device_id='', device_owner='')
        self.assert_deletes(api.MEMBER, port)

    def test_price_is_that_only_services_can_set_either_field(self):
        free = self.attached_port(device_id='', device_owner='')
        for change in ({'device_id': 'mine'}, {'device_owner': 'mine'}):
            response = api.update(free, api.ADMIN, **change)
            self.assertEqual(403, response.status_int)

    def test_old_defaults_let_an_admin_past_every_rule(self):
        self.override('oslo_policy', enforce_new_defaults=False)
        self.assert_deletes(api.ADMIN)
