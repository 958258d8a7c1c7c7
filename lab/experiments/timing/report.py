# SPDX-License-Identifier: Apache-2.0

"""Pair each install's tries with stock Nova's, and hold them against goals."""

import dataclasses
import statistics
import typing as ty

from lab.experiments.timing import fleet
from lab.experiments.timing import scale
from lab import settings

# The most that each may take against stock Nova, by work and number of NICs.
_TIME_GOALS = {
    ('attach', 1): {'stable': 1.05, 'full': 0.70},
    ('detach', 1): {'stable': 1.05, 'full': 0.70},
    ('attach', fleet.NICS): {'stable': 1.02, 'full': 0.33},
    ('8 parallel attaches', 1): {'stable': 1.02, 'full': 0.50},
    **{(work, 1): {'stable': 1.02, 'full': 1.00} for work in (
        'boot', 'delete until the NIC is gone', 'hard reboot',
        'live migration', 'start-up')},
}
# The most requests that a full install may send to Neutron.
_REQUEST_GOALS = {
    ('attach', 1): 11, ('attach', fleet.NICS): 9,
    ('detach', 1): 10, ('detach', fleet.NICS): 10}
_ROW = '{:31}{:>6}{:>8}  {:29}{:29}{}'.format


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


def _against_stock(
    case: Case, install: str, arms: dict[str, list[Try]],
) -> tuple[str, bool]:
    """Describe an install's time, and tell whether it meets its goal."""
    # Each turn makes the same tries, so a pair is from the same round.
    ratios = [patched.seconds / stock.seconds
              for stock, patched in zip(arms['stock'], arms[install])]
    ratio = statistics.median(ratios)
    text = f'{ratio:.2f} ({min(ratios):.2f}-{max(ratios):.2f})'
    goal = _TIME_GOALS.get((case.work, case.nics), {}).get(install)
    if goal is None:
        return text, True
    return f'{text} {"<=" if ratio <= goal else "OVER"} {goal:.2f}', (
        ratio <= goal)


def _requests(case: Case, arms: dict[str, list[Try]]) -> tuple[str, bool]:
    """Describe each Nova's requests, and tell whether they meet the goal."""
    most = {nova: max(one.requests for one in arms[nova]) for nova in arms}
    text = ', '.join(map(str, most.values()))
    goal = _REQUEST_GOALS.get((case.work, case.nics))
    if goal is not None and most['full'] > goal:
        return f'{text} OVER {goal}', False
    return text, True


def _show_case(case: Case, tries: list[Try]) -> bool:
    arms = {nova: [one for one in tries if one.nova == nova]
            for nova in settings.KINDS}
    if not all(arms.values()):  # The run failed in its first round.
        return False
    cells = [_against_stock(case, nova, arms) for nova in settings.INSTALLS]
    cells.append(_requests(case, arms))
    stock_seconds = statistics.median(one.seconds for one in arms['stock'])
    print(_ROW(
        str(case), min(map(len, arms.values())), f'{stock_seconds:.2f}',
        *(text for text, _is_met in cells)))
    return all(is_met for _text, is_met in cells)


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
            print(f'Every kind of Nova built the same info cache in each '
                  f'of {len(self.caches)} cases.')
        return not different

    def show(self) -> bool:
        """Print the table, and tell whether every goal is met."""
        print(_ROW('work, NICs', 'pairs', 'stock s', 'default / stock, goal',
                   'full / stock, goal', 'requests: stock, default, full'))
        met = [_show_case(case, self.tries[case])
               for case in sorted(self.tries)]
        print('Each ratio is the median of the pairs, then their range.')
        for name, value, goal in self.counts:
            met.append(value <= goal)
            print(f'Full install, {name}: {value}, goal {goal}',
                  *['OVER'] * (value > goal))
        return self._show_caches() and all(met)
