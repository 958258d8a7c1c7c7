# SPDX-License-Identifier: Apache-2.0

"""Batching must change the number of requests, and nothing else.

The real Neutron client talks to a generated cloud, so that filters are
encoded, pages followed and errors translated as they are in production.
"""

import collections
import copy
import random
from unittest import mock
from urllib import parse
import uuid

import ddt
import fixtures
from neutronclient.common import exceptions as neutron_client_exc
from neutronclient.v2_0 import client as clientv20
from oslo_serialization import jsonutils
import requests

from nova import context
from nova import exception
from nova.network import batching
from nova.network import model
from nova.network import neutron
from nova import objects
from nova import test

PROJECT = 'project'
SERVER = '11111111-1111-4111-8111-111111111111'
CLOUDS = 60
ERRORS = {401: 'HTTPUnauthorized', 403: 'PolicyNotAuthorized',
          404: 'HTTPNotFound', 500: 'HTTPInternalServerError'}


class Unbatched(fixtures.MockPatchObject):
    """Let each call reach the client that the network API was given."""

    def __init__(self):
        super().__init__(
            batching, 'BatchingClient', lambda client, ports=(): client)


class Cloud:
    """A read-only Neutron, behind the client's HTTP interface."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.tables = {kind: [] for kind in (
            'networks', 'subnets', 'ports', 'floatingips')}
        self.tables['extensions'] = [{'id': '', 'alias': 'multi-provider'}]
        self.page_size = 1000
        # The HTTP status of every request for a kind of resource.
        self.failures = {}
        self.urls = []

    def add(self, kind, **fields):
        fields['id'] = str(uuid.UUID(int=self.dice.getrandbits(128)))
        self.tables[kind].append(fields)
        return fields

    def add_network(self, subnets=1, segments=(('vxlan', None),)):
        dice = self.dice
        segments = [
            {'provider:network_type': kind, 'provider:physical_network': name}
            for kind, name in segments]
        network = self.add(
            'networks', name='net%d' % dice.randrange(1000), shared=False,
            tenant_id=dice.choice((PROJECT, 'other')),
            mtu=dice.choice((1450, 1500)),
            **({'segments': segments} if segments[1:] else segments[0]))
        # Every network has the same addresses, as tenant networks may.
        for number in range(subnets):
            prefix, length = (('10.0.%d.' % number, 24),
                              ('fd00:%d::' % number, 64))[number % 2]
            self.add(
                'subnets', network_id=network['id'], prefix=prefix,
                cidr='%s0/%d' % (prefix, length),
                gateway_ip=dice.choice((prefix + '1', None)),
                enable_dhcp=dice.random() < 0.7,
                ipv6_address_mode='slaac' if length == 64 else None,
                dns_nameservers=[prefix + '9', prefix + '8'][
                    :dice.randrange(3)],
                host_routes=[{'destination': '%s0/%d' % (prefix, length),
                              'nexthop': prefix + '7'}][:dice.randrange(2)])
        return network

    def subnets_of(self, network):
        return [subnet for subnet in self.tables['subnets']
                if subnet['network_id'] == network['id']]

    def add_port(self, network, subnets, server=SERVER, owner='compute:nova'):
        dice = self.dice
        return self.add(
            'ports', network_id=network['id'], tenant_id=PROJECT,
            device_id=server, device_owner=owner, admin_state_up=True,
            status=dice.choice(('ACTIVE', 'DOWN')),
            mac_address='fa:16:3e:00:00:%02x' % dice.randrange(256),
            fixed_ips=[
                {'subnet_id': subnet['id'],
                 'ip_address': subnet['prefix'] + str(dice.randrange(10, 14))}
                for subnet in subnets],
            **{'binding:vif_type': dice.choice(('ovs', 'hw_veb', 'unbound'))})

    def add_floating_ip(self, port, fixed_ip):
        return self.add(
            'floatingips', port_id=port['id'],
            fixed_ip_address=fixed_ip['ip_address'],
            floating_ip_address='192.0.2.%d' % self.dice.randrange(256))

    def server_ports(self):
        return [port for port in self.tables['ports']
                if port['device_id'] == SERVER]

    def client(self, context, admin=False):
        client = clientv20.Client(endpoint_url='http://neutron.test')
        client.httpclient = self
        return neutron.ClientWrapper(client, admin)

    def do_request(self, url, method, **kwargs):
        self.urls.append(url)
        response = requests.Response()
        response.status_code, body = self._answer(url)
        if response.status_code != 200:
            body = {'NeutronError': {
                'type': body, 'message': body, 'detail': ''}}
        return response, jsonutils.dumps(body)

    def _answer(self, url):
        if len(url) > 8192:
            return 414, 'RequestURITooLong'
        parts = parse.urlsplit(url)
        kind, *shown = parts.path.split('/')[2:]
        filters = parse.parse_qs(parts.query)
        status = self.failures.get(filters.get('device_owner', [kind])[0])
        if status:
            return status, ERRORS[status]

        fields = filters.pop('fields', None)
        marker, = filters.pop('marker', [None])
        if shown:
            filters['id'] = shown
        rows = sorted(
            (row for row in self.tables[kind]
             if all(str(row[key]) in filters[key] for key in filters) and
             (marker is None or row['id'] > marker)),
            key=lambda row: row['id'])
        page = [{key: row[key] for key in fields or row if key in row}
                for row in rows[:self.page_size]]
        if shown:
            return (200, {'network': page[0]}) if page else (
                404, 'NetworkNotFound')
        body = {kind: page}
        if len(rows) > len(page):
            query = dict(parse.parse_qs(parts.query),
                         marker=rows[len(page) - 1]['id'])
            body[kind + '_links'] = [
                {'rel': 'next', 'href': '?' + parse.urlencode(query, True)}]
        return 200, body


def generate(seed):
    cloud = Cloud(seed)
    dice = cloud.dice
    networks = [
        cloud.add_network(dice.randrange(5), dice.choice((
            [('vxlan', None)], [('flat', 'a')], [('vlan', 'b')],
            [('vxlan', None), ('vlan', 'c')],
            # A routed network.
            [('vlan', 'rack1'), ('vlan', 'rack2')])))
        for _ in range(dice.randint(1, 6))]

    def add_port(**fields):
        network = dice.choice(networks)
        subnets = cloud.subnets_of(network)
        # No address, one, both families, or several in one subnet.
        return cloud.add_port(network, subnets and dice.choices(
            subnets, k=dice.choice((0, 1, 1, 2, 3))), **fields)

    for _ in range(dice.randrange(10)):
        add_port(server='agent', owner='network:dhcp')
    for server in [SERVER] * dice.randrange(9) + ['other'] * 3:
        port = add_port(server=server)
        for fixed_ip in port['fixed_ips']:
            if '.' in fixed_ip['ip_address']:
                for _ in range(dice.randrange(3)):
                    cloud.add_floating_ip(port, fixed_ip)
    cloud.page_size = dice.choice((2, 1000, 1000))
    if dice.random() < 0.2:
        cloud.tables['extensions'] = []
    if dice.random() < 0.2:
        cloud.failures['floatingips'] = 404
    return cloud


def server_with(ports):
    cache = model.NetworkInfo(
        model.VIF(id=port['id'], preserve_on_delete=number % 2 == 1,
                  network=model.Network(
                      id=port['network_id'], label='old', tenant_id=PROJECT))
        for number, port in enumerate(ports))
    return objects.Instance(
        uuid=SERVER, project_id=PROJECT,
        info_cache=objects.InstanceInfoCache(network_info=cache))


def rebuilds(cloud):
    """Give the cached ports and the arguments of each kind of rebuild."""
    ports = cloud.server_ports()
    cloud.dice.shuffle(ports)
    deleted = {'id': 'deleted', 'network_id': 'deleted'}
    yield ports[1:] + [deleted], {}
    yield ports[1:], {'force_refresh': True}
    yield ports + [deleted], {'refresh_vif_id': 'deleted'}
    for new in ports[:1]:
        network = {'id': new['network_id'], 'name': 'new', 'tenant_id': 'new'}
        yield ports[1:], {'networks': [network], 'port_ids': [new['id']],
                          'preexisting_port_ids': [new['id']]}
        yield ports, {'refresh_vif_id': new['id']}
        yield [], {'refresh_vif_id': new['id'], 'force_refresh': True}


@ddt.ddt
class BatchingTest(test.NoDBTestCase):
    def setUp(self):
        super().setUp()
        self.context = context.get_admin_context()
        self.stub_out('nova.objects.VirtualInterfaceList.get_by_instance_uuid',
                      lambda *args: [])

    def _play(self, module, cloud, work):
        """Return the result or the error, and how many requests it took."""
        with mock.patch.object(module, 'get_client', cloud.client):
            api = module.API()
            api.has_multi_provider_extension(self.context)
            cloud.urls.clear()
            try:
                return work(api), len(cloud.urls)
            except (exception.NovaException,
                    neutron_client_exc.NeutronClientException) as error:
                return (type(error), str(error)), len(cloud.urls)

    def play_unbatched(self, cloud, work):
        with Unbatched():
            return self._play(neutron, cloud, work)

    def compare(self, cloud, work):
        """Return the common outcome, and the requests before and after."""
        expected, before = self.play_unbatched(cloud, work)
        actual, after = self._play(neutron, cloud, work)
        self.assertEqual(expected, actual)
        for url in cloud.urls:
            self.assertRegex(url, r'[?&](\w*id|shared)=|/networks/',
                             'This lists the whole cloud')
        return actual, before, after

    def rebuild(self, cloud, cached, **arguments):
        # As text: the models' own == overlooks some fields.
        return self.compare(cloud, lambda api: api._build_network_info_model(
            self.context, server_with(cached), **copy.deepcopy(arguments),
        ).json())

    def test_same_cache(self):
        seen = collections.Counter()
        for seed in range(CLOUDS):
            cloud = generate(seed)
            size = cloud.dice.choice((1, 2, 3, batching.BATCH_SIZE))
            for cached, arguments in rebuilds(cloud):
                with mock.patch.object(batching, 'BATCH_SIZE', size):
                    cache, _, _ = self.rebuild(cloud, cached, **arguments)
                self.assertIsInstance(cache, str, 'seed %d' % seed)
                seen.update(word for word in (
                    '"floating"', 'dhcp_server', 'slaac', 'rack1',
                    '"tunneled": true', '"subnets": []') if word in cache)
        # The clouds are varied enough to mean something.
        self.assertEqual(6, sum(count > 20 for count in seen.values()), seen)

    def test_same_errors(self):
        raised = set()
        for seed in range(CLOUDS):
            cloud = generate(seed)
            dice = cloud.dice
            network = dice.choice(cloud.tables['networks'])
            fault = dice.randrange(5)
            if fault == 0:
                cloud.tables['networks'].remove(network)
            elif fault == 1:
                network['segments'] = [{'provider:network_type': 'vxlan'}] * 2
            else:
                for kind in dice.sample(
                    ('floatingips', 'subnets', 'network:dhcp', 'networks'),
                    dice.randint(1, 2),
                ):
                    cloud.failures[kind] = dice.choice(list(ERRORS))
            for cached, arguments in rebuilds(cloud):
                outcome, _, _ = self.rebuild(cloud, cached, **arguments)
                if isinstance(outcome, tuple):
                    raised.add(outcome[0])
        self.assertEqual({
            exception.Forbidden, exception.NovaException,
            exception.NeutronAdminCredentialConfigurationInvalid,
            neutron_client_exc.InternalServerError,
            neutron_client_exc.NetworkNotFoundClient,
            neutron_client_exc.NotFound}, raised)

    def _plain_cloud(self, nics, networks):
        cloud = Cloud(0)
        made = [cloud.add_network() for _ in range(networks)]
        for number in range(nics):
            network = made[number % networks]
            cloud.add_port(network, cloud.subnets_of(network))
        return cloud, cloud.server_ports()

    @ddt.data((1, 1), (16, 1), (24, 1), (24, 24), (50, 50))
    @ddt.unpack
    def test_five_requests(self, nics, networks):
        cloud, ports = self._plain_cloud(nics, networks)
        self.assertEqual((2 + 5 * nics, 5), self.rebuild(cloud, ports)[1:])
        self.assertEqual((1 + 5 * nics, 5), self.rebuild(
            cloud, ports, networks=[], port_ids=[])[1:])

    def test_more_ports_than_fit_in_a_url(self):
        cloud, ports = self._plain_cloud(250, 250)
        cache, _, after = self.rebuild(cloud, ports, networks=[], port_ids=[])
        self.assertEqual(250, len(jsonutils.loads(cache)))
        self.assertEqual(1 + 4 * 5, after)

    def test_no_floating_ips_is_found_out_once(self):
        cloud, ports = self._plain_cloud(16, 1)
        cloud.failures['floatingips'] = 404
        self.assertEqual(5, self.rebuild(cloud, ports)[2])

    def test_one_port_refresh_asks_about_no_other(self):
        cloud, ports = self._plain_cloud(2, 2)
        self.rebuild(cloud, ports, refresh_vif_id=ports[0]['id'])
        for key in ('id', 'network_id'):
            self.assertIn(ports[0][key], str(cloud.urls))
            self.assertNotIn(ports[1][key], str(cloud.urls))

    def test_nothing_is_kept_for_the_next_rebuild(self):
        cloud, [port] = self._plain_cloud(1, 1)

        def twice(api):
            cloud.tables['floatingips'].clear()
            server = server_with([port])
            api._build_network_info_model(self.context, server)
            cloud.add_floating_ip(port, port['fixed_ips'][0])
            return len(api._build_network_info_model(
                self.context, server).floating_ips())

        self.assertEqual(1, self.compare(cloud, twice)[0])

    def test_resource_request_asks_once_about_a_network(self):
        cloud = Cloud(0)
        networks = [cloud.add_network(segments=segments) for segments in (
            [('vxlan', None)], [('flat', 'a')],
            [('vxlan', None), ('vlan', 'b')])]

        def request(api):
            metadata, *_ = api.create_resource_requests(
                self.context, objects.NetworkRequestList(objects=[
                    objects.NetworkRequest(network_id=network['id'])
                    for network in networks]))
            return metadata.physnets, metadata.tunneled

        self.assertEqual((({'a', 'b'}, True), 5, 3),
                         self.compare(cloud, request))

    @ddt.data(
        ('list_floatingips', {'port_id': 'port'}),
        ('list_subnets', {'id': ['subnet'], 'fields': 'cidr'}),
        ('list_ports', {'network_id': 'network', 'device_owner': 'other'}),
        ('show_port', {'fields': 'id'}))
    @ddt.unpack
    def test_other_calls_pass_through(self, method, params):
        client = mock.Mock()
        reply = getattr(batching.BatchingClient(client), method)(**params)
        self.assertIs(getattr(client, method).return_value, reply)
        getattr(client, method).assert_called_once_with(**params)

    def test_other_network_fields_pass_through(self):
        client = mock.Mock()
        batching.BatchingClient(client).show_network('id', fields=['mtu'])
        self.assertEqual([mock.call.show_network('id', fields=['mtu'])],
                         client.mock_calls)
