# SPDX-License-Identifier: Apache-2.0

import json
import socket
import subprocess
import sys

from prometheus_client import parser
import psutil

from tests.monitoring import base
from tests.patching import base as patching
from vifguard.monitoring import status_file


class StatusTest(base.TestCase):
    def status(self, *arguments, status=0):
        return self.on_host(
            'status', '--nova', self.root, *arguments, status=status)[0]

    def assertState(self, state, words=''):
        """Only --running minds the service."""
        self.assertIn(words, self.status())
        running = state == 'running'
        report = json.loads(
            self.status('--running', '-f', 'json', status=int(not running)))
        self.assertEqual(
            (state, running), (report['service']['state'], report['ok']))

    def metrics(self, status=0):
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in parser.text_string_to_metric_families(
                self.status('-f', 'prometheus', status=status))
            for sample in family.samples}

    def test_healthy_host(self):
        document = self.write_status(added_later=True)
        self.assertState('running', 'reap every 300 s, limit 5\n')
        report = json.loads(self.status('-f', 'json'))
        self.assertEqual(document, report['service']['status'])
        self.assertEqual(
            ['patched', 'full', '34.0.0'],
            [report['files'][key] for key in ('state', 'part', 'nova')])

    def test_never_restarted(self):
        (self.state / 'status.json').unlink()
        self.assertState('absent', 'Restart it')
        self.assertEqual(1, self.metrics()[('vifguard_restart_needed',)])

    def test_not_restarted_after_an_upgrade(self):
        patching.write(self.payload, {'nova/tests/new/__init__.py': '# New.'})
        self.run_on_nova('apply')
        self.assertState('running')  # No service runs a test.
        patching.write(self.payload, {patching.SWEEPER: 'NEWER = 1\n'})
        self.run_on_nova('apply')
        self.assertState('needs-restart', 'Restart it')

    def test_not_restarted_after_a_revert(self):
        self.run_on_nova('revert')
        self.assertIn('Restart it', self.status(status=1))

    def test_stable_part(self):
        self.run_on_nova('apply', '--stable')
        self.assertState('needs-restart')
        self.write_status(stopped=True)
        self.assertState('unknown', 'keeps no status')
        self.assertEqual(
            {('vifguard_patched', 'stable'),
             ('vifguard_status_timestamp_seconds',)}, set(self.metrics()))

    def start(self, name):
        """Run a script of this name, as the only process that status sees."""
        script = self.folder() / name
        script.write_text('import sys; print(flush=True); sys.stdin.read()')
        process = subprocess.Popen(
            [sys.executable, '-s', script],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.addCleanup(process.communicate)
        process.stdout.readline()
        seen = psutil.Process(process.pid)
        seen.info = seen.as_dict(['cmdline', 'create_time'])
        self.processes.return_value = [seen]

    def test_stable_part_is_judged_by_the_start_of_the_process(self):
        (self.state / 'status.json').unlink()
        self.start('nova-compute')
        self.run_on_nova('apply', '--stable')
        self.assertState('needs-restart', 'Restart it')
        self.assertEqual(1, self.metrics()[('vifguard_restart_needed',)])
        self.start('nova-conductor')
        self.assertState('unknown', 'No nova-compute process')
        self.start('nova-compute')
        self.assertState('running', 'running the stable part')
        self.assertIn('has no collector', self.status())

    def test_stopped_or_silent(self):
        self.write_status(stopped=True)
        self.assertState('stopped')
        self.write_status(written_at=self.now - 200)
        self.assertState('dead', '3 min ago')
        self.assertEqual(0, self.metrics()[('vifguard_service_up',)])

    def test_killed_service_is_seen_at_once_unless_in_a_container(self):
        with subprocess.Popen(['true']) as process:
            pass
        self.write_status(pid=process.pid)
        self.assertState('dead')
        self.write_status(pid=process.pid, pid_namespace=1)
        self.assertState('running')

    def test_overdue_sweep(self):
        for sweep, state in (
            ({'last': self.last_sweep(600)}, 'running'),
            ({'last': self.last_sweep(800)}, 'sweep-overdue'),
            ({'last': None}, 'sweep-overdue'),
            ({'last': None, 'interval': 3000}, 'running'),
            ({'last': None, 'interval': None}, 'running'),
        ):
            self.write_status(sweep)
            self.assertState(state)

    def test_metrics(self):
        self.write_status(
            {'held': True, 'last': self.last_sweep(5, 'No \x1b[2J answer')},
            counters={'sweeps': 3, 'not a name': 1},
            pending=[self.port('p1', 'limit', 50, wiring='untagged'),
                     self.port('p2', 'limit', wiring='dead-vlan'),
                     self.port('p3', 'new "cause"')])
        metrics = self.metrics()
        for key, value in {
            ('vifguard_patched', 'full'): 1, ('vifguard_service_up',): 1,
            ('vifguard_sweep_held',): 1, ('vifguard_sweep_success',): 0,
            ('vifguard_sweeps_total',): 3, ('vifguard_untagged_ports',): 1,
            ('vifguard_pending_ports', 'limit'): 2,
            ('vifguard_pending_ports', 'unproven'): 0,
            ('vifguard_pending_ports', 'new "cause"'): 1,
        }.items():
            self.assertEqual(value, metrics[key], key)
        self.assertGreaterEqual(
            metrics['vifguard_pending_oldest_seconds', 'limit'], 599)
        self.assertIn('failed: No \\x1b[2J answer', self.status())

    def test_overwritten_files_still_give_a_report(self):
        patching.write(self.root, patching.STOCK)
        self.assertEqual('', self.status(status=1))
        self.assertEqual(0, self.metrics(status=1)['vifguard_patched', 'none'])
        files = json.loads(self.status('-f', 'json', status=1))['files']
        self.assertEqual('error', files['state'])
        self.assertIn('under the patch', files['message'])

    def test_bad_status_file(self):
        good = self.write_status()
        for content, words in (
            ('', 'is damaged'), ('[]', 'is damaged'),
            ('[' * 100000, 'is damaged'),
            (' ' * (status_file.MAX_SIZE + 1), 'limit of 16 MiB'),
            (json.dumps({'version': 2}), 'Upgrade vifguard'),
            (json.dumps({**good, 'pending': [1]}), 'is damaged'),
            (json.dumps({**good, 'pid': '1'}), 'pid is missing or'),
            (json.dumps({**good, 'started_at': float('nan')}), 'out of range'),
        ):
            patching.write(self.state, {'status.json': content})
            self.assertState('unknown', words)


class ConfigurationTest(base.TestCase):
    def status(self, content, status=0):
        etc = self.folder()
        patching.write(etc, {'nova.conf': content})
        return self.run_on_nova(
            'status', '--running', '--config-file', etc / 'nova.conf',
            status=status)

    def test_state_path_and_host(self):
        self.assertIn('is running the fix', self.status(
            f'# Ours.\r\n[DEFAULT]\r\nhost = cmp1\r\n'
            f'state_path = {self.state.parents[1]}\r\n'))

    def test_defaults_are_those_of_nova(self):
        self.assertIn(
            f'{self.root}/vifs/{socket.gethostname()}/status.json',
            self.status('[DEFAULT]\n', status=1))

    def test_bad_file(self):
        message = self.status('[neutron]\npassword s3cret\n', status=1)
        self.assertIn('Cannot parse', message)
        self.assertNotIn('s3cret', message)
        self.assertIn(
            '--state-dir', self.status('[DEFAULT]\nhost = $x\n', status=1))
        self.assertIn('absent.conf', self.run_on_nova(
            'status', '--config-file', self.root / 'absent.conf', status=1))

    def test_files_alone_need_no_configuration(self):
        self.assertIn('Found no nova.conf', self.run_on_nova('status'))
        self.run_on_nova('status', '--running', status=1)
