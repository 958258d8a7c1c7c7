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
