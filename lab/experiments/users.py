# SPDX-License-Identifier: Apache-2.0

"""Users who attach, detach and delete ports at random, and what they leave."""

import collections
from collections import abc
from concurrent import futures
import contextlib
import dataclasses
import random
import threading
import time
import typing as ty

from keystoneauth1 import exceptions as ks_exceptions
from openstack import exceptions as sdk_exceptions

from lab.harness import cloud as lab_cloud
from lab.harness import operator
from lab.harness import traces
from lab import util

# Requests that RabbitMQ's restart has lost take a minute or two to time out.
HEALING_SECONDS = 240
_OUTAGE = (ks_exceptions.ClientException, sdk_exceptions.SDKException)


class User:
    """One server's owner, who knows which ports ought to be healthy."""

    def __init__(self, server: str, seed: int, max_ports: int) -> None:
        self.server = server
        self.cloud = lab_cloud.Cloud()
        self.first, = self.cloud.ports(device_id=server)
        self.healthy: list[ty.Any] = []
        # Deleted by the end, as are those whose attach or detach is in doubt.
        self.doomed: list[ty.Any] = []
        # Healthy ports that had no tap or OVS port when their turn came to go.
        self.lost: list[str] = []
        self.approved: set[str] = set()
        self.checked = 0
        self.done: collections.Counter[str] = collections.Counter()
        # Held for each action. Whoever takes it has the server to themselves.
        self.turn = threading.Lock()
        self._max_ports = max_ports
        self._dice = random.Random(seed)

    def work(self, stop: threading.Event, pause: float) -> None:
        while not stop.wait(self._dice.uniform(0, pause)):
            with self.turn:
                actions = [self._race]
                if len(self.healthy) < self._max_ports:
                    actions += [self._attach] * 4
                if self.healthy:
                    actions += [self._detach, self._delete, self._disown]
                action = self._dice.choice(actions)
                try:
                    action()
                    self.done[action.__name__[1:]] += 1
                except _OUTAGE:
                    self.done['failed'] += 1

    def heal(self, seconds: float) -> dict[str, list[str]]:
        """Wait for the deleted ports' traces to go. Return those that stay.

        Like an operator, approve a deleted port that nothing proves deleted.
        """
        living = {port.id for port in self.cloud.ports()}
        left = {port.id: ['unread'] for port in self.doomed
                if port.id not in living}

        def clean() -> bool:
            for port in self.doomed:
                if left.get(port.id):
                    left[port.id] = traces.left(self.server, port)
            self.approved |= operator.approve_unproven(left)
            return not any(left.values())

        util.poll(clean, seconds, 5)
        return {port_id: found for port_id, found in left.items() if found}

    def _new_port(self) -> ty.Any:
        self.doomed.append(self.cloud.create_port())
        return self.doomed[-1]

    def give_up_port(self) -> ty.Any:
        """Check a healthy port for the last time, and return it."""
        port = self.healthy.pop(self._dice.randrange(len(self.healthy)))
        host = traces.host_of(self.server)
        if not (host and traces.has_tap(port, host) and
                traces.ovs_ports(port, host)):
            self.lost.append(port.id)
        self.checked += 1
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
        port = self.give_up_port()
        self.cloud.detach(self.server, port)
        # The unbind is not the end: a move tries to bind any cached port.
        util.poll(lambda: (
            not self.cloud.ports(id=port.id, device_id=self.server) and
            port.id not in traces.cached_ports(self.server)), 30, 1)

    def _delete(self) -> None:
        self.cloud.delete_port(self.give_up_port())

    def _disown(self) -> None:
        port = self.give_up_port()
        self.cloud.disown_port(port)
        self.cloud.delete_port(port)


@dataclasses.dataclass
class Outcome:
    done: collections.Counter[str]
    deleted: int
    # How many of them needed an operator's approval.
    approved: int
    # The traces of each deleted port that has any.
    left: dict[str, list[str]]
    healthy: int
    lost: list[str]


def _judge(users: list[User], patience: float) -> Outcome:
    doomed = [(user.server, port) for user in users for port in user.doomed]
    healthy = [(user.server, port) for user in users
               for port in (user.first, *user.healthy)]
    for _server, port in doomed:
        users[0].cloud.delete_port(port)
    util.say('waiting for the cloud to heal')
    deadline = time.monotonic() + patience
    left = {}
    for user in users:
        # One user's leftover must not use up the time of the next.
        left.update(user.heal(max(deadline - time.monotonic(), patience / 4)))
    lost = [port.id for server, port in healthy
            if not lab_cloud.works(server, port)]
    return Outcome(
        sum((user.done for user in users), collections.Counter[str]()),
        len(doomed), sum(len(user.approved) for user in users), left,
        len(healthy) + sum(user.checked for user in users),
        lost + [port_id for user in users for port_id in user.lost])


def _remove_ports(user: User) -> None:
    for port in (*user.healthy, *user.doomed):
        user.cloud.delete_port(port)
        lab_cloud.remove_plug(port)


def play(
    disturb: abc.Callable[[list[User]], None], count: int, max_ports: int,
    pause: float, patience: float = HEALING_SECONDS,
) -> Outcome:
    """Let some users work for as long as disturb() runs.

    :param pause: The most seconds that a user rests between two actions.
    :param patience: The seconds that the cloud gets to heal afterwards.
    """
    stop = threading.Event()
    with contextlib.ExitStack() as later, (
            lab_cloud.Cloud().servers(count)) as servers:
        users = [
            User(server, seed, max_ports)
            for seed, server in enumerate(servers)]
        for user in users:
            later.callback(_remove_ports, user)
        with futures.ThreadPoolExecutor(count) as pool:
            working = [pool.submit(user.work, stop, pause) for user in users]
            try:
                disturb(users)
            finally:
                stop.set()
        for future in working:
            future.result()
        return _judge(users, patience)
