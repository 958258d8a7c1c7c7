# SPDX-License-Identifier: Apache-2.0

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
_MANAGER = 'nova/compute/manager.py'

MUTATIONS = {
    'port lock': Mutation(
        _MANAGER,
        "@utils.synchronized('interface-%s-%s' % (instance.uuid, port_id))",
        '', 'AttachCasesTest.test_event_waits_for_the_hot_plug'),
    'recheck': Mutation(
        _MANAGER, "self.network_api.is_port_deleted(context, vif['id'])", '0',
        'AttachCasesTest.test_case_c_refresh_drops_the_vif_before_the_event'),
    'record': Mutation(
        'nova/virt/libvirt/vif.py',
        'self.listener.plugging(instance.uuid, vif)', 'pass',
        'DeleteAttachedPortTest.test_each_vif_type'),
    'question to Neutron': Mutation(
        _IN + 'proof.py', ' or ports.exists(port_id)', '',
        'test_event_for_a_living_port'),
    'second sighting': Mutation(
        _IN + 'state.py', 'if record.proof and record.shown_at is None:',
        'if False:',
        'test_one_sighting_by_a_sweep_does_not_withdraw_the_proof'),
    'age of the younger port': Mutation(
        _IN + 'proof.py', 'created + CLOCK_SKEW', 'created',
        'test_ports_made_in_the_same_moment_prove_nothing'),
    'earlier sighting of the younger port': Mutation(
        _IN + 'sweep.py', 'last_seen[port_id], survivors',
        'last_seen[port_id], created',
        'test_forgotten_ports_are_reported_and_left_whole'),
    'single listing of both ports': Mutation(
        _IN + 'proof.py', '    if not younger:\n        return False',
        '    return bool(younger)', 'test_restore_in_the_middle_of_a_sweep'),
    'look after an attach': Mutation(
        _IN + 'state.py', 'if look:', 'if False:',
        'LateDeleteTest.test_nic_goes_with_no_sweep'),
    'deadline of that look': Mutation(
        _IN + 'proof.py', 'BIND_WINDOW = 20', 'BIND_WINDOW = 2000',
        'test_look_that_comes_too_late_proves_nothing'),
    'limit': Mutation(
        _IN + 'plan.py', 'if settings.over_limit:', 'if False:',
        'test_limit_is_lifted_only_for_listed_ports_that_have_a_proof'),
    'watch for operations': Mutation(
        _IN + 'state.py', 'return self._watched == instance_uuid',
        'return True', 'test_attach_in_flight_keeps_its_vf_and_revives_no_'
        'request'),
    'second look at a surplus': Mutation(
        _IN + 'resources.py', 'SETTLING_TIME = 5', 'SETTLING_TIME = 0',
        'test_qos_raise_in_flight_2_30'),
    'removal from the switch': Mutation(
        _IN + 'isolation.py', 'self._remove(record, port)', 'pass',
        'test_while_the_handler_waits_for_the_guest'),
    'dead VLAN': Mutation(
        _IN + 'isolation.py', 'self._put_on_dead_vlan(record, port)', 'pass',
        'test_first_sweep_puts_it_on_the_dead_vlan'),
    'bridge for a resume': Mutation(
        'nova/virt/libvirt/nics.py',
        'linux_net.ensure_bridge(config.source_dev)', 'pass',
        'test_hybrid_plug_gets_an_empty_bridge'),
    'rule for a row alone': Mutation(
        _IN + 'visit.py', 'if brake and is_bare_row:', 'if False:',
        'test_first_roll_out_lists_the_zombies_and_no_bare_row'),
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
