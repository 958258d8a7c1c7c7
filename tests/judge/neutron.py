# SPDX-License-Identifier: Apache-2.0

"""A Neutron that notes what it is asked, and can crash or be restored."""

import copy
import datetime
import functools
import json
import time
import types

import eventlet
from keystoneauth1 import exceptions as keystone_exc
from neutronclient.common import exceptions as neutron_exc

from nova.tests.fixtures import neutron_ports
from tests.judge import outages
from tests.judge import simulation

BANDWIDTH = 'NET_BW_EGR_KILOBIT_PER_SEC'
# Each port's bandwidth is one digit of its server's allocation.
KBPS = {'q': 1, 'v': 10, 'w': 100}
# The gates before and after a call.
GATES = {'update_port': ('bind', 'bound'),
         'create_port_binding': ('bind', 'bound'),
         'activate_port_binding': ('activate', 'activated')}


class _Client:
    """Hands every call to a function, with the caller's timeout."""

    def __init__(self, call):
        self._call = call
        self.httpclient = types.SimpleNamespace(
            session=types.SimpleNamespace(timeout=None))

    def __getattr__(self, method):
        def call(*args, **kwargs):
            with eventlet.Timeout(self.httpclient.session.timeout,
                                  keystone_exc.ConnectTimeout):
                return self._call(method, args, kwargs)

        return call


class Neutron(neutron_ports.NeutronPortsFixture):

    def __init__(self, test):
        super().__init__(test)
        self.outage = outages.Outage('neutron')
        # Each port as it was made, by its name in the histories.
        self.named = {}
        # Called with a port's name, just before the port is deleted.
        self.on_delete = lambda name: None
        self.call_count = 0
        self.writes = []
        # The reads of users' requests that met an outage, and those that are
        # to be answered in spite of it.
        self.hindered_reads, self.spared_reads = [], []
        self._crashes = 0
        self._backups, self._lost = [], {}

    # Calls

    def _get_client(self, context, admin=False):
        # Only an admin can ask for these, and Neutron shows an admin more.
        verb = getattr(simulation.request(), 'verb', '')
        admin = admin or verb.endswith(('migrate', 'evacuate'))
        return _Client(functools.partial(
            self._call, context, super()._get_client(context, admin)))

    def _call(self, context, client, method, args, kwargs):
        self.call_count += 1
        if method.startswith(('show_', 'list_')):
            self._meet_outage(context, json.dumps(
                [method, args, kwargs], sort_keys=True, default=sorted))
            return getattr(client, method)(*args, **kwargs)
        return self._write(client, method, args, kwargs)

    def _meet_outage(self, context, question):
        request = simulation.request_of(context)
        if request and self.outage.is_on():
            read = [round(simulation.now(), 2), request.id, question]
            if read in self.spared_reads:
                return
            self.hindered_reads.append(read)
        self.outage.meet()

    def _write(self, client, method, args, kwargs):
        before, after = GATES.get(method, (None, None))
        simulation.hold(before)
        write = [method, *copy.deepcopy(args), copy.deepcopy(kwargs.get(
            'body'))]
        self.writes.append(write)
        try:
            self.outage.meet()
            answer = getattr(client, method)(*args, **kwargs)
        except Exception as error:
            write.append(type(error).__name__)
            raise
        crashes = self._crashes
        simulation.hold(after)
        if self._crashes != crashes:
            raise keystone_exc.ConnectFailure()
        return answer

    def crash(self, seconds):
        """Go down. Writes that were done, but not yet answered, never are."""
        self._crashes += 1
        self.outage.begin('fail', seconds)

    # Ports

    def find(self, name):
        """Return the port as it is now, or None if it does not exist."""
        return self._ports.get(self.named.get(name, {}).get('id'))

    def bindings(self, port_id):
        return self._port_bindings.get(port_id, {})

    def add_named_port(self, name, **fields):
        """Make one of the ports that histories.py describes."""
        created = datetime.datetime.utcfromtimestamp(time.time())
        fields.update(
            # Nova sorts ports by id, so that has to be the same on each tree.
            id='%04d%04d-0000-4000-8000-000000000000' % (
                ord(name), len(self._backups)),
            mac_address='fa:16:3e:00:00:%02x' % ord(name.replace('m', 'h')),
            revision_number=1,
            created_at=created.strftime('%Y-%m-%dT%H:%M:%SZ'))
        if name == 'h':
            fields['binding:vif_details'] = {'ovs_hybrid_plug': True}
        if name in KBPS:
            fields['resource_request'] = {
                'required': [], 'resources': {BANDWIDTH: KBPS[name]}}
        if name in 'vw':
            fields.update({
                'network_id': self.network_2['id'],
                'binding:vnic_type': 'direct', 'binding:vif_type': 'hw_veb',
                'binding:vif_details': {'vlan': 100}})
        self.named[name] = self.add_port(**fields)
        return self.named[name]

    def create_port(self, body=None):
        return {'port': self.add_named_port('n', **body['port'])}

    def update_port(self, port_id, body=None, revision_number=None):
        port = self._require(port_id)
        if revision_number not in (None, port['revision_number']):
            raise neutron_exc.NeutronClientException(status_code=412)
        port['revision_number'] += 1
        former_host, _binding = self._get_active_binding(port_id)
        answer = super().update_port(port_id, body)
        # Neutron moves the active binding. Nova's fixture leaves a copy.
        if body['port'].get('binding:host_id', former_host) != former_host:
            self.bindings(port_id).pop(former_host, None)
        return answer

    def create_port_binding(self, port_id, body):
        if body['binding']['host'] in self.bindings(port_id):
            raise neutron_exc.Conflict()
        return super().create_port_binding(port_id, body)

    def delete_port(self, port_id, **params):
        self._require(port_id)
        for name, port in self.named.items():
            if port['id'] == port_id:
                self.on_delete(name)
        super().delete_port(port_id, **params)

    def port_plugged(self, port_id):
        """Act as the agent. Return whether it has wired the port."""
        super().port_plugged(port_id)
        server = self._ports.get(port_id, {}).get('device_id')
        if server:
            self.events.append({'name': 'network-vif-plugged', 'tag': port_id,
                                'server_uuid': server})
        return port_id in self._ports

    # Backups

    def back_up(self):
        self._backups.append((simulation.now(), copy.deepcopy(
            (self._ports, self._port_bindings))))

    def forget_the_past(self):
        self.named.clear()
        self.writes.clear()
        # Their number goes into the ids of ports, so it may not fall.
        self._backups = [self._backups[0]] * len(self._backups)

    def restore(self, age):
        """Go back to the newest backup of this age, or else to the first.

        :returns: whether that has lost a port
        """
        old_enough = [backup for backup in self._backups
                      if backup[0] <= simulation.now() - age]
        _taken, dump = old_enough[-1] if old_enough else self._backups[0]
        ports, bindings = copy.deepcopy(dump)
        lost = {port_id: (port, self._port_bindings[port_id])
                for port_id, port in self._ports.items()
                if port_id not in ports}
        self._lost.update(lost)
        self._ports, self._port_bindings = ports, bindings
        return bool(lost)

    def recover(self):
        """Bring back the ports that restores have lost."""
        while self._lost:
            port_id, (port, bindings) = self._lost.popitem()
            self._ports[port_id] = port
            self._port_bindings[port_id] = bindings
