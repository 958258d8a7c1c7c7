# SPDX-License-Identifier: Apache-2.0

"""Stand-ins for what the audit talks to."""

import collections
from http import server as http_server
import json
import threading
from urllib import parse
import uuid
from xml.sax import saxutils

import fixtures

HOST = 'compute-1'
PASSWORD = 'correct-horse'

NOVA_CONF = """\
[DEFAULT]
host = {host}

[neutron]
auth_type = v3password
auth_url = {url}/v3
username = neutron
password = {password}
project_name = service
user_domain_name = Default
project_domain_name = Default
"""


def make_id(rng):
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def make_port(rng, server, host=HOST):
    octets = ':'.join(f'{rng.getrandbits(8):02x}' for _ in range(5))
    return {
        'id': make_id(rng), 'mac_address': f'fa:{octets}', 'device_id': server,
        'device_owner': 'compute:nova', 'revision_number': 1,
        'binding:host_id': host, 'binding:vif_type': 'ovs',
        'binding:vnic_type': 'normal', 'binding:profile': {}}


def device(port, prefix='tap'):
    return prefix + port['id'][:11]


def external_ids(port):
    return {'iface-id': port['id'], 'attached-mac': port['mac_address'],
            'iface-status': 'active', 'vm-uuid': port['device_id']}


def nic_xml(port, kind='ethernet', backend=None):
    if backend is None:
        backend = f'<target dev="{device(port)}"/>'
    return (f'<interface type="{kind}"><mac address="{port["mac_address"]}"/>'
            f'{backend}<model type="virtio"/></interface>')


def domain_xml(server, name, nics, port_ids=(), nova=True):
    ports = ''.join(f'<nova:port uuid="{each}"/>' for each in port_ids)
    metadata = (
        '<metadata><nova:instance '
        'xmlns:nova="http://openstack.org/xmlns/libvirt/nova/1.1">'
        f'<nova:name>{saxutils.escape(name)}</nova:name>'
        f'<nova:ports>{ports}</nova:ports></nova:instance></metadata>')
    return (
        f'<domain type="test"><name>instance-{server[:8]}</name>'
        f'<uuid>{server}</uuid>{metadata if nova else ""}'
        '<memory>1024</memory><os><type>hvm</type></os>'
        f'<devices>{"".join(nics)}</devices></domain>')


class Cloud(fixtures.Fixture):
    """Keystone's login, and Nova's and Neutron's reads, on loopback."""

    def _setUp(self):
        self.ports = {}
        self.networks = set()
        self.hosts = [HOST]
        # Each agent's host, by its id.
        self.agents = {}
        # The second host of a port that is moving, by the port's id.
        self.inactive_bindings = {}
        # Where Nova's view of a server differs from "idle, and with its
        # ports", by the server's id.
        self.servers = {}
        self.admin = True
        self.password = PASSWORD
        # By the start of a path: the (status, body) to answer with.
        self.overrides = {}
        self.requests = []

        httpd = _Server(('127.0.0.1', 0), _Handler)
        httpd.cloud = self
        self.url = f'http://127.0.0.1:{httpd.server_port}'
        threading.Thread(
            target=httpd.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(httpd.server_close)
        self.addCleanup(httpd.shutdown)

    def nova_conf(self):
        return NOVA_CONF.format(host=HOST, url=self.url, password=PASSWORD)

    def clouds_yaml(self):
        return json.dumps({'clouds': {'mine': {
            'auth_type': 'v3password',
            'auth': {
                'auth_url': f'{self.url}/v3', 'user_id': 'admin',
                'password': PASSWORD, 'project_id': 'admin'}}}})

    def _build_index(self):
        index = collections.defaultdict(list)
        for port in self.ports.values():
            for field in ('id', 'device_id', 'mac_address', 'binding:host_id'):
                index[field, port[field]].append(port)
            if host := self.inactive_bindings.get(port['id']):
                index['binding:host_id', host].append(port)
        return index

    def login(self, request):
        user = request['auth']['identity']['password']['user']
        if user['password'] != self.password:
            return 401, {'error': {'message': 'Authentication is required.'}}
        endpoints = [{'interface': each, 'url': self.url}
                     for each in ('internal', 'public')]
        return 201, {'token': {
            'expires_at': '2999-01-01T00:00:00Z', 'methods': ['password'],
            'catalog': [{'type': each, 'endpoints': endpoints}
                        for each in ('network', 'compute')]}}

    def get(self, target):
        self.requests.append(target)
        for start, reply in self.overrides.items():
            if target.startswith(start):
                return reply
        url = parse.urlsplit(target)
        query = parse.parse_qs(url.query)
        if url.path == '/v2.0/ports':
            fields = query.pop('fields')
            [(field, values)] = query.items()
            index = self._build_index()
            return 200, {'ports': [
                self._view(port, fields)
                for value in values for port in index[field, value]]}
        if url.path == '/os-services':
            if not self.admin:
                return 403, {'forbidden': {'message': 'Not allowed.'}}
            return 200, {'services': [{'host': each} for each in self.hosts]}
        if url.path == '/v2.0/agents':
            return 200, {'agents': [
                {'id': agent} for agent, host in self.agents.items()
                if self.admin and [host] == query['host']]}
        if url.path.endswith('/bindings'):
            key = url.path.split('/')[-2]
            hosts = (self.ports[key]['binding:host_id'],
                     self.inactive_bindings.get(key))
            return 200, {'bindings': [
                {'host': each} for each in hosts if each]}
        collection, _, key = url.path.rpartition('/')
        if collection == '/v2.0/ports' and key in self.ports:
            return 200, {'port': self._view(self.ports[key], self.ports[key])}
        if collection == '/servers':
            return self._server(key)
        if key in self.networks and self.admin:
            return 200, {'network': {'provider:network_type': 'vxlan'}}
        kind = 'Port' if collection == '/v2.0/ports' else 'Network'
        return 404, {'NeutronError': {
            'type': f'{kind}NotFound', 'message': 'Not found', 'detail': ''}}

    def _server(self, key):
        for port in self._build_index()['device_id', key]:
            return 200, {'server': {
                'name': 'named-by-nova', 'OS-EXT-STS:vm_state': 'active',
                'OS-EXT-STS:task_state': None,
                'OS-EXT-SRV-ATTR:host': port['binding:host_id'],
                **self.servers.get(key, {})}}
        return 404, {'itemNotFound': {'message': 'Not found'}}

    def _view(self, port, fields):
        return {
            field: port[field] for field in fields
            if field in port and (self.admin or 'binding:' not in field)}


class _Server(http_server.ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(http_server.BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply(*self.server.cloud.get(self.path))

    def do_POST(self):
        body = self.rfile.read(int(self.headers['Content-Length']))
        self._reply(*self.server.cloud.login(json.loads(body)))

    def _reply(self, status, body):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header('Content-Type', 'application/json')
        self.send_header('Content-Length', str(len(data)))
        self.send_header('X-Subject-Token', 'a-token')
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
