# SPDX-License-Identifier: Apache-2.0

"""Make users' requests to Nova, and follow each until it has been handled."""

import re
import time

from nova.compute import utils as compute_utils
from nova import context
from nova import objects
from tests.judge import simulation

IMAGE = '155d900f-4e14-4e4c-a73d-069cbf4541e6'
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

    def __init__(self, number, step):
        self.id, self.step = 'req-%d' % number, step
        words = [word for word in step.split() if ':' not in word]
        self.verb, self.server, self.port = [*words, None][:3]
        self._gate = dict(re.findall(r'(\w+):(\d+)', step))
        self.messages = []
        self.start, self.end = simulation.now(), None
        self.answer = self.error = self.state = None
        self.is_refused = False

    def pass_gate(self, point):
        if point in self._gate:
            time.sleep(int(self._gate.pop(point)) + 0.2531)

    def follow(self, receiver, reply, is_cast):
        self.messages.append((receiver, reply, is_cast))

    def is_running(self):
        """Tell whether a living service is at work on one of its messages."""
        return any(receiver.alive and not reply.ready()
                   for receiver, reply, _is_cast in self.messages)

    def error_of_a_cast(self):
        for receiver, reply, is_cast in self.messages:
            if is_cast and reply.ready() and reply.wait()[1]:
                return reply.wait()[1]
            if is_cast and not reply.ready() and not receiver.alive:
                return 'killed'
        return None

    def record(self):
        error = self.error
        if isinstance(error, Exception):
            error = '%s: %.150s' % (type(error).__name__, error)
        return {'step': self.step, 'verb': self.verb, 'server': self.server,
                'port': self.port, 'start': self.start, 'end': self.end,
                'answer': self.answer, 'error': error, 'state': self.state,
                'refused': self.is_refused}


class User:

    def __init__(self, cloud, observer):
        self._api, self._neutron = cloud.compute_api, cloud.neutron
        self._servers, self._observer = cloud.servers, observer
        self.requests = []
        self._count = 0
        # By request id. Nothing else tells that a snapshot has failed.
        self._faults = {}
        simulation.wrap(
            compute_utils, 'add_instance_fault_from_exc', self._note_fault)

    def _note_fault(self, real, user, instance, fault, *args, **kwargs):
        self._faults[user.request_id] = fault
        real(user, instance, fault, *args, **kwargs)

    def context(self, request_id=None):
        return context.RequestContext(
            'fake', self._neutron.tenant_id, is_admin=True, roles=['admin'],
            auth_token='token', request_id=request_id)

    def load(self, server_id):
        return self._api.get(self.context(), server_id,
                             expected_attrs=['flavor', 'migration_context'])

    def boot(self, server, port_id):
        user = self.context()
        (instance,), _reservation = self._api.create(
            user, objects.Flavor.get_by_flavor_id(user, '1'), IMAGE,
            requested_host='host1', scheduler_hints={},
            requested_networks=objects.NetworkRequestList(
                objects=[objects.NetworkRequest(port_id=port_id)]))
        self._servers[server] = instance.uuid

    def ask(self, step):
        """Begin a request, and return at once."""
        self._count += 1
        request = Request(self._count, step)
        self.requests.append(request)
        simulation.spawn(simulation.CONTROLLER, request, self._follow, request)

    def _send(self, request):
        api, user = self._api, self.context(request.id)
        uuid = self._servers[request.server]
        if request.verb in OPERATIONS:
            method, arguments, _state = OPERATIONS[request.verb]
            getattr(api, method)(user, self.load(uuid), *arguments)
            return
        # For a port, the API leaves the flavor to be loaded on first use.
        instance, ports = api.get(user, uuid), self._neutron.named
        if request.verb == 'detach':
            api.detach_interface(user, instance, ports[request.port]['id'])
        elif request.port == 'n' and 'n' not in ports:
            request.answer = api.attach_interface(
                user, instance, self._neutron.network_1['id'], None, None)
        else:
            request.answer = api.attach_interface(
                user, instance, None, ports[request.port]['id'], None)

    def _follow(self, request):
        def server():
            return self._observer.server(self._servers[request.server])

        before = server()
        try:
            self._send(request)
        except Exception as error:
            request.error, request.is_refused = error, not request.messages
        has_task = request.verb in OPERATIONS and not request.error
        for _ in range(4 * PATIENCE):
            time.sleep(0.25)
            if not (request.is_running() or has_task and server()['task']):
                break
        else:
            request.error = 'no end'
        after = server()
        request.error = (request.error or request.error_of_a_cast() or
                         self._faults.get(request.id))
        if has_task and not _has_worked(request.verb, before, after):
            request.error = request.error or 'left %(state)s' % after
        request.end, request.state = simulation.now(), after['state']


def _has_worked(verb, before, after):
    if verb in ('migrate', 'evacuate') and after['host'] == before['host']:
        return False
    _method, _arguments, goal = OPERATIONS[verb]
    return after['state'] != 'error' and goal in (None, after['state'])
