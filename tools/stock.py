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

"""Check that our functional tests catch the bug in stock Nova.

Each must fail there, except the healthy paths, marked passes_on_stock.
"""

import argparse
import re
import sys

from tools import suites
from tools import tree


def _cause(traceback: str) -> str:
    """Pick the exception's line, so a reader can judge the failure."""
    lines = re.findall(r'^[\w.]+(?:Error|Exception).*', traceback, re.M)
    return (lines or traceback.strip().split('\n'))[-1][:160]


def main() -> int:
    parser = argparse.ArgumentParser(prog='./run stock', description=__doc__)
    parser.add_argument(
        'regex', nargs='?', default='', help='run only the matching tests')
    regex = parser.parse_args().regex

    nova = tree.build(suites.TREES / 'stock', patched=False)
    modules = suites.ours(suites.FUNCTIONAL)
    ok = True
    summary = []
    for mode in suites.concurrency_modes(nova.release):
        print(f'\n== Stock Nova {nova.version}, {mode}', flush=True)
        healthy = suites.run(
            nova.root, modules, regex, mode, passes_on_stock=True)
        print('Running the tests that must fail...', flush=True)
        races = suites.run(
            nova.root, modules, regex, mode, passes_on_stock=False, quiet=True)
        for test, traceback in sorted(races.failed.items()):
            print(f'fails, as it must: {test}\n    {_cause(traceback)}')
        summary += [
            f'{mode}, must pass: {healthy}', f'{mode}, must fail: {races}',
            *(f'    DOES NOT CATCH THE BUG: {test}' for test in races.passed)]
        if not healthy and not races:
            summary.append('    No test ran.')
            ok = False
        if not healthy.ok or races.passed or races.broken:
            ok = False
    print(f'\n== Stock Nova {nova.version}', *summary, sep='\n')
    return 0 if ok else 1


if __name__ == '__main__':
    sys.exit(main())
