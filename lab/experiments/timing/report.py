# SPDX-License-Identifier: Apache-2.0

"""Keep the tries, pair them, and hold them against their limits."""

import collections
import csv
import dataclasses
import random
import statistics
import typing as ty

from lab.experiments.timing import fleet
from lab import paths

FILE = paths.STATE / 'times.csv'
_VERSION = 1

# The most that each may take, against stock Nova, by work and number of NICs.
_TIME_LIMITS = {
    ('attach', 1): 0.9, ('attach', 16): 0.45, ('attach', 24): 0.45,
    ('detach', 1): 1.05, ('8 parallel attaches', 1): 0.6, ('boot', 1): 1.05,
    ('start-up', 1): 1.05, ('delete until the NIC is gone', 1): 1.1}
_REQUEST_LIMITS = {'attach': 12, 'detach': 10}
_RESAMPLES = 2000
_ROW = '{:31}{:>6}{:>8}{:>8}  {:18}{:6}{:12}{}'.format


class Case(ty.NamedTuple):
    work: str
    #: How many the server has, besides those that the work attaches.
    nics: int = 1
    layout: str = fleet.ONE_NETWORK

    def __str__(self) -> str:
        if self.nics == 1:
            return self.work
        return f'{self.work}, {self.nics}, {self.layout}'


@dataclasses.dataclass(frozen=True)
class Try:
    round: int
    nova: str
    seconds: float
    requests: int


def _ratios(tries: list[Try]) -> list[list[float]]:
    """For each round, divide each patched try by the same try of stock."""
    seconds = collections.defaultdict(list)
    for one in tries:
        seconds[one.round, one.nova].append(one.seconds)
    return [
        [patched / stock for stock, patched in zip(
            seconds[number, 'stock'], seconds[number, 'patched'], strict=True)]
        for number in sorted({one.round for one in tries})]


def _interval(rounds: list[list[float]]) -> tuple[float, float]:
    """The 95% bootstrap interval of the median.

    The tries of a turn share a process and a minute, so they are not
    independent: draw rounds first, and then pairs within each.
    """
    dice = random.Random(0)
    low, *_, high = statistics.quantiles([
        statistics.median(
            ratio for pairs in dice.choices(rounds, k=len(rounds))
            for ratio in dice.choices(pairs, k=len(pairs)))
        for _ in range(_RESAMPLES)], n=40)
    return low, high


def _show_case(case: Case, tries: list[Try]) -> bool:
    arms = [[one for one in tries if one.nova == nova]
            for nova in ('stock', 'patched')]
    rounds = _ratios(tries)
    ratio = statistics.median(ratio for pairs in rounds for ratio in pairs)
    limit = _TIME_LIMITS.get((case.work, case.nics))
    text, supported = f'{ratio:.2f}', False
    if len(rounds) > 1:
        low, high = _interval(rounds)
        text += f' ({low:.2f}-{high:.2f})'
        supported = limit is not None and high <= limit
    requests = [max(one.requests for one in arm) for arm in arms]

    over = (limit is not None and ratio > limit) or (
        requests[1] > _REQUEST_LIMITS.get(case.work, requests[1]))
    verdict = 'unproven' if limit and not supported else ''
    print(_ROW(
        str(case), len(arms[0]),
        *(f'{statistics.median(one.seconds for one in arm):.2f}'
          for arm in arms),
        text, str(limit or ''), '{} -> {}'.format(*requests),
        'OVER' if over else verdict).rstrip())
    return not over


@dataclasses.dataclass
class Results:
    tries: dict[Case, list[Try]] = dataclasses.field(default_factory=dict)
    #: The info cache that each try left, as text.
    caches: dict[Case, list[str]] = dataclasses.field(default_factory=dict)

    def save(self) -> None:
        with FILE.open('w', newline='') as file:
            writer = csv.writer(file)
            writer.writerow([
                'version', *Case._fields,
                *(field.name for field in dataclasses.fields(Try))])
            writer.writerows(
                [_VERSION, *case, *dataclasses.astuple(one)]
                for case, tries in self.tries.items() for one in tries)

    def _show_caches(self) -> bool:
        different = [
            case for case, texts in self.caches.items() if len(set(texts)) > 1]
        for case in different:
            print(f'The info caches DIFFER after: {case}',
                  *dict.fromkeys(self.caches[case]), sep='\n')
        if self.caches and not different:
            print(f'Stock and patched Nova built the same info cache in each '
                  f'of {len(self.caches)} cases.')
        return not different

    def show(self) -> bool:
        """Print the table, and tell whether all is within its limit."""
        print(_ROW('work, NICs', 'pairs', 'stock s', 'patched',
                   'patched / stock', 'limit', 'requests', '').rstrip())
        met = [_show_case(case, self.tries[case])
               for case in sorted(self.tries)]
        print(f'"unproven" is within its limit, but has no interval that is. '
              f'Every try is in {FILE}.')
        return self._show_caches() and all(met)
