# SPDX-License-Identifier: Apache-2.0

"""A refused request changes nothing in DNS or in Placement."""

from unittest import mock
import uuid

import fixtures
from neutron.plugins.ml2.extensions import dns_integration
from neutron.plugins.ml2 import plugin as ml2_plugin
from neutron_lib import context
from neutron_lib.placement import utils as placement_utils
from neutron_lib.plugins import directory

from tests.guard import base
from tests.guard import neutron_api as api
from vifguard.guard import plugin


class Zone(dict):
    """An external DNS driver that keeps its records in itself."""

    def __bool__(self):
        return True

    def create_record_set(self, context, domain, name, records):
        self[f'{name}.{domain}'] = records

    def delete_record_set(self, context, domain, name, records):
        del self[f'{name}.{domain}']


class DnsTest(base.GuardTestCase):
    """With Neutron's own DNS extension."""

    def setUp(self):
        super().setUp()
        self.zone = Zone()
        self.useFixture(fixtures.MockPatchObject(
            dns_integration, 'DNS_DRIVER', self.zone))
        self.network = api.create('network', dns_domain='example.org.')
        api.create(
            'subnet', network_id=self.network['id'], cidr='192.0.2.0/24',
            ip_version=4, dns_publish_fixed_ip=True)
        self.port = self.attached_port(dns_name='web')
        self.published = {
            'web.example.org.': [self.port['fixed_ips'][0]['ip_address']]}
        self.assertEqual(self.published, self.zone)

    def test_refused_delete_keeps_the_records(self):
        self.assert_refused(api.delete(self.port, api.ADMIN))
        self.assertEqual(self.published, self.zone)

    def test_allowed_delete_removes_them(self):
        self.assert_deletes(api.NOVA)
        self.assertEqual({}, self.zone)


class PlacementTest(base.GuardTestCase):
    """With Neutron's own QoS plugin."""

    def setUp(self):
        super().setUp()
        self.placement = self.useFixture(fixtures.MockPatchObject(
            directory.get_plugin('QOS'), '_placement_client')).mock
        self.provider = str(uuid.uuid4())
        policy, rule = self.policy(1000)
        port = self.attached_port(qos_policy_id=policy)
        group = placement_utils.resource_request_group_uuid(
            uuid.UUID(port['id']), [mock.Mock(id=rule)])
        api.update(port, api.NOVA, **{
            'binding:profile': {'allocation': {str(group): self.provider}},
        })
        self.port = api.show(port).json['port']
        self.change = {'qos_policy_id': self.policy(3000)[0], 'device_id': ''}

    def policy(self, kbps):
        def post(path, kind, **fields):
            return api.start().post_json(
                path, {kind: fields}, headers=api.ADMIN).json[kind]['id']

        policy = post('/qos/policies', 'policy', shared=True)
        return policy, post(
            f'/qos/policies/{policy}/minimum_bandwidth_rules',
            'minimum_bandwidth_rule', min_kbps=kbps)

    def test_refused_update_keeps_the_allocation(self):
        self.assert_refused(api.update(self.port, api.ADMIN, **self.change))
        self.assertEqual([], self.placement.mock_calls)

    def test_allowed_update_changes_it(self):
        api.update(self.port, api.NOVA, **self.change)
        self.placement.update_qos_allocation.assert_called_once_with(
            consumer_uuid=self.server,
            alloc_diff={self.provider: {'NET_BW_EGR_KILOBIT_PER_SEC': 2000}})


class OtherCallerTest(base.GuardTestCase):

    def test_call_that_bypasses_the_wrapper_gets_an_ordinary_error(self):
        user = context.Context('someone', api.PROJECT, roles=['admin'])
        self.assertRaises(
            plugin.PortAttachedToServer, ml2_plugin.Ml2Plugin.delete_port,
            directory.get_plugin(), user, self.port['id'])
