# SPDX-License-Identifier: Apache-2.0

"""Each alert fires and clears, by Prometheus's own evaluation of the rules."""

import json
import pathlib
import re
import subprocess

from tests.deploy import debian
from tests.patching import base

RULES = pathlib.Path(__file__).parents[2] / 'deploy/prometheus/alerts.yml'


def pending(cause, host='a'):
    return f'pending_ports{{cause="{cause}",instance="{host}"}}'


def oldest(cause):
    return f'pending_oldest_seconds{{cause="{cause}"}}'


def patched(part):
    return f'patched{{part="{part}"}}'


def steady(value, minutes):
    """Give a value, or none if it is "stale", from now for these minutes."""
    if value == 'stale':
        return f'stale _x{minutes}'
    return f'{value}+0x{minutes}'


# The minutes that a fault lasts, each metric's value before and during it,
# and the alerts that must then be firing, which are the only ones.
CASES = (
    (20, {pending('unproven'): (0, 1)}, ['ApprovalNeeded']),
    (5, {pending('limit'): (0, 2)}, ['MassLoss']),
    (5, {pending('unproven', host): (0, 1) for host in 'abcde'}, ['MassLoss']),
    (5, {pending('log-only'): (0, 5)}, ['MassLoss']),
    # Old zombies are no sudden loss, even when their cause changes.
    (5, {pending('log-only'): (9, 0), pending('operator-hold'): (0, 9)}, []),
    (10, {oldest('guest-refused'): (60, 4000)}, ['GuestKeepsNic']),
    (10, {oldest('error'): (60, 4000)}, ['CleanUpStuck']),
    (10, {oldest('unproven'): (60, 4000)}, []),
    (10, {oldest('server-state'): (60, 4000)}, []),
    (10, {oldest('server-busy'): (60, 4000)}, ['CleanUpStuck']),
    (5, {'untagged_ports': (0, 1)}, ['UntaggedPort']),
    (10, {'audit_findings{problem="ovs-untagged"}': (0, 1)}, ['UntaggedPort']),
    (20, {patched('full'): (1, 'stale'), patched('stable'): ('stale', 1)},
     ['CollectorLost']),
    (20, {patched('stable'): (1, 1)}, []),
    (40, {'sweep_overdue': (0, 1)}, ['SweepFailing']),
    (40, {'sweep_success': (1, 0)}, ['SweepFailing']),
    (20, {'service_up': (1, 0), 'restart_needed': (0, 0)}, ['ServiceDown']),
    (70, {'service_up': (1, 0), 'restart_needed': (0, 1)}, ['RestartNeeded']),
    (20, {'patched': (1, 0)}, ['NotPatched']),
    (1450, {'sweep_held': (0, 1)}, ['SweepLeftOnHold']),
    (10, {'status_timestamp_seconds': (10 ** 6, 0)}, ['MetricsStale']),
    (10, {'audit_findings': (0, 1)}, ['AuditFindings']),
    (190, {'audit_success': (1, 0)}, ['AuditFailing']),
)
CALM = 70


def firing(minute, alerts):
    return {
        'expr': 'group by (alertname) (ALERTS{alertstate="firing"})',
        'eval_time': f'{minute}m',
        'exp_samples': [
            {'labels': f'{{alertname="Vifguard{name}"}}', 'value': 1}
            for name in alerts]}


def scenario(minutes, metrics, alerts):
    end = CALM + minutes
    return {
        'interval': '1m',
        'input_series': [
            {'series': f'vifguard_{name}',
             'values': ' '.join([
                 steady(good, CALM), steady(bad, minutes), steady(good, 10)])}
            for name, (good, bad) in metrics.items()],
        'promql_expr_test': [
            firing(CALM, []), firing(end, alerts), firing(end + 5, [])]}


class AlertsTest(base.TestCase):
    def test_fire_and_clear(self):
        file = self.folder() / 'tests.json'
        file.write_text(json.dumps({
            'rule_files': [str(RULES.resolve())],
            'tests': [scenario(*case) for case in CASES]}))
        process = subprocess.run(
            [debian.root() / 'usr/bin/promtool', 'test', 'rules', file],
            encoding='utf-8', stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.assertEqual(0, process.returncode, process.stdout)
        self.assertNotIn('WARNING', process.stdout)

    def test_each_alert_has_a_case(self):
        self.assertEqual(
            set(re.findall(r'alert: Vifguard(\w+)', RULES.read_text())),
            {name for _, _, alerts in CASES for name in alerts})
