# SPDX-License-Identifier: Apache-2.0

"""Run our tests, and Nova's own for the paths we touch, on a patched Nova."""

import argparse
import pathlib
import sys
import time
import typing as ty

from tools import suites
from tools import tree
from vifguard.patching import tree as nova_tree


def tests_of_fix(
    nova: nova_tree.Tree, stable: bool,
) -> ty.Tuple[suites.Modules, suites.Modules]:
    """Select our unit tests, and our functional ones."""
    return tree.our_tests(nova, 'unit', stable), {
        **suites.STABLE, **tree.our_tests(nova, 'functional', stable)}


def main() -> int:
    parser = argparse.ArgumentParser(prog='./run test', description=__doc__)
    parser.add_argument(
        'regex', nargs='?', default='', help='run only the matching tests')
    parser.add_argument(
        '--fix-only', action='store_true',
        help='run only our own tests under nova/')
    parser.add_argument(
        '--threads', action='store_true',
        help='run only our functional tests, with native threads')
    parser.add_argument('--thorough', action='store_true', help='fork no test')
    parser.add_argument(
        '--stable', action='store_true',
        help='test a Nova with only the stable part of the fix')
    args = parser.parse_args()

    nova = tree.build(suites.TREES / 'test', patched=True, stable=args.stable)
    results, seconds = {}, {}

    def run(title: str, modules: suites.Modules, mode: str = 'eventlet',
            fork: bool = False, folder: pathlib.Path = nova.root) -> None:
        print(f'\n== Nova {nova.version}: {title}', flush=True)
        started = time.monotonic()
        results[title] = suites.run(
            folder, modules, args.regex, mode, fork=fork)
        seconds[title] = time.monotonic() - started

    unit, functional = tests_of_fix(nova, args.stable)
    modes = suites.concurrency_modes(nova.release)
    if args.threads:
        # A run of its own, since these cannot be forked and are slow.
        if 'threading' not in modes:
            sys.exit(f"Nova {nova.version}'s test fixtures need eventlet.")
        run('our functional tests, threading', functional, 'threading')
    else:
        for mode in modes:
            run(f'our unit tests, {mode}', unit, mode)
        run('our functional tests, eventlet', functional,
            fork=not args.thorough)
    if not (args.fix_only or args.threads):
        if not args.stable:
            # Those two need more than Nova: see ./run guard and ./run deploy.
            run('the command and the tools', {
                name: '' for name in suites.ours('tests')
                if not name.startswith(('tests.guard.', 'tests.deploy.'))
            }, folder=suites.CHECKOUT)
        run("Nova's unit tests", suites.NOVA_UNIT)
        run("Nova's functional tests", suites.NOVA_FUNCTIONAL)

    part = 'with the stable part' if args.stable else 'patched'
    print(f'\n== Nova {nova.version}, {part}')
    for title, result in results.items():
        print(f'{title}: {result} ({seconds[title]:.0f} s)')
        for test in result.failed:
            print(f'    FAILED {test}')
    if not any(results.values()):
        sys.exit('No test ran.')
    return 0 if all(result.ok for result in results.values()) else 1


if __name__ == '__main__':
    sys.exit(main())
