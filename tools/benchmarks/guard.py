# SPDX-License-Identifier: Apache-2.0

"""What the guard costs the port requests that it lets through.

One Neutron API runs in this process, on SQLite in memory, so that neither a
network nor a database server dilutes the guard's share. Each round times
every request with and without the guard, in shuffled order, in CPU time. A
second run without the guard shows how much is noise. A count of function
calls, the lowest of three, confirms the times.

    ./run guard-benchmark [ROUNDS]
"""

import argparse
from collections import abc
import cProfile
import gc
import random
import statistics
import sys
import time
import typing as ty
import uuid

from oslo_config import cfg
import requests_mock

from tests.guard import neutron_api as api

LIMIT = 1.03
ARMS = ('stock', 'guarded', 'stock again')

Cost = tuple[float, int]  # CPU seconds, queries
T = ty.TypeVar('T')


def _measure(request: abc.Callable[[], ty.Any]) -> Cost:
    with api.recorded_queries() as queries:
        started = time.process_time()
        response = request()
        seconds = time.process_time() - started
    if response.status_int >= 300:
        sys.exit(f'a request failed: {response.text}')
    return seconds, len(queries)


def _count_calls(request: abc.Callable[[], ty.Any]) -> int:
    with cProfile.Profile() as profile:
        request()
    return sum(entry.callcount for entry in profile.getstats())


def _one_round(
    network_id: str, arm: str, measure: abc.Callable[..., T],
) -> dict[str, T]:
    api.reload_guard()
    if arm != 'guarded':
        api.unload_guard()
    first, second = (
        api.create(
            'port', network_id=network_id, device_id=str(uuid.uuid4()),
            device_owner='compute:nova')
        for _ in range(2))
    # A full collection takes as long as a request; keep it out of the timing.
    gc.collect()
    return {
        'rename an attached port': measure(
            lambda: api.update(first, api.MEMBER, name='renamed')),
        'Nova unbinds a port': measure(
            lambda: api.update(
                first, api.NOVA, device_id='', device_owner='')),
        'delete a free port': measure(
            lambda: api.delete(first, api.MEMBER)),
        'Nova deletes an attached port': measure(
            lambda: api.delete(second, api.NOVA)),
    }


def _run(network_id: str, rounds: int) -> dict[str, dict[str, list[Cost]]]:
    for _ in range(3):  # fill Neutron's and SQLAlchemy's caches
        _one_round(network_id, 'guarded', _measure)
    gc.freeze()
    gc.disable()
    costs: dict[str, dict[str, list[Cost]]] = {}
    dice = random.Random(0)
    for _ in range(rounds):
        for arm in dice.sample(ARMS, len(ARMS)):
            for name, cost in _one_round(network_id, arm, _measure).items():
                costs.setdefault(name, {}).setdefault(arm, []).append(cost)
    return costs


def _fewest_calls(network_id: str, arm: str) -> dict[str, int]:
    # A request makes more whenever one of Neutron's caches has expired.
    tries = [_one_round(network_id, arm, _count_calls) for _ in range(3)]
    return {name: min(one[name] for one in tries) for name in tries[0]}


def _ratio(stock: list[Cost], other: list[Cost]) -> tuple[float, str]:
    """The median of the rounds' ratios, and its 95% bootstrap interval."""
    ratios = [b[0] / a[0] for a, b in zip(stock, other)]
    dice = random.Random(0)
    medians = sorted(
        statistics.median(dice.choices(ratios, k=len(ratios)))
        for _ in range(1000))
    median = statistics.median(ratios)
    return median, f'{median:.3f} ({medians[25]:.3f}-{medians[-26]:.3f})'


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument('rounds', type=int, nargs='?', default=60)
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error('rounds must be at least 1')

    api.start()
    cfg.CONF.set_override('mode', 'enforce', 'vifguard')
    network_id = api.create('network')['id']
    with requests_mock.Mocker() as nova:
        costs = _run(network_id, rounds)
        calls = {arm: _fewest_calls(network_id, arm) for arm in ARMS[:2]}

    row = '{:31}{:>9}  {:21}{:21}{:10}{}'.format
    print(f'Neutron {api.RELEASE}, {rounds} rounds')
    print(row(
        '', 'stock ms', 'guarded / stock', 'stock / stock', 'queries',
        'function calls'))
    passed = not nova.called
    for name, arms in costs.items():
        stock, guarded, again = (arms[arm] for arm in ARMS)
        ratio, text = _ratio(stock, guarded)
        before, after = (
            statistics.median_low(cost[1] for cost in arm)
            for arm in (stock, guarded))
        seconds = statistics.median(cost[0] for cost in stock)
        print(row(
            name, f'{seconds * 1000:.1f}', text, _ratio(stock, again)[1],
            f'{before} -> {after}',
            f'{calls["stock"][name]} -> {calls["guarded"][name]}'))
        passed = passed and ratio <= LIMIT and after == before
    print(f'calls to Nova: {nova.call_count}')
    if not passed:
        print(f'FAILED: a ratio over {LIMIT}, an extra query or a call')
    return 0 if passed else 1


if __name__ == '__main__':
    sys.exit(main())
