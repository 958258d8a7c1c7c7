# SPDX-License-Identifier: Apache-2.0

"""Make one row of the table that ./run matrix prints."""

import argparse
import pathlib
import sys

from tools import suites
from tools import test
from tools import tree
from vifguard.patching import tree as nova_tree

# One folder for all three trees, so that they share their bytecode.
FOLDER = suites.TREES / 'test'


def _passes(stable: bool, quick: bool) -> str:
    nova = tree.build(FOLDER, patched=True, stable=stable)
    part = 'with the stable part' if stable else 'patched'
    print(f'\n== Nova {nova.version}, {part}', flush=True)
    unit, functional = test.tests_of_fix(nova, stable)
    if quick:
        functional = suites.STABLE
    results = suites.run(nova.root, {**functional, **unit}, fork=True)
    if results.ok and results.passed:
        return f'{len(results.passed)} pass'
    return f'FAILED: {results}'


def _fails() -> str:
    nova = tree.build(FOLDER, patched=False)
    print(f'\n== Nova {nova.version}, stock', flush=True)
    results = suites.run(nova.root, suites.CASES, quiet=True, fork=True)
    for name, traceback in sorted(results.failed.items()):
        print(f'fails: {name}\n    {suites.cause(traceback)}')
    if results and len(results.failed) == len(results) and not results.broken:
        return f'{len(results)} fail'
    return f'FAILED to catch the bug: {results}'


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('table', type=pathlib.Path, help='gets the row')
    parser.add_argument(
        '--quick', action='store_true',
        help="of a full install's functional tests, run only the fix's")
    args = parser.parse_args()

    cells = [
        nova_tree.find().version, '%d.%d' % sys.version_info[:2],
        _passes(stable=False, quick=args.quick),
        _passes(stable=True, quick=False), _fails()]
    with args.table.open('a') as table:
        print('|', ' | '.join(cells), '|', file=table)
    return int(any(cell.startswith('FAILED') for cell in cells))


if __name__ == '__main__':
    sys.exit(main())
