# SPDX-License-Identifier: Apache-2.0

"""Run flake8 on all our code and mypy on our source, and check the hooks."""

import pathlib
import re
import subprocess
import sys
import typing as ty

from tools import hooks
from tools import suites
from tools import tree
from vifguard.patching import edits
from vifguard.patching import plan
from vifguard.patching import source

TYPED = ('lab', 'tools', 'vifguard')
ROOT = suites.CHECKOUT


def _command(*arguments: object) -> ty.List[str]:
    return [sys.executable, '-m', *map(str, arguments)]


def _mypy(cache: str, *paths: object) -> ty.List[str]:
    return _command(
        'mypy', '--config-file', ROOT / 'setup.cfg',
        '--cache-dir', pathlib.Path(sys.prefix, f'mypy-{cache}'), *paths)


def _passes(title: str, command: ty.List[str]) -> bool:
    print(f'== {title}', flush=True)
    return not subprocess.call(command, cwd=ROOT)


def _our_lines(fix: plan.Plan) -> ty.Dict[str, ty.Set[int]]:
    """Return the numbers of our lines in each file of a patched Nova."""
    found: ty.Dict[str, ty.Set[int]] = {}
    for step in fix.steps:
        for path in step.files:
            count = len((fix.nova.read(path) or b'').splitlines())
            found[path] = set(range(1, count + 1))
        for edit in step.edits:
            if isinstance(edit, edits.Members):
                file = source.parse(edit.path, fix.nova.read(edit.path) or b'')
                for member in map(file.member, edit.dotted_names()):
                    found.setdefault(edit.path, set()).update(range(
                        file.first_line(member) + 1,
                        source.last_line(member) + 1))
    return found


def _types_in_nova() -> bool:
    """Check our code where it runs, among the members of Nova's classes."""
    print('== mypy, in a patched Nova', flush=True)
    nova = tree.build(suites.TREES / 'lint', patched=True)
    ours = _our_lines(tree.plan_for(nova, stable=False).for_services())
    mypy = subprocess.run(
        _mypy('nova', *ours), cwd=nova.root, text=True, stdout=subprocess.PIPE)
    if not re.search(r'^Success|\(checked \d+ source', mypy.stdout, re.M):
        print(mypy.stdout)
        return False
    errors = [
        error[0] for error in re.finditer(
            r'^(\S+):(\d+): error: .*', mypy.stdout, re.M)
        if int(error[2]) in ours.get(error[1], ())]
    print(*errors, f'{len(errors)} errors in {len(ours)} files', sep='\n')
    return not errors


def _hooks_are_plain() -> bool:
    print('== hooks', flush=True)
    faults = hooks.faults()
    print(*faults, f'{len(faults)} faults', sep='\n')
    return not faults


def main() -> int:
    passed = [
        _passes('flake8', _command('flake8')),
        _hooks_are_plain(),
        _passes('mypy', _mypy('checkout', *TYPED)),
        _types_in_nova(),
    ]
    return 0 if all(passed) else 1


if __name__ == '__main__':
    sys.exit(main())
