# SPDX-License-Identifier: Apache-2.0

"""Run flake8 on all our code and mypy on our source."""

import pathlib
import subprocess
import sys

from tools import suites
from tools import tree

TYPED = ('lab', 'tools', 'vifguard')


def _passes(folder: pathlib.Path, tool: str, *arguments: str) -> bool:
    print(f'== {tool} in {folder}', flush=True)
    return not subprocess.call(
        [sys.executable, '-m', tool, *arguments], cwd=folder)


def main() -> int:
    root = suites.CHECKOUT
    mypy = ('mypy', '--config-file', str(root / 'setup.cfg'), '--cache-dir')
    fix = [
        str(file.relative_to(root)) for file in root.glob('nova/**/*.py')
        if root / 'nova/tests' not in file.parents]
    passed = [
        _passes(root, 'flake8'),
        _passes(root, *mypy, f'{sys.prefix}/mypy-checkout', *TYPED),
        _passes(
            tree.build(suites.TREES / 'lint', patched=True).root,
            *mypy, f'{sys.prefix}/mypy-nova', *fix),
    ]
    return 0 if all(passed) else 1


if __name__ == '__main__':
    sys.exit(main())
