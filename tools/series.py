# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""Check that each exported commit passes alone on Nova's source archive."""

import argparse
import os
import pathlib
import re
import subprocess
import sys
import typing as ty

from tools import suites
from tools import tree as test_tree
from vifguard.patching import commands
from vifguard.patching import tree

AUTHOR = ('Series check', 'series@example.invalid')
#: Where a module's tests are not named after it.
UNIT_TESTS = {
    'nova/compute/manager.py': (
        'nova/tests/unit/compute/test_compute.py',
        'nova/tests/unit/compute/test_compute_mgr.py'),
}


def _git(root: pathlib.Path, *arguments: object) -> str:
    return subprocess.check_output(
        ['git', '-c', f'user.name={AUTHOR[0]}',
         '-c', f'user.email={AUTHOR[1]}', *map(str, arguments)],
        cwd=root, text=True,
        env=dict(os.environ, GIT_CONFIG_GLOBAL=os.devnull))


def _source_tree(work: pathlib.Path) -> pathlib.Path:
    """Unpack the installed release's archive as a git repository."""
    root = test_tree.unpack(work).root
    # Some of Nova's own notes fail reno lint, so it is given only ours.
    for note in root.glob('releasenotes/notes/*.yaml'):
        note.unlink()
    _git(root, 'init', '--quiet')
    _git(root, 'add', '--all')
    _git(root, 'commit', '--quiet', '--message', root.name)
    return root


def _passes(root: pathlib.Path, tool: str, *arguments: str) -> bool:
    program = pathlib.Path(sys.prefix, 'bin', tool)
    return not subprocess.call([program, *arguments], cwd=root)


def _mypy_errors(root: pathlib.Path) -> ty.List[str]:
    """Run Nova's mypy configuration, and drop the positions, which move."""
    mypy = subprocess.run(
        [sys.executable, '-m', 'mypy'], cwd=root, text=True,
        stdout=subprocess.PIPE)
    if not re.search(r'^Success|\(checked \d+ source', mypy.stdout, re.M):
        sys.exit(f'mypy did not finish:\n{mypy.stdout}')
    return [
        re.sub(r'(:\d+)+:', ':', line, count=1)
        for line in mypy.stdout.splitlines() if ': error:' in line]


def _tests(root: pathlib.Path, touched: ty.List[str], kind: str) -> bool:
    paths = set(touched)
    for path in touched:
        folder, _, name = path.removeprefix('nova/').rpartition('/')
        paths.update(
            UNIT_TESTS.get(path, [f'nova/tests/unit/{folder}/test_{name}']))
    modules = {
        suites.module_name(path): '' for path in sorted(paths)
        if re.fullmatch(rf'nova/tests/{kind}/(.*/)?test_\w+\.py', path) and
        (root / path).exists()}
    if not modules:
        return True
    results = suites.run(root, modules, quiet=True, fork=all(
        name.startswith(suites.module_name(suites.FUNCTIONAL))
        for name in modules))
    print(f'{kind} tests: {results}', flush=True)
    for test, traceback in results.failed.items():
        print(f'FAILED {test}\n{traceback}')
    return results.ok


def _check_commit(
    root: pathlib.Path, stock_errors: ty.List[str], tests: bool,
) -> ty.Dict[str, bool]:
    touched = _git(root, 'diff', '--name-only', 'HEAD^', 'HEAD').split()
    python = [path for path in touched if path.endswith('.py')]
    errors = [line for line in _mypy_errors(root) if line not in stock_errors]
    for line in errors:
        print(line)
    checks = {
        'flake8': not python or _passes(root, 'flake8', *python),
        'mypy': not errors,
        'reno lint': _passes(root, 'reno', '--quiet', 'lint'),
    }
    if tests:
        # A test module that only lost a test has nothing new to run.
        shrunk = re.findall(
            r'^0\t\d+\t(nova/tests/.*)',
            _git(root, 'diff', '--numstat', 'HEAD^', 'HEAD'), re.M)
        for kind in ('unit', 'functional'):
            checks[f'{kind} tests'] = _tests(
                root, [path for path in python if path not in shrunk], kind)
    return checks


def main() -> int:
    parser = argparse.ArgumentParser(prog='./run series', description=__doc__)
    parser.add_argument(
        '--no-tests', action='store_true',
        help='run only flake8, mypy and reno')
    tests = not parser.parse_args().no_tests

    work = suites.TREES / 'series'
    root = _source_tree(work)
    nova = tree.find(str(root))
    applied = commands.plan_for(nova).files(nova.read)
    subprocess.check_call([
        sys.executable, '-m', 'vifguard', 'export', '--nova', root,
        '--output', work / 'patches', '--author', '%s <%s>' % AUTHOR])
    stock_errors = _mypy_errors(root)
    print(f'mypy finds {len(stock_errors)} errors in stock Nova.')

    failures = []
    for patch in sorted((work / 'patches').glob('*.patch')):
        print(f'\n== {patch.name}', flush=True)
        _git(root, 'am', '--whitespace=error', patch)
        checks = _check_commit(root, stock_errors, tests)
        failures += [
            f'{patch.name}: {name}' for name, ok in checks.items() if not ok]
        if b'vifguard' in patch.read_bytes().lower():
            failures.append(f'{patch.name}: names vifguard')
    failures += [
        f'{path}: differs from what apply writes'
        for path, content in applied.items() if nova.read(path) != content]

    print()
    for failure in failures:
        print(f'FAILED {failure}')
    if not failures:
        print(f'Every commit passes on Nova {nova.version}.')
    return 1 if failures else 0


if __name__ == '__main__':
    sys.exit(main())
