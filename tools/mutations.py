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

"""Take each mechanism out of the fix in turn, and see a test fail."""

import argparse
import sys
import typing as ty

from tools import suites
from tools import tree


class Mutation(ty.NamedTuple):
    path: str
    old: str
    new: str
    #: A test that needs the mechanism.
    test: str


_TEARDOWN = 'nova/compute/interface_teardown.py'
_RECONCILER = 'nova/compute/interface_reconciler.py'

MUTATIONS = {
    'port lock': Mutation(
        _TEARDOWN, 'with interface_locks.port(instance_uuid, port_id):',
        'if True:', 'test_teardown_waits_for_the_attach_1_port'),
    'barrier': Mutation(
        _TEARDOWN, 'with interface_locks.port(instance_uuid, None):',
        'if True:', 'test_teardown_waits_for_the_attach_2_network'),
    'reader/writer lock': Mutation(
        _RECONCILER, 'with self._accounting.shared(instance.uuid):',
        'if True:', 'test_attach_in_flight_keeps_its_share'),
    'MAC lock': Mutation(
        'nova/compute/interface_locks.py', 'if address is None:', 'if True:',
        'test_teardown_under_way_does_not_hit_the_successor'),
    'recheck': Mutation(
        'nova/compute/manager.py',
        'self.interfaces.recheck(context, instance, network_info[0])', 'pass',
        'test_case_c_refresh_drops_the_vif_before_the_event'),
    'record': Mutation(
        'nova/virt/libvirt/vif.py',
        'self.records.plugging(instance.uuid, vif)', 'pass',
        'test_refresh_drops_the_vif_before_the_event'),
    'witness': Mutation(
        'nova/compute/interface_sweep.py',
        "if not has_witness(vif and vif['network']['id']):", 'if False:',
        'test_neutron_that_cannot_be_believed_removes_nothing'),
    'second sighting': Mutation(
        'nova/compute/interface_sweep.py',
        'if key in gone_before and gone_before[key] is record:', 'if True:',
        'test_sightings_must_be_consecutive'),
}


def main() -> int:
    argparse.ArgumentParser(
        prog='./run mutations', description=__doc__).parse_args()
    root = tree.build(suites.TREES / 'mutations', patched=True).root
    modules = suites.ours(suites.FUNCTIONAL)
    tests = [mutation.test + '$' for mutation in MUTATIONS.values()]
    intact = suites.run(root, modules, '|'.join(tests), quiet=True)
    print(f'The whole fix: {intact}', flush=True)
    ok = intact.ok and len(intact.passed) == len(tests)

    for name, mutation in MUTATIONS.items():
        # apply has replaced this file, so it is no link to the installed one.
        file = root / mutation.path
        text = file.read_text()
        if text.count(mutation.old) != 1:
            sys.exit(f'{mutation.path} no longer has: {mutation.old}')
        file.write_text(text.replace(mutation.old, mutation.new))
        result = suites.run(root, modules, mutation.test + '$', quiet=True)
        file.write_text(text)
        caught = bool(result.failed) and not result.broken
        print(f'Without the {name}, {mutation.test} '
              f'{"fails" if caught else "DOES NOT FAIL"}', flush=True)
        ok = ok and caught
    return 0 if ok else 1


if __name__ == '__main__':
    sys.exit(main())
