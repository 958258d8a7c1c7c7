# SPDX-License-Identifier: Apache-2.0

"""Run tempest, and compare the kinds of Nova test by test."""

import collections
import json
import pathlib
import re
import typing as ty

from lab.experiments import suites
from lab import paths
from lab.runtime import bringup
from lab.runtime import config
from lab.runtime import hosts
from lab.runtime import seed
from lab import settings
from lab import util

_FOLDER = paths.DATA / 'tempest'
# The plugin gives the direct path no more than this, so that no sweep can
# hide a fault in it.
_SWEEP_SECONDS = 30
_ATTACH_TESTS = r'\.test_attach_interfaces\.'
_PLUGIN = r'^vifguard_tempest_plugin\.'
_PLUGIN_WITH_NO_SWEEP = _PLUGIN + '(?!.*without_an_event)'
_WIDE = (
    r'^tempest\.(api\.compute|scenario)\..*(?i:'
    r'attach|hotplug|reboot|rebuild|rescue|resize|shelve|migrat|multi_nic|'
    r'device_tagging|qos_placement|preexisting_port|macspoofing_port|'
    r'port_admin_state|test_network_basic_ops\[|test_server_security_groups|'
    r'test_get_console_output\[|test_list_instance_actions\[)')
# These never run. Tempest skips others itself, and gives its own reasons.
_CANNOT_SERVE = {
    r'[Vv]olume|bfv': 'The lab has no Cinder.',
    r'test_device_tagging|test_server_connectivity_live_migration|'
    r'test_verify_hostname_allows_fqdn':
        'The guest would call a metadata service, and the lab has none.',
    r'scenario\.test_shelve_instance':
        "It looks for a file after the unshelve, and the guest's files are "
        'in memory.',
}


def _configure(sweep_interval: int) -> None:
    admin, chosen = seed.connect(), settings.load()
    util.write(_FOLDER / 'tempest.conf', config.render(
        'tempest.conf', sweep_interval=sweep_interval,
        hosts=chosen.host_count,
        first_host=hosts.FIRST.name, second_host=hosts.SECOND.name,
        # Only ML2/OVS's agents report any bandwidth to Placement.
        bandwidth_physnet='physnet' if chosen.backend == 'ovs' else '',
        image=admin.image.find_image('guest').id,
        public=admin.network.find_network('public').id))


def _run(*patterns: ty.Optional[str], workers: int = 1) -> dict[str, str]:
    served = f'^(?!.*({"|".join(_CANNOT_SERVE)}))'
    outcomes = suites.run(
        _FOLDER, paths.VENV.resolve() / paths.SITE_PACKAGES,
        'tempest/test_discover', served, *patterns, workers=workers)
    util.require(outcomes, 'no test ran')
    return {re.sub(r'\[.*', '', test): end for test, end in outcomes.items()}


def _saved(kind: str) -> pathlib.Path:
    return _FOLDER / f'wide-{kind}.json'


def _compare(runs: dict[str, dict[str, str]], kind: str) -> bool:
    """Print the runs side by side. Tell whether this kind lost no test."""
    row = ('{:9}' * len(runs) + '{}').format
    print('\n' + row(*runs, 'Tests that did not pass everywhere'))
    for test in sorted(set().union(*runs.values())):
        ends = [run.get(test, '-').partition(':')[0] for run in runs.values()]
        if set(ends) not in ({'success'}, {'skip'}):
            print(row(*ends, test))
    for wanted, name in (
        ('success', 'passed'), ('fail', 'failed'), ('skip', 'skipped'),
    ):
        print(row(*(
            str(sum(end.startswith(wanted) for end in run.values()))
            for run in runs.values()), f'{name} in all'))

    print('\nNot served:')
    for pattern, reason in _CANNOT_SERVE.items():
        print(f'  {pattern}: {reason}')
    skips = collections.defaultdict(list)
    for test, end in runs[kind].items():
        if end.startswith('skip: '):
            skips[end.removeprefix('skip: ')].append(test)
    for reason, tests in skips.items():
        print(f'  {reason}', *tests, sep='\n    ')

    if 'stock' not in runs:
        print('\nThere is nothing to compare with: run it with --stock too.')
        return 'fail' not in runs[kind].values()
    lost = [test for test, end in runs['stock'].items()
            if end == 'success' and runs[kind].get(test) != 'success']
    if kind != 'stock':
        print(f'\n{len(lost)} tests pass on stock Nova and not on {kind}.')
    return not lost


def _run_wide(kind: str, regex: ty.Optional[str]) -> bool:
    """Run the wide selection. Only runs of the same tests are compared."""
    outcomes = _run(_WIDE, regex, workers=2)
    util.write(_saved(kind), json.dumps(
        {'regex': regex, 'outcomes': outcomes}, indent=2))
    saved = {other: json.loads(_saved(other).read_text())
             for other in settings.KINDS if _saved(other).exists()}
    return _compare({
        other: run['outcomes'] for other, run in saved.items()
        if run['regex'] == regex}, kind)


def run(nova: dict[str, str], wide: bool, regex: ty.Optional[str]) -> int:
    kind = nova['lab']
    bringup.refresh(nova=nova, sweep_interval=_SWEEP_SECONDS)
    _configure(0 if kind == 'stable' else _SWEEP_SECONDS)
    if wide:
        return 0 if _run_wide(kind, regex) else 1
    plugin = _PLUGIN_WITH_NO_SWEEP if kind == 'stable' else _PLUGIN
    outcomes = _run(regex or f'{_ATTACH_TESTS}|{plugin}')
    return 0 if suites.all_passed(outcomes) else 1
