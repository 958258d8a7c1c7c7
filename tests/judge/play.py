# SPDX-License-Identifier: Apache-2.0

"""Play a history, and look at the cloud after each of its steps."""

import contextlib
import json
import time

from neutronclient.common import exceptions as neutron_exc

from nova import context
from nova.network import model
from nova import objects
from tests.judge import cloud as clouds
from tests.judge import disks
from tests.judge import facts
from tests.judge import guests
from tests.judge import observer
from tests.judge import simulation
from tests.judge import user

# Not round, so that a step never falls on the instant of one of Nova's timers.
STEP_SECONDS, EVENT_SECONDS = 3.0137, 0.4311


class Play:

    def __init__(self, cloud):
        self._cloud, self._neutron = cloud, cloud.neutron
        self._facts = facts.Facts(cloud)
        self._observer = observer.Observer(
            cloud, self._facts.nova, self._facts.placement)
        self._user = user.User(cloud, self._observer)
        self._looks, self._last_facts = [], {}
        # When each port was deleted, by anyone. A restore deletes none.
        self._deleted = {}
        # Each moment at which a port was lost, or deleted under its server.
        self._went_missing = []
        # The request that deleted each port, if it was Nova's doing.
        self._deleters = {}
        self._neutron.on_delete = self._note_delete
        simulation.spawn(simulation.CONTROLLER, None, self._send_events)

    def _note_delete(self, port):
        self._deleted.setdefault(port, simulation.now())
        self._deleters[port] = simulation.request()
        # Nova deletes ports too, and as a rule nothing uses them by then.
        is_being_attached = any(
            (request.verb, request.port) == ('attach', port)
            for request in self._user.requests
            if request.is_running() and request is not simulation.request())
        if is_being_attached or self._observer.is_in_a_guest(port):
            self._went_missing.append(simulation.now())

    def _note_what_deletes_left(self, look):
        """A request may delete its port, and then fail to let go of it.

        A server's delete does so with each port that its cache has lost.
        """
        for port, request in self._deleters.items():
            if request and request.end and (
                    look['ports'][request.server].get(port) or
                    self._observer.is_plugged(port)):
                self._went_missing.append(self._deleted[port])

    # Neutron's events

    def _send_events(self):
        while True:
            time.sleep(EVENT_SECONDS)
            if self._neutron.events:
                events, self._neutron.events = self._neutron.events, []
                simulation.spawn(
                    simulation.CONTROLLER, None, self._post_events, events)

    def _post_events(self, events):
        named = {event['server_uuid'] for event in events}
        servers = {
            uuid: self._user.load(uuid)
            for uuid in self._cloud.servers.values()
            if uuid in named and self._observer.server(uuid)['host']}
        events = [objects.InstanceExternalEvent(
            name=event['name'], tag=event['tag'], status='completed', data={},
            instance_uuid=event['server_uuid'])
            for event in events if event['server_uuid'] in servers]
        self._cloud.compute_api.external_instance_event(
            self._user.context(), list(servers.values()), events)

    # The steps that are no request to Nova

    def do_wait(self, seconds):
        time.sleep(int(seconds))

    def do_guest(self, server, mood):
        guests.moods[self._cloud.servers[server]] = mood

    def do_share(self):
        disks.share(clouds.HOSTS)

    def do_fail(self, service, seconds):
        self._cloud.outages[service].begin('fail', int(seconds))

    def do_hang(self, service, seconds):
        self._cloud.outages[service].begin('hang', int(seconds))

    def do_crash(self, _neutron, seconds):
        self._neutron.crash(int(seconds))

    def do_delete(self, name):
        port = self._neutron.find(name)
        if port:
            self._went_missing.append(simulation.now())
            self._neutron.delete_port(port['id'])

    def do_delete_silently(self, name):
        events = list(self._neutron.events)
        self.do_delete(name)
        self._neutron.events = events

    def do_restore(self, age):
        if self._neutron.restore(int(age)):
            self._went_missing.append(simulation.now())

    def do_recover(self):
        self._neutron.recover()

    def do_refresh(self, server):
        self._neutron.events.append({
            'name': 'network-changed', 'tag': None,
            'server_uuid': self._cloud.servers[server]})

    def do_forget(self, server):
        objects.InstanceInfoCache(
            self._user.context(), instance_uuid=self._cloud.servers[server],
            network_info=model.NetworkInfo()).save()

    def _host(self, server):
        uuid = self._cloud.servers[server]
        return self._observer.server(uuid)['host'] or 'host1'

    def _run_task(self, server, name):
        host = self._host(server)
        if self._cloud.is_up[host]:
            simulation.spawn(
                self._cloud.processes[host], None,
                getattr(self._cloud.computes[host].manager, name),
                context.get_admin_context())

    def do_heal(self, server):
        self._run_task(server, '_heal_instance_info_cache')

    def do_audit(self, server):
        self._run_task(server, 'update_available_resource')

    def do_kill(self, server):
        self._cloud.kill(self._host(server))

    def do_kill_other(self, server):
        other, = set(clouds.HOSTS) - {self._host(server)}
        self._cloud.kill(other)

    def do_restart(self, server):
        """Start the services that are down, or else restart the server's."""
        for host in self._cloud.dead_hosts() or [self._host(server)]:
            self._cloud.restart(host)

    def do_revert(self):
        self._cloud.set_reverted(True)

    def do_apply(self):
        self._cloud.set_reverted(False)

    # Histories

    def _step(self, step):
        self._neutron.back_up()
        verb, *words = step.split()
        if verb == 'attach' and words[1] not in (*self._neutron.named, 'n'):
            with contextlib.suppress(neutron_exc.MacAddressInUseClient):
                self._neutron.add_named_port(words[1])
        if verb in ('attach', 'detach', *user.OPERATIONS):
            self._user.ask(step)
        else:
            getattr(self, 'do_' + verb.replace('-', '_'))(*words)
        time.sleep(STEP_SECONDS)

    def _look(self, step, since):
        """Of the facts, keep those that changed. One that is gone is None."""
        now, last = self._facts.read(), self._last_facts
        for number, request in enumerate(self._user.requests):
            if request.end:
                now['answer %d, to "%s"' % (number, request.step)] = (
                    json.dumps(request.record(), sort_keys=True))
        changes = dict.fromkeys(last.keys() - now.keys())
        changes.update(now.items() - last.items())
        self._last_facts = now
        self._looks.append({
            'after': step, 'since': since, 'time': simulation.now(),
            'changes': changes, **self._observer.look()})
        self._note_what_deletes_left(self._looks[-1])

    def _play(self, *steps):
        for step in steps:
            since = simulation.now()
            self._step(step)
            self._look(step, since)

    def _boot(self, server, port):
        self._neutron.back_up()
        self._user.boot(server, self._neutron.add_named_port(port)['id'])
        time.sleep(STEP_SECONDS)

    def _prepare(self, *steps):
        for step in steps:
            self._step(step)
        for request in self._user.requests:
            if request.error or not request.end:
                raise AssertionError('The set-up failed: %s' % (
                    request.record()))
        self._user.requests.clear()

    def set_up(self):
        """Make the servers. A rehearsal first fills SQLAlchemy's caches."""
        self._boot('s', 'k')
        self._prepare(
            'attach s v', 'attach s a', 'detach s a', 'reboot s', 'migrate s',
            'resize s', 'confirm s', 'restart s', 'detach s v', 'destroy s',
            'delete v', 'delete k', 'delete a')
        self._neutron.forget_the_past()
        self._deleted.clear()
        self._deleters.clear()
        self._went_missing.clear()
        self._boot('s', 'k')
        self._boot('t', 'j')
        self._prepare('wait 1000', 'attach s h', 'attach t v', 'wait 1000')
        self._look('the set-up', simulation.now())
        self._neutron.call_count = 0

    def run(self, steps, spared_reads):
        """Play the steps, and let all come to rest."""
        self._neutron.spared_reads = spared_reads
        self._play(*steps)
        if self._cloud.dead_hosts():
            self._play('restart s')
        self._play('wait 200', 'guest s quick', 'guest t quick',
                   'wait %d' % user.PATIENCE, 'recover')
        # A hard reboot builds a guest anew, and so shows any hidden loss.
        if any(step.startswith(('delete', 'restore')) for step in steps):
            self._play('reboot s', 'reboot t')
        while not all(request.end for request in self._user.requests):
            time.sleep(user.PATIENCE)
        self._look('the end', simulation.now())
        return {
            'requests': [request.record() for request in self._user.requests],
            'looks': self._looks,
            'deleted': self._deleted,
            'went_missing': min(self._went_missing, default=None),
            'hindered_reads': self._neutron.hindered_reads,
            'releases': self._cloud.releases,
            'calls': self._neutron.call_count}
