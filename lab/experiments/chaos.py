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

"""Attach, detach and delete ports while the cloud's services die."""

import collections
from concurrent import futures
import contextlib
import random
import threading
import time
import typing as ty

from keystoneauth1 import exceptions as ks_exceptions
from openstack import exceptions as sdk_exceptions

from lab.harness import cloud as lab_cloud
from lab.harness import traces
from lab.runtime import bringup
from lab.runtime import services
from lab import util

_VICTIMS = ('nova-compute', 'neutron-api', 'rabbitmq', 'libvirtd')
_SERVERS = 3
_SWEEP_SECONDS = 10
# Each kill waits for this many requests, as a lost one blocks its user.
_WORK_BETWEEN_KILLS = 10
# Requests that RabbitMQ's restart has lost take a minute or two to time out.
_HEALING_SECONDS = 240
_MAX_NICS = 6
_OUTAGE = (ks_exceptions.ClientException, sdk_exceptions.SDKException)


class _User:
    """One server's owner, who knows which ports ought to be healthy."""

    def __init__(self, server: str, seed: int) -> None:
        self.server = server
        self.cloud = lab_cloud.Cloud()
        self.first, = self.cloud.ports(device_id=server)
        self.healthy: list[ty.Any] = []
        # Deleted by the end, as are those whose attach or detach is in doubt.
        self.doomed: list[ty.Any] = []
        # Healthy ports that had no tap or OVS port when their turn came to go.
        self.lost: list[str] = []
        self.done: collections.Counter[str] = collections.Counter()
        self._dice = random.Random(seed)

    def work(self, stop: threading.Event) -> None:
        while not stop.wait(self._dice.uniform(0, 1)):
            actions = [self._race]
            if len(self.healthy) < _MAX_NICS:
                actions += [self._attach] * 4
            if self.healthy:
                actions += [self._detach, self._delete, self._disown]
            action = self._dice.choice(actions)
            try:
                action()
                self.done[action.__name__[1:]] += 1
            except _OUTAGE:
                self.done['failed'] += 1

    def _new_port(self) -> ty.Any:
        self.doomed.append(self.cloud.create_port())
        return self.doomed[-1]

    def _old_port(self) -> ty.Any:
        port = self.healthy.pop(self._dice.randrange(len(self.healthy)))
        if not (traces.has_tap(port) and traces.has_ovs_port(port)):
            self.lost.append(port.id)
        self.done['checked'] += 1
        self.doomed.append(port)
        return port

    def _attach(self) -> None:
        status = self.cloud.attach(self.server, self._new_port())
        if status != 200:
            raise sdk_exceptions.SDKException(f'HTTP {status}')
        self.healthy.append(self.doomed.pop())

    def _race(self) -> None:
        port = self._new_port()
        with futures.ThreadPoolExecutor() as pool:
            pool.submit(self.cloud.attach, self.server, port)
            time.sleep(self._dice.uniform(0, 2))
            self.cloud.delete_port(port)

    def _detach(self) -> None:
        self.cloud.detach(self.server, self._old_port())

    def _delete(self) -> None:
        self.cloud.delete_port(self._old_port())

    def _disown(self) -> None:
        port = self._old_port()
        self.cloud.disown_port(port)
        self.cloud.delete_port(port)


def _wait_for_work(users: list[_User]) -> None:
    def succeeded() -> int:
        return sum(user.done[name] for user in users
                   for name in ('attach', 'detach', 'delete', 'disown'))

    goal = succeeded() + _WORK_BETWEEN_KILLS
    util.wait('requests to succeed', lambda: succeeded() >= goal, 300)


def _disturb(rounds: int, users: list[_User]) -> None:
    for name in _VICTIMS * rounds:
        _wait_for_work(users)
        util.say(f'killing and restarting {name}')
        daemon, = services.named(name)
        daemon.kill()
        daemon.start()
        daemon.wait()
    _wait_for_work(users)


def run(rounds: int) -> bool:
    """Tell whether patched Nova ends with exactly the healthy ports."""
    bringup.converge(patched=True, sweep_interval=_SWEEP_SECONDS)
    cloud, stop = lab_cloud.Cloud(), threading.Event()
    with cloud.servers(_SERVERS) as servers, contextlib.ExitStack() as stack:
        users = [_User(server, seed) for seed, server in enumerate(servers)]
        with futures.ThreadPoolExecutor(_SERVERS) as pool:
            working = [pool.submit(user.work, stop) for user in users]
            try:
                _disturb(rounds, users)
            finally:
                stop.set()
        for future in working:
            future.result()

        doomed = [(user.server, port) for user in users
                  for port in user.doomed]
        healthy = [(user.server, port) for user in users
                   for port in (user.first, *user.healthy)]
        for _server, port in doomed:
            cloud.delete_port(port)
        for _server, port in healthy:
            stack.callback(cloud.delete_port, port)
        util.say('waiting for the cloud to heal')
        deadline = time.monotonic() + _HEALING_SECONDS
        left = {port.id: found for server, port in doomed if (
            found := traces.left(server, port, deadline - time.monotonic()))}
        lost = [port.id for server, port in healthy
                if not lab_cloud.works(server, port)]
        lost += [port_id for user in users for port_id in user.lost]

    done = sum((user.done for user in users), collections.Counter[str]())
    checked = len(healthy) + done.pop('checked', 0)
    print(f'Through {rounds * len(_VICTIMS)} kills:', ', '.join(
        f'{count} {name}' for name, count in sorted(done.items())))
    print(f'{len(left)} of {len(doomed)} deleted ports left a trace', left)
    print(f'{len(lost)} of {checked} healthy NICs were lost', lost)
    return not left and not lost
