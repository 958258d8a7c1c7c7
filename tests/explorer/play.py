# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""One scenario, with its threads in the scheduler's hands."""

import copy
import functools
import itertools

from nova import exception
from nova import objects
from nova.tests.functional.interfaces import test_resources
from tests.explorer import guests
from tests.explorer import operations
from tests.explorer import outcome
from tests.explorer import points
from tests.explorer import scenarios
from tests.explorer import scheduler as s
from tests.explorer import threads
from tests.explorer import world

# Words in the names of the fix's periodic tasks.
TICK, SWEEP = 'interface_teardown', 'orphaned_interfaces'
# Some steps wait until they have seen the same thing two ticks apart.
TICKS = (TICK,) * 5
AFTERMATH = (SWEEP, TICK, SWEEP, TICK, SWEEP, *TICKS)
LATER = 'later'
ASKS = 'nova-api takes the request'
# Ahead of these a thread may be about to ask Neutron.
ASKS_NEUTRON = ('Neutron', 'lock', 'starts', 'lets time pass', ASKS)


class Play:

    def __init__(self, cloud):
        self.cloud = cloud
        self.neutron = cloud.neutron
        self.scheduler = s.Scheduler()
        self.ports = {'K': cloud.neighbour}
        # For each event, whether the server that came with it had X cached.
        self.events_saw_port = []
        # What a restore of Neutron's database would bring back.
        self._backup = None
        # Where X was when it came back.
        self.restored_with = None
        # Whether a sweep began while X had no tap in a running guest.
        self.swept_in_silence = False
        # What went wrong for a while, though the end may not show it.
        self.passing_harms = set()
        guests.install(self._is_wired)
        self.threads = threads.Threads(
            self.scheduler, cloud.find_manager, self._name_ports)
        self._points = points.Points(
            self.scheduler, self.neutron, self._name_ports)

    def _name_ports(self, text):
        return [name for name, port in self.ports.items()
                if port['id'] in text or port['mac_address'] in text]

    def _is_wired(self, tap):
        wired = [*self.neutron._ports]
        if self.scenario.fate == 'stale' and 'X' in self.ports:
            wired.append(self.ports['X']['id'])
        return any(port_id[:11] in tap for port_id in wired)

    @property
    def is_hardened(self):
        return any(TICK in name
                   for name, _task in self.cloud.manager._periodic_tasks)

    @property
    def was_deleted(self):
        return self._backup is not None

    def has_succeeded(self, name):
        return self.scheduler.victim != s.CRASH and any(
            actor.name == name and actor.over and not actor.error and
            not actor.was_refused for actor in self.scheduler.actors)

    # Before

    def rehearse(self):
        """Fill the caches of SQLAlchemy and others, once for all schedules."""
        cloud = self.cloud
        server, cloud.server = cloud.server, cloud.stand_in
        self.scenario = scenarios.Scenario('rest+kept+resources+migrate')
        self.ports = {'X': cloud.qos_port(1, **cloud.sriov())}
        for function in (
            lambda: self._attach('X'), self._refresh, self._detach,
            lambda: self._attach('X'), self._delete, self._send_event,
            lambda: self.run_tasks(*AFTERMATH), lambda: outcome.Outcome(self),
            *(functools.partial(getattr(operations, name), self) for name in (
                'reboot', 'snapshot', 'volume', 'revert', 'migrate',
                'destroy')),
            lambda: self.run_tasks(*AFTERMATH),
        ):
            self.do('rehearsal', function)
        cloud.server, self.ports = server, {'K': cloud.neighbour}
        self._start_afresh()

    def _start_afresh(self):
        for actor in self.scheduler.actors:
            if actor.error:
                raise actor.error
        for history in (
                self.scheduler.actors, self.scheduler.timeline,
                self.neutron.events, self.events_saw_port, self.passing_harms):
            history.clear()
        self._backup = None

    def prepare(self, name):
        self.scenario = scenarios.Scenario(name)
        self._add_ports()
        for name in 'K', 'X':
            if self.ports.get(name) not in (None, self.cloud.neighbour) and (
                    name == 'K' or self.scenario.work in ('detach', 'rest')):
                self.do('setup', functools.partial(self._attach, name))
        self._start_afresh()
        if scenarios.WEAK in self.scenario:
            points.wrapped(type(self.neutron), 'show_port', _hide).start()
            points.wrapped(type(self.neutron), 'list_ports', _hide).start()
        self._points.unshared = [
            ' K', 'PciDevice.save', 'undefine',
            *['Pci', 'PCI'] * (not self.scenario.has_vfs),
            *['Placement'] * (not self.scenario.has_bandwidth)]
        self._spawn_all()

    def _add_ports(self):
        cloud, scenario = self.cloud, self.scenario
        # Nova sorts ports by id, so the same ids give the same schedule.
        ids = ('%08d-0000-4000-8000-000000000000' % (11111111 * number)
               for number in itertools.count(1))
        fields = cloud.sriov() if scenario.has_vfs else {}
        if 'hybrid' in scenario:
            fields = {'binding:vif_details': {'ovs_hybrid_plug': True}}
        for name, amount in scenarios.BANDWIDTH.items():
            if name == 'X' and scenario.work == 'network':
                continue
            if scenario.has_bandwidth:
                self.ports[name] = cloud.qos_port(
                    amount, id=next(ids), **fields)
            elif name != 'K' or scenario.has_vfs:
                self.ports[name] = self.neutron.add_port(
                    id=next(ids), **fields)
        if scenario.work == 'network':
            add_port = self.neutron.add_port
            self.neutron.add_port = lambda **fields: self.ports.setdefault(
                'X', add_port(id=next(ids), **fields))

    def _spawn(self, name, function, *point, **more):
        self.scheduler.spawn(name, function, s.Point(*point, **more))

    def _spawn_all(self):
        spawn, scenario = self._spawn, self.scenario

        def exists():
            return 'X' in self.ports

        if scenario.work == 'detach':
            spawn('detach', self._detach, ASKS)
        elif scenario.work != 'rest':
            spawn('attach', functools.partial(self._attach, 'X'), ASKS)
        if scenario.operation:
            spawn(scenario.operation, functools.partial(
                getattr(operations, scenario.operation), self), ASKS)
        if scenario.fate == 'wrong':
            spawn('event', self._send_event, ASKS, exists)
        elif scenario.fate != 'kept':
            spawn('user', self._delete, 'deletes X', exists, meets=(
                '' if scenario.fate in ('prompt', 'back') else ASKS_NEUTRON))
        for count in range({'late': 1, 'twice': 2}.get(scenario.fate, 0)):
            spawn('event', self._send_event, ASKS, lambda count=count: (
                self.neutron.events and len(self.events_saw_port) >= count))
        if scenario.fate in ('back', 'stale'):
            spawn('restore', self._restore, 'brings X back', self._may_restore,
                  meets=ASKS_NEUTRON)
        if 'refresh' in scenario:
            spawn('refresh', self._refresh, 'loads the server')
        if 'changed' in scenario:
            spawn('changed', functools.partial(
                self._send_event, 'network-changed'), ASKS, exists)
        if 'sweep' in scenario:
            spawn('sweep', self._sweep_twice, 'starts')
        if 'second' in scenario:
            spawn('second', functools.partial(self._attach, 'Y'), ASKS)
        if 'raise' in scenario:
            spawn('raise', self._raise_bandwidth, "raises K's allocation")

    # Running

    def run(self, choose):
        self.scheduler.run(choose, self._crash, self._watch)

    def do(self, name, function):
        """Run one more thread, and its jobs, undisturbed."""
        self._spawn(name, function, 'starts')
        self.scheduler.run(watch=self._watch)

    def let_time_pass(self, *tasks):
        """Run periodic tasks, and tell whether they have changed anything."""
        before = len(self.scheduler.timeline)
        self.do(LATER, functools.partial(self.run_tasks, *tasks))
        return any(step.action.startswith(tuple(points.ERRORS)) and
                   not points.is_read(step.action)
                   for step in self.scheduler.timeline[before:])

    def audit_resources(self):
        """Save any PCI device that a host had failed to, as its audit does."""
        for host in self.hosts:
            tracker = self.cloud.find_manager('compute', host).rt.pci_tracker
            tracker.save(self.cloud.ctxt)

    def _watch(self):
        self.passing_harms.update(outcome.passing_harms(self))

    def _crash(self, host):
        def start():
            with self.threads.on(host):
                self.cloud.start_again(host)

        self.threads.kill(host)
        # In one step, as a service takes no request until it is up.
        self.scheduler.step(
            self.scheduler.spawn('restart', start, s.Point(points.STARTS_UP)))

    # The threads

    def load(self):
        return self.cloud.load('flavor')

    def ask(self, method, *args, **kwargs):
        """Make a request of nova-api, and see its messages through."""
        actor = self.scheduler.running
        if actor.point.action not in (ASKS, 'starts'):
            self.scheduler.point(ASKS, is_pause=True)
        try:
            getattr(self.cloud.compute_api, method)(
                self.cloud.user, self.load(), *args, **kwargs)
        except (exception.InstanceInvalidState, exception.InstanceNotFound):
            if actor.point.action != ASKS:
                raise
            actor.was_refused = True
        actor.handle_casts()

    def _attach(self, name):
        port = self.ports.get(name)
        self.ask('attach_interface',
                 None if port else self.neutron.network_1['id'],
                 port and port['id'], None, tag=port and port['id'][:8])

    def _detach(self):
        self.ask('detach_interface', self.ports['X']['id'])

    def _delete(self):
        port_id = self.ports['X']['id']
        # A failed attach deletes the port that it made.
        if port_id not in self.neutron._ports:
            return
        self._backup = copy.deepcopy((
            self.neutron._ports[port_id],
            self.neutron._port_bindings.get(port_id, {})))
        self.neutron.delete_port(port_id)
        if self.scenario.fate in ('prompt', 'back') and self.neutron.events:
            self._send_event()

    def _may_restore(self):
        """Wait for whoever is acting on Neutron's word that X is gone.

        Nothing could stop them, so such a schedule would show nothing.
        """
        since = itertools.dropwhile(
            lambda step: step.actor != 'user', self.scheduler.timeline)
        told = {'user', *(
            step.actor for step in since if step.action.startswith('Neutron')
            if step.actor in ('attach', 'detach'))}
        return self._backup and not any(
            actor.is_job or actor.name in told
            for actor in self.scheduler.unfinished())

    def _restore(self):
        port_id = self.ports['X']['id']
        self.neutron._ports[port_id], bindings = self._backup
        self.neutron._port_bindings[port_id] = bindings
        self.restored_with = outcome.Outcome(self).traces['X']

    def _send_event(self, name='network-vif-deleted'):
        port_id = self.ports['X']['id']
        try:
            instance = self.cloud.load('migration_context')
        except exception.InstanceNotFound:
            return
        if name == 'network-vif-deleted':
            self.events_saw_port.append(any(
                vif['id'] == port_id for vif in instance.get_network_info()))
        self.cloud.compute_api.external_instance_event(
            self.cloud.ctxt, [instance], [objects.InstanceExternalEvent(
                name=name, tag=port_id, instance_uuid=instance.uuid,
                status='completed', data={})])

    def _refresh(self):
        try:
            instance = self.cloud.load()
            with self.threads.on(instance.host):
                manager = self.cloud.find_manager('compute', instance.host)
                manager.network_api.get_instance_nw_info(
                    self.cloud.ctxt, instance, force_refresh=True)
        except (exception.InstanceNotFound,
                exception.InstanceInfoCacheNotFound):
            pass

    def _sweep_twice(self):
        for _ in range(2):
            self.swept_in_silence |= not outcome.has_tap(self, 'X')
            self.run_tasks(SWEEP)
        self.run_tasks(TICK)

    def _raise_bandwidth(self):
        """Neutron writes to Placement first, and commits the port after."""
        cloud, rc = self.cloud, test_resources.BANDWIDTH
        placement = cloud.manager.reportclient
        consumer = placement.get_allocs_for_consumer(
            cloud.ctxt, cloud.server['id'])
        for allocation in consumer['allocations'].values():
            if rc in allocation['resources']:
                allocation['resources'][rc] += scenarios.RAISE
                placement.put_allocations(
                    cloud.ctxt, cloud.server['id'], consumer)
                self.scheduler.point('commits K')
                request = self.neutron._ports[
                    self.ports['K']['id']]['resource_request']
                request['resources'][rc] += scenarios.RAISE

    def run_tasks(self, *words):
        """Run these periodic tasks on each host, each to its end."""
        actor = self.scheduler.running

        def jobs_are_over():
            return not any(other.is_job and other.family == actor.family
                           for other in self.scheduler.unfinished())

        for word, host in itertools.product(words, self.hosts):
            manager = self.cloud.find_manager('compute', host)
            for name, task in manager._periodic_tasks:
                if word in name:
                    with self.threads.on(host):
                        task(manager, self.cloud.ctxt)
                    if not jobs_are_over():
                        self.scheduler.point(
                            'lets time pass', jobs_are_over, has_timeout=True)

    @property
    def hosts(self):
        moves = self.scenario.operation in scenarios.MOVES
        return world.HOSTS if moves else world.HOSTS[:1]


def _hide(real, *args, **kwargs):
    """Answer as Neutron does to an account that has only the service role."""
    answer = real(*args, **kwargs)
    for port in answer.get('ports', [answer.get('port')]):
        port.pop('resource_request', None)
    return answer
