# SPDX-License-Identifier: Apache-2.0

"""Measure in CPU time how the collector's cost grows, and an event storm's."""

import argparse
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile
import typing as ty

from tools import suites
from tools import tree
from tools import workers

#: Records on the host, and how many of their ports are missing.
SMALL, LARGE = (500, 50), (5000, 500)

Figures = ty.Dict[str, float]

#: The highest ratio that a figure may have. The others are only shown: they
#: time work that stock Nova does not do.
GOALS: Figures = {
    'CPU seconds': 12, 'Kilobytes written': 12, 'Deleted ports': 1.3}


def _measure(nova: pathlib.Path, module: str, *arguments: int) -> Figures:
    with tempfile.NamedTemporaryFile() as result:
        process = subprocess.run(
            [sys.executable, '-m', f'tools.scale.{module}', result.name,
             *map(str, arguments)],
            cwd=nova, env=workers.environment(nova), text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if process.returncode:
            sys.exit(f'{process.stdout[-4000:]}\nThe {module} did not finish.')
        return json.load(result)


def _medians(runs: ty.Sequence[Figures]) -> Figures:
    return {name: statistics.median(run[name] for run in runs)
            for name in runs[0]}


def _compare(titles: ty.Tuple[str, str],
             pairs: ty.Sequence[ty.Tuple[Figures, Figures]]) -> bool:
    first, second = map(_medians, zip(*pairs))
    print(f'\n{"":38}{titles[0]:>16}{titles[1]:>16}{"Ratio":>8}')
    is_within = True
    for name in first:
        ratio = second[name] / first[name]
        verdict = ''
        if name in GOALS:
            is_met = ratio <= GOALS[name]
            verdict = f'  {"within" if is_met else "OVER"} {GOALS[name]}'
            is_within = is_within and is_met
        print(f'{name:38}{first[name]:16,.2f}{second[name]:16,.2f}'
              f'{ratio:8.2f}{verdict}', flush=True)
    return is_within


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f'{text!r} is not a positive number')
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog='./run scale', description=__doc__)
    parser.add_argument('--only', choices=('drain', 'storm'))
    parser.add_argument('--rounds', type=_positive, default=3, metavar='N',
                        help='give the median of N runs (default: 3)')
    parser.add_argument('--events', type=_positive, default=1000, metavar='N',
                        help='the size of each storm (default: 1000)')
    args = parser.parse_args()

    patched = tree.build(suites.TREES / 'scale-patched', patched=True).root
    results = []
    if args.only != 'storm':
        results.append(_compare(
            ('%d, %d missing' % SMALL, '%d, %d' % LARGE),
            [(_measure(patched, 'drain', *SMALL),
              _measure(patched, 'drain', *LARGE))
             for _ in range(args.rounds)]))
    if args.only != 'drain':
        stock = tree.build(suites.TREES / 'scale-stock', patched=False).root
        results.append(_compare(
            ('Stock, CPU s', 'Full install'),
            [(_measure(stock, 'storm', args.events),
              _measure(patched, 'storm', args.events))
             for _ in range(args.rounds)]))
    return 0 if all(results) else 1


if __name__ == '__main__':
    sys.exit(main())
