# SPDX-License-Identifier: Apache-2.0

"""Race deletes against attaches with nothing but a timer, as users do."""

import collections
from collections import abc
from concurrent import futures
import csv
import dataclasses
import itertools
import random
import re
import statistics
import time
import typing as ty

from lab.experiments import suites
from lab.harness import cloud as lab_cloud
from lab.harness import traces
from lab import paths
from lab.runtime import bringup
from lab.runtime import services
from lab import settings
from lab import util

RESULTS = paths.STATE / 'races.csv'
# A guest has about 27 slots, which stock Nova's zombies fill.
_RACES_PER_SERVER = 50
_SERVERS_AT_ONCE = 4
# The latest delete, as a multiple of the time that an attach takes.
_LATEST = 1.1


@dataclasses.dataclass
class Race:
    nova: str
    # When the delete was sent, as a share of an undisturbed attach.
    offset: float
    port: str = ''
    status: int = 0
    # The id of the attach's request, which is in the services' logs.
    request: str = ''
    # What Nova said, if it answered 500.
    error: str = ''
    # Whether Neutron told nova-api of the delete.
    event: bool = False
    # Neutron's answer to the recheck, if there was one.
    recheck: ty.Optional[int] = None
    left: list[str] = dataclasses.field(default_factory=list)

    @property
    def zombie(self) -> bool:
        return 'live XML' in self.left

    @property
    def unseeable(self) -> bool:
        """Tell whether nothing could have told the attach of the delete.

        Such a delete began before the bind, so Neutron sent no event, and it
        was committed after the recheck, which therefore found the port. The
        answer may still be 404, since nova-api reads the port once more.
        """
        return self.recheck == 200 and not self.event


def _note_answer(race: Race, answer: ty.Any) -> None:
    race.status = answer.status_code
    race.request = answer.headers['x-openstack-request-id']
    if race.status == 500:
        race.error = util.tail(answer.json()['computeFault']['message'], 1)


def _read_logs(races: list[Race]) -> None:
    api, proxy = (
        daemon.output() for daemon in services.named('nova-api', 'proxy'))
    for race in races:
        race.event = f'network-vif-deleted:{race.port}' in api
        calls = re.findall(rf'{race.request} (\w+) (\S+) (\d+)', proxy)
        # The recheck is the attach's first look at the port alone once it
        # has bound it.
        after_bind = itertools.dropwhile(lambda call: call[0] != 'PUT', calls)
        race.recheck = next((
            int(status) for method, path, status in after_bind
            if method == 'GET' and path.startswith(f'/v2.0/ports/{race.port}')
        ), None)


def _time_attach(cloud: lab_cloud.Cloud, server: str) -> float:
    port = cloud.create_port()
    started = time.monotonic()
    cloud.attach(server, port)
    seconds = time.monotonic() - started
    cloud.detach(server, port)
    # Not until every trace has gone: stock Nova leaves some metadata.
    util.wait('the detach', lambda: traces.HEALTHY.isdisjoint(
        traces.left(server, port)), pause=0.5)
    cloud.delete_port(port)
    return seconds


def _run_batch(cloud: lab_cloud.Cloud, races: list[Race]) -> int:
    """Fill in the races' outcomes. Return how many healthy NICs were lost."""
    count = -(-len(races) // _RACES_PER_SERVER)
    with cloud.servers(count) as servers, futures.ThreadPoolExecutor() as pool:
        healthy = {one: cloud.ports(device_id=one)[0] for one in servers}
        seconds = statistics.median(
            _time_attach(cloud, servers[0]) for _ in range(5))
        util.say(f'an undisturbed attach takes {seconds:.2f} s')
        ports: list[tuple[str, ty.Any]] = []
        for number, race in enumerate(races):
            # In turns, so that one race's event rarely meets the next race.
            server, port = servers[number % count], cloud.create_port()
            attach = pool.submit(cloud.request_attach, server, port)
            time.sleep(race.offset * seconds)
            cloud.delete_port(port)
            race.port = port.id
            _note_answer(race, attach.result())
            ports.append((server, port))
            if (number + 1) % 25 == 0:
                util.say(f'{race.nova}: {number + 1} of {len(races)} races')

        # Time for the look that follows the last attach, and its teardown.
        deadline = time.monotonic() + 40
        for race, (server, port) in zip(races, ports):
            race.left = traces.left(server, port, deadline - time.monotonic())
        _read_logs(races)
        lost = sum(not lab_cloud.works(*pair) for pair in healthy.items())
    for _server, port in ports:
        lab_cloud.remove_plug(port)
    return lost


def _save(races: list[Race]) -> None:
    with RESULTS.open('w', newline='') as file:
        writer = csv.writer(file)
        writer.writerow((
            'nova', 'offset', 'status', 'zombie', 'left', 'port', 'request',
            'event', 'recheck', 'error'))
        writer.writerows(
            (race.nova, f'{race.offset:.3f}', race.status, int(race.zombie),
             ';'.join(race.left), race.port, race.request, int(race.event),
             race.recheck, race.error) for race in races)


def _is_fault(race: Race) -> bool:
    """Tell whether a race ended worse than its install promises."""
    if race.status not in (200, 404):
        return True
    if race.nova == 'full':
        return bool(race.left)
    return not race.unseeable and not (
        traces.LEFT_BY_ANY_DELETE.issuperset(race.left))


def run(count: int, kinds: abc.Collection[str]) -> bool:
    """Print what each kind of Nova left. Tell whether the fix held."""
    dice = random.Random(0)
    offsets = [dice.uniform(0, _LATEST) for _ in range(count)]
    size = _RACES_PER_SERVER * _SERVERS_AT_ONCE
    results: dict[str, tuple[list[Race], int]] = {}
    # The verdict comes first, and outlasts an interruption of the rest.
    for nova in (kind for kind in reversed(settings.KINDS) if kind in kinds):
        bringup.converge(
            nova=settings.on_hosts(nova), sweep_interval=suites.NO_SWEEP)
        races = [Race(nova, offset) for offset in offsets]
        lost = sum(
            _run_batch(lab_cloud.Cloud(), races[start:start + size])
            for start in range(0, count, size))
        util.say(f'{nova}: {sum(bool(race.left) for race in races)} ports '
                 f'left a trace, and {lost} healthy NICs were lost')
        results = {nova: (races, lost), **results}
        _save([race for done, _lost in results.values() for race in done])

    row = ('{:34}' + '{:>9}' * len(results)).format
    print(row(f'Of {count} races', *results))
    tests: dict[str, ty.Callable[[Race], bool]] = {
        'zombie NICs': lambda race: race.zombie,
        '  that no recheck could see':
            lambda race: race.zombie and race.unseeable,
        'any trace left': lambda race: bool(race.left),
        'HTTP 200': lambda race: race.status == 200,
        'HTTP 404': lambda race: race.status == 404,
        'HTTP 500': lambda race: race.status == 500}
    for name, test in tests.items():
        print(row(name, *(
            sum(map(test, races)) for races, _lost in results.values())))
    print(row('healthy NICs lost', *(lost for _, lost in results.values())))
    for nova, (races, _lost) in results.items():
        errors = collections.Counter(
            race.error for race in races if race.error)
        for error, times in errors.most_common():
            print(f'{nova}: {times} times HTTP 500 with {error}')
    print(f'Each race is a line of {RESULTS}')

    held = True
    for nova in results.keys() - {'stock'}:
        races, lost = results[nova]
        faults = list(filter(_is_fault, races))
        for race in faults:
            print(f'Worse than promised: {race}')
        held = held and not faults and not lost
    return held
