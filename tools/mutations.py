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


_IN = 'nova/compute/interfaces/'

MUTATIONS = {
    'port lock': Mutation(
        _IN + 'teardown.py',
        'with deleted_ports.lock(instance_uuid, port_id, blocking=False):',
        'if True:', 'AttachCasesTest.test_event_waits_for_the_hot_plug'),
    'lock of a created port': Mutation(
        'nova/compute/deleted_ports.py', 'if requested_port_id:', 'if True:',
        'DeleteDuringAttachTest.test_event_waits_for_the_hot_plug'),
    'accounting lock': Mutation(
        _IN + 'manager.py', 'with self.accounting.shared(instance.uuid):',
        'if True:',
        'test_attach_in_flight_keeps_its_vf_and_revives_no_request'),
    'recheck': Mutation(
        'nova/compute/deleted_ports.py',
        "neutron.get_client(context, admin=True).show_port(vif['id'])", 'pass',
        'AttachCasesTest.test_case_c_refresh_drops_the_vif_before_the_event'),
    'record': Mutation(
        'nova/virt/libvirt/vif.py',
        'self.listener.plugging(instance.uuid, vif)', 'pass',
        'DeleteAttachedPortTest.test_each_vif_type'),
    'question to Neutron': Mutation(
        _IN + 'evidence.py', 'if presence is not Presence.GONE:', 'if False:',
        'test_event_for_a_living_port'),
    'second look at a surplus': Mutation(
        _IN + 'allocations.py', 'elif balance and not', 'elif False and',
        'test_qos_raise_in_flight_2_30'),
    'look after an attach': Mutation(
        _IN + 'late_delete.py', 'if records:', 'if False:',
        'LateDeleteTest.test_nic_goes_with_no_sweep'),
    'brakes on that look': Mutation(
        _IN + 'late_delete.py',
        'self._sweeper.admit_at_once(context, instance, record)', 'True',
        'LateDeleteTest.test_nic_that_receives_packets_stays'),
    'witness': Mutation(
        _IN + 'sweep.py', 'if not (has_port_witness or', 'if not (True or',
        'test_neutron_that_cannot_be_believed_removes_nothing'),
    'second sighting': Mutation(
        _IN + 'brakes.py', 'return Cause.FIRST_SIGHTING', 'return None',
        'test_sightings_must_be_consecutive'),
    'silence': Mutation(
        _IN + 'brakes.py', 'return Cause.TRAFFIC', 'pass',
        'test_nic_that_receives_packets_stays'),
    'limit': Mutation(
        _IN + 'brakes.py', 'return Cause.LIMIT', 'pass',
        'test_many_nics_stay_though_only_a_few_are_silent'),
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
