# SPDX-License-Identifier: Apache-2.0

"""What Nova's CI would check of the commit that is checked out."""

import pathlib
import re
import subprocess
import sys
import typing as ty

from tools.series import commits
from tools import suites
from tools import tree as test_tree
from vifguard.patching import tree

#: Where a module's tests are not named after it.
UNIT_TESTS = {
    'nova/compute/manager.py': (
        'nova/tests/unit/compute/test_compute.py',
        'nova/tests/unit/compute/test_compute_mgr.py'),
}


def _passes(root: pathlib.Path, tool: str, *arguments: str) -> bool:
    program = pathlib.Path(sys.prefix, 'bin', tool)
    return not subprocess.call([program, *arguments], cwd=root)


def mypy_errors(root: pathlib.Path) -> ty.List[str]:
    """Run Nova's mypy configuration, and drop the positions, which move."""
    mypy = subprocess.run(
        [sys.executable, '-m', 'mypy',
         '--cache-dir', f'{sys.prefix}/mypy-series'],
        cwd=root, text=True, stdout=subprocess.PIPE)
    if not re.search(r'^Success|\(checked \d+ source', mypy.stdout, re.M):
        sys.exit(f'mypy did not finish:\n{mypy.stdout}')
    return [
        re.sub(r'(:\d+)+:', ':', line, count=1)
        for line in mypy.stdout.splitlines() if ': error:' in line]


def flake8(root: pathlib.Path, since: str) -> bool:
    """Run Nova's flake8 on the Python files that differ from a commit."""
    python = commits.git(root, 'diff', '--name-only', '--diff-filter=d', since,
                         '--', '*.py').split()
    return not python or _passes(root, 'flake8', *python)


def style(
    root: pathlib.Path, commit: commits.Commit, stock_errors: ty.List[str],
) -> ty.Dict[str, bool]:
    errors = [line for line in mypy_errors(root) if line not in stock_errors]
    for line in errors:
        print(line)
    has_notes = any(path.startswith('releasenotes/') for path in commit.added)
    return {
        'flake8': flake8(root, f'{commit.sha}^'),
        'mypy': not errors,
        'reno lint': not has_notes or _passes(root, 'reno', '--quiet', 'lint'),
        'names vifguard': 'vifguard' not in commits.git(
            root, 'show', commit.sha).lower(),
    }


def choose_tests(
    nova: tree.Tree, commit: commits.Commit, kind: str, thorough: bool,
) -> suites.Modules:
    """Select the tests that a commit adds to, and those of what it changes."""
    paths = {path for path, count in commit.added.items() if count}
    for path in commit.added:
        folder, _, name = path.partition('/')[2].rpartition('/')
        paths.update(
            UNIT_TESTS.get(path, [f'nova/tests/unit/{folder}/test_{name}']))
    chosen = {
        suites.module_name(path): '' for path in paths
        if suites.is_test(path, kind) and (nova.root / path).exists()}
    ours = test_tree.our_tests(nova, kind)
    if thorough:
        return {**ours, **chosen}

    # Nova's large modules are cut down to their tests of interfaces.
    parts = {**suites.NOVA_UNIT, **suites.NOVA_FUNCTIONAL}
    chosen = {name: parts.get(name, '') for name in chosen}
    if commit.size:  # No commit may bring the race back.
        races = {name: '' for name in ours if 'port_deleted_during' in name}
        races.update(item for item in suites.CASES.items() if item[0] in ours)
        return {**races, **chosen}
    return chosen


def tests(
    nova: tree.Tree, commit: commits.Commit, thorough: bool,
) -> ty.Dict[str, bool]:
    checks = {}
    for kind in ('unit', 'functional'):
        if modules := choose_tests(nova, commit, kind, thorough):
            results = suites.run_plain(nova.root, modules)
            print(f'{kind} tests: {results}', flush=True)
            for test, traceback in results.failed.items():
                print(f'FAILED {test}\n{traceback}')
            checks[f'{kind} tests'] = results.ok
    return checks
