# SPDX-License-Identifier: Apache-2.0

"""The files in deploy/, with stand-ins for the programs that they call."""

import configparser
import os
import pathlib
import re
import shlex
import subprocess

from tests.monitoring import base as monitoring
from tests.patching import base

DEPLOY = pathlib.Path(__file__).resolve().parents[2] / 'deploy'
NOVA = 'lib/python3/dist-packages/nova/'


class AptHookTest(monitoring.TestCase):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder()
        site = (self.prefix / NOVA).parent
        site.parent.mkdir(parents=True)
        site.symlink_to(self.root)
        self.calls = self.prefix / 'calls'

    def hook(self, *restart, status=1, apply=0):
        """Return the calls that the hook made, and what it printed."""
        log = f'#!/bin/sh\necho "${{0##*/}} $*" >>{self.calls}\n'
        base.write(self.prefix, {
            'calls': '', 'logger': log, 'restart': log,
            'vifguard': f'{log}[ $1 = status ] && exit {status}\n'
                        f'echo The cause; exit {apply}\n'})
        for name in ('logger', 'restart', 'vifguard'):
            (self.prefix / name).chmod(0o755)
        process = subprocess.run(
            [DEPLOY / 'apt/vifguard-reapply', 'vifguard', self.prefix,
             *restart], check=True, capture_output=True, encoding='utf-8',
            env={'PATH': f'{self.prefix}:{os.defpath}'})
        return self.calls.read_text(), process.stderr

    def test_intact_patch_is_left_alone(self):
        calls, printed = self.hook('restart', status=0)
        self.assertEqual((1, ''), (len(calls.splitlines()), printed))

    def test_reverted_nova_is_left_alone(self):
        self.run_on_nova('revert')
        self.assertEqual(('', ''), self.hook())

    def test_restarts_only_if_told_how(self):
        calls, printed = self.hook()
        self.assertIn('vifguard apply --force --nova', calls)
        self.assertIn('RESTART', printed)
        calls, _ = self.hook('restart', 'now')
        self.assertIn('restart now', calls)

    def test_failure_is_loud_and_restarts_nothing(self):
        calls, printed = self.hook('restart', 'now', apply=1)
        self.assertIn('The cause', printed)
        self.assertIn('daemon.crit', calls)
        self.assertNotIn('restart now', calls)


class MetricsTest(monitoring.TestCase):
    def test_unit_keeps_the_metrics_of_an_unhealthy_host(self):
        unit = configparser.RawConfigParser(strict=False)
        unit.read(DEPLOY / 'systemd/vifguard-metrics.service')
        start = shlex.split(unit['Service']['ExecStart'].replace('$$', '$'))
        output = self.folder() / 'vifguard.prom'
        for script, status in (('echo bad 1; exit 1', 0), ('exit 1', 1)):
            base.write(output.parent, {'command': script})
            self.assertEqual(status, subprocess.call(start, env={
                'COMMAND': f'/bin/sh {output.parent}/command',
                'OUTPUT': output}))
            self.assertEqual('bad 1\n', output.read_text())

    def test_alerts_use_metrics_that_exist(self):
        self.write_status(pending=[self.port('p1', 'limit')])
        metrics, _ = self.on_host(
            'status', '--nova', self.root, '-f', 'prometheus')
        rules = (DEPLOY / 'prometheus/alerts.yml').read_text()
        used = set(re.findall(r'vifguard_(?!audit)\w+', rules))
        self.assertNotEqual(set(), used)
        self.assertEqual(
            set(), used - set(re.findall(r'^\w+', metrics, re.M)))
