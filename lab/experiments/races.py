# SPDX-License-Identifier: Apache-2.0

"""Race deletes against attaches with nothing but a timer, as users do."""

from collections import abc
from concurrent import futures
import csv
import dataclasses
import random
import statistics
import time
import typing as ty

from lab.experiments import suites
from lab.harness import cloud as lab_cloud
from lab.harness import traces
from lab import paths
from lab.runtime import bringup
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
    status: int = 0
    left: list[str] = dataclasses.field(default_factory=list)

    @property
    def zombie(self) -> bool:
        return 'live XML' in self.left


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
            attach = pool.submit(cloud.attach, server, port)
            time.sleep(race.offset * seconds)
            cloud.delete_port(port)
            race.status = attach.result()
            ports.append((server, port))
            if (number + 1) % 25 == 0:
                util.say(f'{race.nova}: {number + 1} of {len(races)} races')

        # Time for the look that follows the last attach, and its teardown.
        deadline = time.monotonic() + 40
        for race, (server, port) in zip(races, ports):
            race.left = traces.left(server, port, deadline - time.monotonic())
        lost = sum(not lab_cloud.works(*pair) for pair in healthy.items())
    for _server, port in ports:
        lab_cloud.remove_plug(port)
    return lost


def _save(races: list[Race]) -> None:
    with RESULTS.open('w', newline='') as file:
        writer = csv.writer(file)
        writer.writerow(('nova', 'offset', 'status', 'zombie', 'left'))
        writer.writerows(
            (race.nova, f'{race.offset:.3f}', race.status, int(race.zombie),
             ';'.join(race.left)) for race in races)


def run(count: int, kinds: abc.Collection[str]) -> bool:
    """Print what each kind of Nova left. Tell whether the fix held.

    The full fix may leave nothing. Its stable part may lose no healthy NIC.
    """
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

    row = ('{:26}' + '{:>9}' * len(results)).format
    print(row(f'Of {count} races', *results))
    tests: dict[str, ty.Callable[[Race], bool]] = {
        'zombie NICs': lambda race: race.zombie,
        'any trace left': lambda race: bool(race.left),
        'HTTP 500': lambda race: race.status == 500}
    for name, test in tests.items():
        print(row(name, *(
            sum(map(test, races)) for races, _lost in results.values())))
    print(row('healthy NICs lost', *(lost for _, lost in results.values())))
    print(f'Each race is a line of {RESULTS}')
    patched, _lost = results.get('patched', ([], 0))
    return not any(race.left or race.status == 500 for race in patched) and (
        not any(results[nova][1] for nova in results if nova != 'stock'))
