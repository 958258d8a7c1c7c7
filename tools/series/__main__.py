# SPDX-License-Identifier: Apache-2.0

"""Check that each exported commit passes alone on Nova's source archive."""

import argparse
import pathlib
import subprocess
import sys
import typing as ty

from tools.series import backports
from tools.series import checks
from tools.series import commits
from tools import suites
from tools import tree as test_tree
from vifguard import errors
from vifguard.patching import tree


def _source_tree() -> tree.Tree:
    """Unpack the installed release's archive as a git repository."""
    root = test_tree.unpack(suites.TREES / 'series').root
    # Some of Nova's own notes fail reno lint, so it is given only ours.
    for note in root.glob('releasenotes/notes/*.yaml'):
        note.unlink()
    commits.git(root, 'init', '--quiet')
    commits.git(root, 'add', '--all')
    commits.git(root, 'commit', '--quiet', '--message', root.name)
    return tree.find(str(root))


def _number(series: ty.Sequence[commits.Commit], wanted: str) -> int:
    for commit in series:
        if wanted in (commit.step, str(commit.number)):
            return commit.number
    raise errors.Error(f'The series has no commit {wanted!r}.')


def _check_series(args: argparse.Namespace) -> ty.List[str]:
    nova = _source_tree()
    applied = test_tree.plan_for(nova, stable=False).files(nova.read)
    series = commits.make(nova)
    failures = [
        f'{path}: differs from what apply writes'
        for path, content in applied.items() if nova.read(path) != content]
    print(f'Added production lines, on Nova {nova.version}:')
    for commit in series:
        part = ' stable' if commit.stable else ''
        print(f'{commit!s:32}{commit.size:5}{part}')
    print(f'{"The stable part":32}{commits.stable_size(series):5}', flush=True)
    base = f'{series[0].sha}^'
    if args.sizes:
        return failures

    first = _number(series, args.first)
    last = _number(series, args.last) if args.last else len(series)
    if first > last:
        raise errors.Error(f'{args.first} comes after {args.last}.')
    commits.git(nova.root, 'checkout', '--quiet', base)
    stock_errors = checks.mypy_errors(nova.root)
    print(f'mypy finds {len(stock_errors)} errors in stock Nova.')
    for commit in series[first - 1:last]:
        print(f'\n== {commit}', flush=True)
        commits.git(nova.root, 'checkout', '--quiet', commit.sha)
        passed = checks.style(nova.root, commit, stock_errors)
        if not args.no_tests:
            passed.update(checks.tests(nova, commit, args.thorough))
        failures += [
            f'{commit}: {name}' for name, ok in passed.items() if not ok]
    print(f'\nChecked commits {first} to {last} of {len(series)}.')
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(prog='./run series', description=__doc__)
    parser.add_argument(
        '--from', dest='first', metavar='COMMIT', default='1',
        help="the first commit to check, by its number or its step's name")
    parser.add_argument(
        '--to', dest='last', metavar='COMMIT', help='the last one')
    depth = parser.add_mutually_exclusive_group()
    depth.add_argument(
        '--sizes', action='store_true',
        help='only print the sizes, and check that the commits apply')
    depth.add_argument(
        '--no-tests', action='store_true',
        help='run only flake8, mypy and reno')
    depth.add_argument(
        '--thorough', action='store_true',
        help="at each commit, run all our tests, and Nova's modules whole")
    depth.add_argument(
        '--cherry-pick', metavar='NOVA_GIT_DIR', type=pathlib.Path,
        help='instead, cherry-pick the stable commits from master onto each '
             'stable/* branch, in a scratch clone of this repository')
    args = parser.parse_args()

    try:
        failures = (
            backports.check(args.cherry_pick) if args.cherry_pick
            else _check_series(args))
    except errors.Error as error:
        sys.exit(str(error))
    except subprocess.CalledProcessError as error:
        sys.exit(error.stderr or str(error))
    for failure in failures:
        print(f'FAILED {failure}')
    if not failures:
        print('Every check passes.')
    return 1 if failures else 0


if __name__ == '__main__':
    sys.exit(main())
