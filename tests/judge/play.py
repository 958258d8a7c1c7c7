# SPDX-License-Identifier: Apache-2.0

"""Play a history, and note what became of each request and each port."""

import contextlib
import copy
import datetime
import os
import re
import time

from neutronclient.common import exceptions as neutron_exc

from nova.compute import utils as compute_utils
from nova import context
from nova.network import model
from nova import objects
from tests.judge import cloud as clouds
from tests.judge import guests
from tests.judge import observer
from tests.judge import revert
from tests.judge import simulation

IMAGE = '155d900f-4e14-4e4c-a73d-069cbf4541e6'
# Not round, so that a step never falls on the instant of one of Nova's timers.
STEP_SECONDS, EVENT_SECONDS = 3.0137, 0.4311
# Long enough for two sweeps. A request that lasts longer has failed.
PATIENCE = 700
# The compute API's method and arguments, and the state that it should lead to.
OPERATIONS = {
    'reboot': ('reboot', ['HARD'], 'active'),
    'soft-reboot': ('reboot', ['SOFT'], 'active'),
    'stop': ('stop', [True, False], 'stopped'),
    'start': ('start', [], 'active'),
    'pause': ('pause', [], 'paused'),
    'unpause': ('unpause', [], 'active'),
    'suspend': ('suspend', [], 'suspended'),
    'resume': ('resume', [], 'active'),
    'rescue': ('rescue', ['password', None, False], 'rescued'),
    'unrescue': ('unrescue', [], 'active'),
    'snapshot': ('snapshot', ['image'], None),
    'rebuild': ('rebuild', [IMAGE, 'password'], None),
    'resize': ('resize', [None, False], 'resized'),
    'confirm': ('confirm_resize', [], None),
    'revert-resize': ('revert_resize', [], None),
    'migrate': ('live_migrate', [None, None, None, None, True], None),
    'failed-migrate': ('live_migrate', [None, None, None, None, True], None),
    'evacuate': ('evacuate', [None, None], None),
    'shelve': ('shelve', [False], 'shelved_offloaded'),
    'unshelve': ('unshelve', [], 'active'),
    'destroy': ('delete', [], 'deleted'),
}


class Request:
    """What a user asked for, followed through the messages that it causes."""

    def __init__(self, step, port_id):
        self.verb, self._port_id = step.split()[0], port_id
        self._gate = dict(re.findall(r'(\w+):(\d+)', step))
        self.messages = []
        self.error, self.own_lock, self.id = None, 0, None

    def pass_gate(self, point):
        if point in self._gate:
            time.sleep(int(self._gate.pop(point)) + 0.2531)

    def waited_for_lock(self, name, seconds):
        if self._port_id and self._port_id in name:
            self.own_lock += seconds

    def follow(self, receiver, reply, is_cast):
        self.messages.append((receiver, reply, is_cast))

    def is_handled(self):
        """Tell whether every message has been. Note the error of a cast."""
        for receiver, reply, is_cast in self.messages:
            if not reply.ready() and receiver.alive:
                return False
            if is_cast and not self.error:
                self.error = reply.wait()[1] if reply.ready() else 'killed'
        return True


class Play:

    def __init__(self, cloud, stock):
        self.cloud, self.neutron = cloud, cloud.neutron
        self._other_code = list(revert.differences(stock))
        self.servers, self.ports = {}, {}
        self._observer = observer.Observer(self)
        # When each port was deleted, by anyone. A restore deletes none.
        self.deleted = {}
        self._backups, self._lost = [], {}
        self.requests, self.looks = [], []
        # By request id. Nothing else tells that a snapshot has failed.
        self._faults = {}
        simulation.wrap(
            compute_utils, 'add_instance_fault_from_exc', self._note_fault)
        self.neutron.create_port = lambda body: {
            'port': self._add_port('n', **body['port'])}
        simulation.wrap(self.neutron, 'delete_port', self._note_delete)
        simulation.wrap(self.neutron, 'update_port', self._update_port)
        simulation.wrap(self.neutron, 'create_port_binding', self._bind)
        simulation.spawn(simulation.CONTROLLER, None, self._send_events)

    def _context(self):
        return context.RequestContext(
            'fake', self.neutron.tenant_id, is_admin=True, roles=['admin'],
            auth_token='token')

    def _load(self, server_id):
        return self.cloud.compute_api.get(
            self._context(), server_id,
            expected_attrs=['flavor', 'migration_context'])

    def _note_fault(self, real, user, instance, fault, *args, **kwargs):
        self._faults[user.request_id] = fault
        real(user, instance, fault, *args, **kwargs)

    # Neutron

    def _add_port(self, name, **fields):
        serial = ord(name)
        created = datetime.datetime.utcfromtimestamp(time.time())
        fields.update(
            # Nova sorts ports by id, so that has to be the same on each tree.
            id='%04d%04d-0000-4000-8000-000000000000' % (
                serial, len(self._backups)),
            mac_address='fa:16:3e:00:00:%02x' % ord(name.replace('m', 'h')),
            revision_number=1,
            created_at=created.strftime('%Y-%m-%dT%H:%M:%SZ'))
        if name == 'h':
            fields['binding:vif_details'] = {'ovs_hybrid_plug': True}
        if name in observer.KBPS:
            fields['resource_request'] = {'required': [], 'resources': {
                clouds.BANDWIDTH: observer.KBPS[name]}}
        if name in 'vw':
            fields.update({
                'network_id': self.neutron.network_2['id'],
                'binding:vnic_type': 'direct', 'binding:vif_type': 'hw_veb',
                'binding:vif_details': {'vlan': 100}})
        self.ports[name] = self.neutron.add_port(**fields)
        return self.ports[name]

    def _update_port(self, real, port_id, body, revision_number=None):
        port = self.neutron._require(port_id)
        if revision_number not in (None, port['revision_number']):
            raise neutron_exc.NeutronClientException(status_code=412)
        port['revision_number'] += 1
        return real(port_id, body)

    def _note_delete(self, real, port_id, **kwargs):
        real(port_id, **kwargs)
        for name, port in self.ports.items():
            if port['id'] == port_id:
                self.deleted.setdefault(name, simulation.now())

    def _send_events(self):
        while True:
            time.sleep(EVENT_SECONDS)
            if self.neutron.events:
                events, self.neutron.events = self.neutron.events, []
                simulation.spawn(
                    simulation.CONTROLLER, None, self._post_events, events)

    def _post_events(self, events):
        servers = {uuid: self._load(uuid) for uuid in self.servers.values()
                   if self._observer.server(uuid)['host']}
        events = [objects.InstanceExternalEvent(
            name=event['name'], tag=event['tag'], status='completed', data={},
            instance_uuid=event['server_uuid'])
            for event in events if event['server_uuid'] in servers]
        self.cloud.compute_api.external_instance_event(
            self._context(), list(servers.values()), events)

    def _back_up(self):
        self._backups.append((simulation.now(), copy.deepcopy(
            (self.neutron._ports, self.neutron._port_bindings))))

    # The steps that are no request to Nova

    def do_wait(self, seconds):
        time.sleep(int(seconds))

    def do_guest(self, server, mood):
        guests.moods[self.servers[server]] = mood

    def do_fail(self, service, seconds, how='fail'):
        self.cloud.faults[service] = how, simulation.now() + int(seconds) + .07

    def do_hang(self, service, seconds):
        self.do_fail(service, seconds, 'hang')

    def do_delete(self, name):
        if self.ports.get(name, {}).get('id') in self.neutron._ports:
            self.neutron.delete_port(self.ports[name]['id'])

    def do_delete_silently(self, name):
        events = list(self.neutron.events)
        self.do_delete(name)
        self.neutron.events = events

    def do_restore(self, age):
        neutron = self.neutron
        ports, bindings = copy.deepcopy([
            dump for index, (taken, dump) in enumerate(self._backups)
            if not index or taken <= simulation.now() - int(age)][-1])
        self._lost.update({
            port_id: (port, neutron._port_bindings[port_id])
            for port_id, port in neutron._ports.items()
            if port_id not in ports})
        neutron._ports, neutron._port_bindings = ports, bindings

    def do_recover(self):
        while self._lost:
            port_id, (port, bindings) = self._lost.popitem()
            self.neutron._ports[port_id] = port
            self.neutron._port_bindings[port_id] = bindings

    def do_refresh(self, server):
        self.neutron.events.append({'name': 'network-changed', 'tag': None,
                                    'server_uuid': self.servers[server]})

    def do_forget(self, server):
        objects.InstanceInfoCache(
            self._context(), instance_uuid=self.servers[server],
            network_info=model.NetworkInfo()).save()

    def do_heal(self, server):
        self.do_audit(server, '_heal_instance_info_cache')

    def _host(self, server):
        return self._observer.server(self.servers[server])['host'] or 'host1'

    def do_strand(self, server):
        """Leave inactive bindings on the other host, as a failed move may."""
        host, = set(clouds.HOSTS) - {self._host(server)}
        for port_id, port in self.neutron._ports.items():
            if port.get('device_id') == self.servers[server]:
                self.neutron._port_bindings[port_id][host] = {
                    'host': host, 'status': 'INACTIVE', 'stranded': True}

    def _bind(self, real, port_id, body):
        # Only those: unlike Neutron, the fake keeps one after a cold move.
        bindings = self.neutron._port_bindings.get(port_id, {})
        if 'stranded' in bindings.get(body['binding']['host'], ()):
            raise neutron_exc.Conflict()
        return real(port_id, body)

    def do_audit(self, server, task='update_available_resource'):
        host = self._host(server)
        if self.cloud.is_up[host]:
            simulation.spawn(
                self.cloud.processes[host], None,
                getattr(self.cloud.computes[host].manager, task),
                context.get_admin_context())

    def do_kill(self, server):
        self.cloud.kill(self._host(server))

    def do_restart(self, server):
        """Start the services that are down, or else restart the server's."""
        down = [host for host, process in self.cloud.processes.items()
                if not process.alive]
        for host in down or [self._host(server)]:
            self.cloud.restart(host)

    def do_revert(self, wanted=True):
        if self.cloud.is_reverted != wanted:
            self.cloud.is_reverted = wanted
            self._other_code = revert.swap(self._other_code)
            for host in clouds.HOSTS:
                self.cloud.restart(host)

    def do_apply(self):
        self.do_revert(False)

    # Requests

    def _send(self, verb, server, name):
        api, user = self.cloud.compute_api, self._context()
        simulation.request().id = user.request_id
        # For a port, the API leaves the flavor to be loaded on first use.
        instance = (api.get(user, self.servers[server]) if name
                    else self._load(self.servers[server]))
        if verb == 'detach':
            api.detach_interface(user, instance, self.ports[name]['id'])
        elif verb != 'attach':
            method, arguments, _state = OPERATIONS[verb]
            getattr(api, method)(user, instance, *arguments)
        elif name in self.ports or name != 'n':
            api.attach_interface(
                user, instance, None, self.ports[name]['id'], None)
        else:
            api.attach_interface(
                user, instance, self.neutron.network_1['id'], None, None)

    def _ask(self, note, verb, server, name):
        def state():
            return self._observer.server(self.servers[server])

        request, before = simulation.request(), state()
        try:
            self._send(verb, server, name)
        except Exception as error:
            request.error = error
        note['refused'] = bool(request.error and not request.messages)
        is_server_operation = not (name or request.error)
        for _ in range(4 * PATIENCE):
            time.sleep(0.25)
            if request.is_handled() and not (
                    is_server_operation and state()['task']):
                break
        else:
            request.error = 'no end'
        after = state()
        request.error = request.error or self._faults.get(request.id)
        if is_server_operation and (
            after['state'] == 'error' or
            OPERATIONS[verb][2] not in (None, after['state']) or
            verb in ('migrate', 'evacuate') and after['host'] == before['host']
        ):
            request.error = request.error or 'left %(state)s' % after
        port = self.neutron._ports.get(self.ports.get(name, {}).get('id'), {})
        note['astray'] = (
            verb == 'attach' and not request.error and
            after['state'] == 'resized' and
            port.get('binding:host_id') == before['host'] != after['host'])
        if isinstance(request.error, Exception):
            request.error = '%s: %.150s' % (
                type(request.error).__name__, request.error)
        note.update(end=simulation.now(), own_lock=request.own_lock,
                    error=request.error, state=after['state'])

    def step(self, step):
        self._back_up()
        since = simulation.now()
        verb, *words = [word for word in step.split() if ':' not in word]
        if verb in ('attach', 'detach', *OPERATIONS):
            server, name = [*words, None][:2]
            if verb == 'attach' and name not in (*self.ports, 'n'):
                with contextlib.suppress(neutron_exc.MacAddressInUseClient):
                    self._add_port(name)
            note = {'step': step, 'server': server, 'port': name,
                    'start': since}
            self.requests.append(note)
            request = Request(step, self.ports.get(name, {}).get('id'))
            simulation.spawn(simulation.CONTROLLER, request, self._ask,
                             note, verb, server, name)
        else:
            getattr(self, 'do_' + verb.replace('-', '_'))(*words)
        time.sleep(STEP_SECONDS)
        self.looks.append({'since': since, 'time': simulation.now(),
                           'after': step, **self._observer.look()})

    def _finish_requests(self):
        while not all('end' in note for note in self.requests):
            time.sleep(PATIENCE)

    # Histories

    def _boot(self, server, name):
        self._back_up()
        user, port = self._context(), self._add_port(name)
        (instance,), _reservation = self.cloud.compute_api.create(
            user, objects.Flavor.get_by_flavor_id(user, '1'), IMAGE,
            requested_host='host1', scheduler_hints={},
            requested_networks=objects.NetworkRequestList(
                objects=[objects.NetworkRequest(port_id=port['id'])]))
        self.servers[server] = instance.uuid
        os.mkdir(instance.uuid)
        time.sleep(STEP_SECONDS)

    def _prepare(self, *steps):
        for step in steps:
            self.step(step)
        failed = [note for note in self.requests if note.get('error', True)]
        if failed:
            raise AssertionError('The set-up failed: %s' % failed)

    def set_up(self):
        """Make the servers. A rehearsal first fills SQLAlchemy's caches."""
        self._boot('s', 'k')
        self._prepare(
            'attach s v', 'attach s a', 'detach s a', 'reboot s', 'migrate s',
            'resize s', 'confirm s', 'delete v', 'destroy s', 'delete k',
            'delete a')
        for history in self.servers, self.ports, self.deleted:
            history.clear()
        self._backups[:] = [(0, self._backups[0][1])] * len(self._backups)
        self._boot('s', 'k')
        self._boot('t', 'j')
        self._prepare('wait 1000', 'attach s h', 'attach t v', 'wait 1000')
        self.requests, self.looks = [], []
        self.cloud.calls.clear()

    def run(self, steps):
        """Play the steps, let all come to rest, and reboot the servers."""
        for step in steps:
            self.step(step)
        if not all(process.alive for process in self.cloud.processes.values()):
            self.step('restart s')
        for step in ('wait 200', 'guest s quick', 'guest t quick',
                     'wait %d' % PATIENCE, 'recover', 'reboot s', 'reboot t'):
            self.step(step)
        self._finish_requests()
        return {'requests': self.requests, 'looks': self.looks,
                'deleted': self.deleted, 'calls': self.cloud.calls['neutron']}
