# SPDX-License-Identifier: Apache-2.0

"""A port attached to a server, and canned replies from Nova.

lab/tests/test_guard.py asks the real Nova the same questions.
"""

import logging
import uuid

import fixtures
from oslo_config import cfg
from requests_mock.contrib import fixture as requests_fixture
import testtools

from tests.guard import neutron_api as api


def new_request_id():
    return f'req-{uuid.uuid4()}'


class GuardTestCase(testtools.TestCase):

    mode = 'enforce'

    def setUp(self):
        super().setUp()
        api.start()
        self.addCleanup(api.reload_guard)
        self.configure(mode=self.mode)
        self.log = self.useFixture(fixtures.FakeLogger(
            'vifguard', logging.WARNING))
        self.useFixture(fixtures.FakeLogger(level=logging.WARNING))
        self.nova = self.useFixture(requests_fixture.Fixture())
        self.server = str(uuid.uuid4())
        self.servers_url = f'{api.NOVA_URL}/servers'
        self.actions_url = (
            f'{self.servers_url}/{self.server}/os-instance-actions')
        self.nova_lists_server()
        self.network = api.create('network')
        self.port = self.attached_port()

    def override(self, group, **options):
        # oslo.config's fixture would also unload Neutron's files.
        for name, value in options.items():
            cfg.CONF.set_override(name, value, group)
            self.addCleanup(cfg.CONF.clear_override, name, group)

    def configure(self, **options):
        self.override('vifguard', **options)
        api.reload_guard()

    def attached_port(self, **fields):
        return api.create('port', network_id=self.network['id'], **{
            'device_id': self.server, 'device_owner': 'compute:nova',
            **fields})

    def nova_lists_server(self, **state):
        """List the server for queries that filter on nothing but this."""
        def reply(request, context):
            matches = all(
                request.qs[key] == [state.get(key)]
                for key in ('task_state', 'vm_state') if key in request.qs)
            statuses = request.qs.get('status')
            if statuses and state.get('status', 'active') not in statuses:
                matches = False
            return {'servers': [{'id': self.server}] if matches else []}

        self.nova.get(
            f'{self.servers_url}?all_tenants=1&uuid={self.server}', json=reply)

    def assert_refused(self, response, *words):
        self.assertEqual(409, response.status_int, response.text)
        error = response.json['NeutronError']
        self.assertEqual('PortAttachedToServer', error['type'])
        for word in words:
            self.assertIn(word, error['message'])
        port = api.show(self.port).json['port']
        for field in ('device_id', 'device_owner', 'name', 'revision_number'):
            self.assertEqual(self.port[field], port[field])

    def assert_deletes(self, who, port=None):
        port = port or self.port
        response = api.delete(port, who)
        self.assertEqual(204, response.status_int, response.text)
        self.assertEqual(404, api.show(port).status_int)

    def assert_disowns(self, who):
        response = api.update(self.port, who, device_id='', device_owner='')
        self.assertEqual(200, response.status_int, response.text)
        self.assertEqual('', api.show(self.port).json['port']['device_id'])
