# SPDX-License-Identifier: Apache-2.0

"""Pair the tries of stock and patched Nova, and hold them against goals."""

import dataclasses
import statistics
import typing as ty

from lab.experiments.timing import fleet
from lab.experiments.timing import scale

# The most that each may take, against stock Nova, by work and number of NICs.
_TIME_GOALS = {
    ('attach', 1): 0.9,
    ('attach', fleet.NICS): 0.33,
    ('detach', 1): 0.9,
    ('8 parallel attaches', 1): 0.5,
    ('boot', 1): 1.02,
    ('hard reboot', 1): 1.02,
    ('live migration', 1): 1.02,
    ('start-up', 1): 1.02,
    ('delete until the NIC is gone', 1): 1.02,
}
_REQUEST_GOALS = {'attach': 11, 'detach': 10}
_ROW = '{:31}{:>6}{:>8}{:>8}  {:20}{:6}{:12}{}'.format


class Case(ty.NamedTuple):
    work: str
    #: How many the server has, besides those that the work attaches.
    nics: int = 1
    layout: str = fleet.ONE_NETWORK

    def __str__(self) -> str:
        if self.nics == 1:
            return self.work
        return f'{self.work}, {self.nics}, {self.layout}'


class Try(ty.NamedTuple):
    nova: str
    seconds: float
    requests: int


def _show_case(case: Case, tries: list[Try]) -> bool:
    arms = [[one for one in tries if one.nova == nova]
            for nova in ('stock', 'patched')]
    # Each turn makes the same tries, so a pair is from the same round.
    ratios = [patched.seconds / stock.seconds for stock, patched in zip(*arms)]
    if not ratios:  # The run failed in its first round.
        return False
    ratio = statistics.median(ratios)
    goal = _TIME_GOALS.get((case.work, case.nics))
    requests = [max(one.requests for one in arm) for arm in arms]
    over = (goal is not None and ratio > goal) or (
        requests[1] > _REQUEST_GOALS.get(case.work, requests[1]))
    print(_ROW(
        str(case), len(ratios),
        *(f'{statistics.median(one.seconds for one in arm):.2f}'
          for arm in arms),
        f'{ratio:.2f} ({min(ratios):.2f}-{max(ratios):.2f})', str(goal or ''),
        '{} -> {}'.format(*requests), 'OVER' if over else '').rstrip())
    return not over


@dataclasses.dataclass
class Results:
    tries: dict[Case, list[Try]] = dataclasses.field(default_factory=dict)
    #: The info cache that each try left, as text.
    caches: dict[Case, list[str]] = dataclasses.field(default_factory=dict)
    counts: list[scale.Count] = dataclasses.field(default_factory=list)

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
        """Print the table, and tell whether every goal is met."""
        print(_ROW('work, NICs', 'pairs', 'stock s', 'patched',
                   'patched / stock', 'goal', 'requests', '').rstrip())
        met = [_show_case(case, self.tries[case])
               for case in sorted(self.tries)]
        print('Each ratio is the median of the pairs, then their range.')
        for name, value, goal in self.counts:
            met.append(value <= goal)
            print(f'Patched, {name}: {value}, goal {goal}',
                  *['OVER'] * (value > goal))
        return self._show_caches() and all(met)
