# SPDX-License-Identifier: Apache-2.0

"""Check that our functional tests catch the bug in stock Nova.

Each must fail there, except the healthy paths, which are listed in
tools/passes_on_stock.txt.
"""

import argparse
import re
import sys
import typing as ty

from tools import suites
from tools import tree

HEALTHY = suites.CHECKOUT / 'tools/passes_on_stock.txt'


def surprises(results: suites.Results, listed: str) -> ty.List[str]:
    """Name the tests whose result contradicts the list of healthy paths."""
    patterns = [
        line for line in map(str.strip, listed.splitlines())
        if line and not line.startswith('#')]

    def is_healthy(test: str) -> bool:
        return any(re.search(pattern, test) for pattern in patterns)

    return [
        *(f'DOES NOT CATCH THE BUG: {test}'
          for test in results.passed if not is_healthy(test)),
        *(f'MUST PASS, BUT FAILS: {test}'
          for test in results.failed if is_healthy(test))]


def main() -> int:
    parser = argparse.ArgumentParser(prog='./run stock', description=__doc__)
    parser.add_argument(
        'regex', nargs='?', default='', help='run only the matching tests')
    regex = parser.parse_args().regex

    listed = HEALTHY.read_text('utf-8-sig')
    nova = tree.build(suites.TREES / 'stock', patched=False)
    # The reproducer imports the fix. ./run series runs its earlier form.
    modules = {name: '' for name in tree.our_tests(nova, 'functional')
               if '.regressions.' not in name}
    ok = True
    summary = []
    for mode in suites.concurrency_modes(nova.release):
        print(f'\n== Stock Nova {nova.version}, {mode}', flush=True)
        results = suites.run(
            nova.root, modules, regex, mode, quiet=True,
            fork=mode == 'eventlet')
        for test, traceback in sorted(results.failed.items()):
            print(f'fails: {test}\n    {suites.cause(traceback)}')
        wrong = surprises(results, listed) if results else ['No test ran.']
        summary += [f'{mode}: {results}', *(f'    {line}' for line in wrong)]
        ok = ok and not wrong and not results.broken
    print(f'\n== Stock Nova {nova.version}', *summary, sep='\n')
    if ok:
        print('Each test passes or fails as it must.')
    return 0 if ok else 1


if __name__ == '__main__':
    sys.exit(main())
