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

"""Run our tests, and Nova's own for the paths we touch, on a patched Nova."""

import argparse
import pathlib
import sys

from tools import suites
from tools import tree

NOVA_UNIT = {
    'nova.tests.unit.compute.test_compute': 'interface',
    'nova.tests.unit.compute.test_compute_mgr':
        'interface|vif|external_instance_event|(init|cleanup)_host',
    'nova.tests.unit.network.test_neutron': 'deallocate_port',
    'nova.tests.unit.virt.libvirt.test_driver': 'interface|vif|test_cleanup',
    'nova.tests.unit.virt.libvirt.test_vif': '',
}
NOVA_FUNCTIONAL = {
    'nova.tests.functional.libvirt.test_pci_sriov_servers': 'AttachDetach',
    'nova.tests.functional.test_servers_resource_request':
        'interface_(attach|detach)',
}
#: Native threads make a test several times slower, so only these always run.
RACES = ('test_attach_race', 'test_attached_ports', 'test_undisturbed')


def main() -> int:
    parser = argparse.ArgumentParser(prog='./run test', description=__doc__)
    parser.add_argument(
        'regex', nargs='?', default='', help='run only the matching tests')
    parser.add_argument(
        '--fix-only', action='store_true',
        help='run only our own tests under nova/')
    parser.add_argument(
        '--thorough', action='store_true',
        help='fork no test, and run all of them with native threads too')
    args = parser.parse_args()

    nova = tree.build(suites.TREES / 'test', patched=True)
    results = {}

    def run(title: str, modules: suites.Modules, mode: str = 'eventlet',
            fork: bool = False, folder: pathlib.Path = nova.root) -> None:
        print(f'\n== Nova {nova.version}: {title}', flush=True)
        results[title] = suites.run(
            folder, modules, args.regex, mode, fork=fork)

    for mode in suites.concurrency_modes(nova.release):
        functional = suites.ours('nova/tests/functional')
        if mode == 'threading' and not (args.thorough or args.regex):
            functional = {
                name: '' for name in functional if name.endswith(RACES)}
        run(f'our unit tests, {mode}', suites.ours('nova/tests/unit'), mode)
        run(f'our functional tests, {mode}', functional, mode,
            fork=mode == 'eventlet' and not args.thorough)
    if not args.fix_only:
        run('the command',
            {**suites.ours('tests/patching'), **suites.ours('tests/audit')},
            folder=suites.CHECKOUT)
        run("Nova's unit tests", NOVA_UNIT)
        run("Nova's functional tests", NOVA_FUNCTIONAL)

    print(f'\n== Nova {nova.version}, patched')
    for title, result in results.items():
        print(f'{title}: {result}')
        for test in result.failed:
            print(f'    FAILED {test}')
    if not any(results.values()):
        sys.exit('No test ran.')
    return 0 if all(result.ok for result in results.values()) else 1


if __name__ == '__main__':
    sys.exit(main())
