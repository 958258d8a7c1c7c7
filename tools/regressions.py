# SPDX-License-Identifier: Apache-2.0

"""Run Nova's own suites on a patched Nova, and any failure again on stock.

A test that fails on both is a matter of the environment, not of the fix.
"""

import argparse
import pathlib
import re
import sys

from tools import suites
from tools import tree
from vifguard.patching import installer

#: Folders and files under nova/tests/unit and nova/tests/functional.
SUITES = {
    'unit': (
        'compute', 'conductor', 'network', 'virt/libvirt',
        'virt/test_virt_drivers.py', 'test_conf.py',
        'test_thread_pool_factory.py',
    ),
    'functional': (
        'api_sample_tests/test_attach_interfaces.py',
        'api_sample_tests/test_server_external_events.py',
        'libvirt/test_live_migration.py',
        'libvirt/test_pci_sriov_servers.py',
        'notification_sample_tests',
        'regressions/test_bug_2080531.py',
        'test_routed_networks.py',
        'test_server_external_events.py',
        'test_servers_resource_request.py',
        'wsgi/test_interfaces.py',
    ),
}


def _modules(root: pathlib.Path, kind: str, whole: bool) -> suites.Modules:
    files = []
    for name in ('',) if whole else SUITES[kind]:
        path = root / 'nova/tests' / kind / name
        files += sorted(path.rglob('test_*.py')) if path.is_dir() else [path]
    return {
        suites.module_name(file.relative_to(root).as_posix()): ''
        for file in files
        # It tests Nova's own style checks, and needs flake8.
        if file.name != 'test_hacking.py'}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog='./run regressions', description=__doc__)
    parser.add_argument('--only', choices=SUITES)
    parser.add_argument(
        '--whole', action='store_true',
        help='run the whole suites, which takes about 80 minutes of CPU')
    parser.add_argument(
        '--stable', action='store_true', help='apply only the stable part')
    args = parser.parse_args()

    # The sample tests read files that only the source archive has.
    patched = tree.unpack(suites.TREES / 'regressions')
    installer.apply(tree.plan_for(patched, args.stable))
    stock = tree.unpack(suites.TREES / 'regressions-stock')
    ok = True
    for kind in [args.only] if args.only else SUITES:
        print(f"== Nova's {kind} tests, patched", flush=True)
        modules = _modules(stock.root, kind, args.whole)
        results = suites.run(patched.root, modules, quiet=True)
        print(results, flush=True)
        new = set(results.failed)
        if new:
            again = suites.run(
                stock.root, modules, '|'.join(map(re.escape, new)), quiet=True)
            new -= set(again.failed)
        for test, traceback in sorted(results.failed.items()):
            print(f'NEW FAILURE {test}\n{traceback}' if test in new
                  else f'fails on stock too: {test}')
        print(f'{len(new)} failures that stock lacks', flush=True)
        ok = ok and bool(results.passed) and not new and not results.broken
    return 0 if ok else 1


if __name__ == '__main__':
    sys.exit(main())
