# SPDX-License-Identifier: Apache-2.0

"""The playbooks, on hosts that are virtualenvs with a real Nova each."""

import json
import os
import subprocess
import sys
import sysconfig
import venv

from tests.deploy import builds
from tests.deploy import fake_systemctl
from tests.patching import base

NAME = '=1,"{{ 6 * 7 }}"\nx'


class PlaybookTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.work = self.folder()
        self.groups = {'nova_compute': {}, 'nova_controller': {}}
        self.sites = {}

    def roll_out(self, *arguments, status=0):
        return self.play(
            'vifguard', '-e', f'vifguard_wheel={builds.wheel()}', *arguments,
            status=status)

    def add_host(self, name, *groups):
        host = self.work / name
        venv.create(host, symlinks=True)
        [site] = host.glob('lib/python*/site-packages')
        self.sites[name] = base.real_nova(site).root
        (site / 'libraries.pth').write_text(sysconfig.get_path('purelib'))
        base.write(host, {
            'nova.conf': f'[DEFAULT]\nhost = cmp\nstate_path = {host}\n',
            'systemctl': f'#!/bin/sh\nexec {sys.executable} -I '
                         f'{fake_systemctl.__file__} {host} "$@"\n'})
        (host / 'systemctl').chmod(0o755)
        for group in groups:
            self.groups[group][name] = {
                'ansible_connection': 'local',
                'vifguard_systemctl': f'{host}/systemctl',
                'vifguard_own_venv': f'{host}/unused',
                'vifguard_config_args': [f'--config-file={host}/nova.conf']}
        return host

    def add_unreachable_host(self, name):
        base.write(self.work, {'ssh': '#!/bin/sh\nexit 255\n'})
        (self.work / 'ssh').chmod(0o755)
        self.groups['nova_compute'][name] = {
            'ansible_ssh_executable': f'{self.work}/ssh'}

    def play(self, playbook, *arguments, status=0):
        base.write(self.work, {'restarts': '', 'hosts.json': json.dumps({
            'all': {'vars': {
                'ansible_become': False, 'ansible_pipelining': True,
                'ansible_python_interpreter': sys.executable,
                'vifguard_settle_seconds': 0, 'vifguard_sweep_seconds': 0}},
            **{name: {'hosts': each} for name, each in self.groups.items()}})})
        environment = dict(
            os.environ, ANSIBLE_HOME=str(self.work), LC_ALL='C.UTF-8')
        environment.pop('PYTHONPATH', None)
        process = subprocess.run(
            ['ansible-playbook', '-i', 'hosts.json', *arguments,
             builds.CHECKOUT / f'deploy/ansible/{playbook}.yml'],
            cwd=self.work, env=environment, encoding='utf-8',
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT)
        self.assertEqual(status, process.returncode, process.stdout)
        return process.stdout

    def restarts(self):
        return (self.work / 'restarts').read_text().splitlines()

    def part(self, name):
        manifest = self.sites[name] / 'nova/.vifguard-manifest.json'
        return json.loads(manifest.read_text())['part']

    def nova(self, name):
        return {
            path: about for path, about
            in base.snapshot(self.sites[name] / 'nova').items()
            if '__pycache__' not in path}

    def test_failed_canary_gets_its_earlier_patch_back(self):
        canary = self.add_host('canary', 'nova_compute')
        self.add_host('next', 'nova_compute')
        self.add_host('ctl', 'nova_controller')
        self.vifguard('apply', '--stable', '--nova', canary)
        before = {name: self.nova(name) for name in self.sites}
        base.write(canary, {'sweep-outcome': 'failed'})

        said = self.roll_out('-e', 'vifguard_stable=false', status=2)
        self.assertIn('sweep to succeed\\" failed', said)
        self.assertEqual(['canary nova-compute'] * 2, self.restarts())
        self.assertTrue(before == {name: self.nova(name) for name in before})
        self.assertFalse((canary / 'bin/vifguard').exists())

    def test_roll_out_and_back(self):
        both = self.add_host('both', 'nova_compute', 'nova_controller')
        self.add_host('ctl', 'nova_controller')
        stock = self.nova('both')
        restarts = [
            'both nova-compute nova-conductor nova-api',
            'ctl nova-conductor nova-api']

        self.roll_out('-e', 'vifguard_stable=false vifguard_log_only=true')
        self.assertEqual(restarts, self.restarts())
        self.assertTrue((both / 'vifs/cmp/hold').exists())
        self.play('vifguard', '--limit', 'both')
        self.assertEqual([], self.restarts())
        self.assertEqual('full', self.part('both'))

        self.play('vifguard', '-e', 'vifguard_state=absent')
        self.assertEqual(restarts, self.restarts())
        self.assertTrue(stock == self.nova('both') == self.nova('ctl'))

        # Nothing tells this host from one whose Nova was rebuilt.
        self.assertIn('a collector has run', self.play('vifguard', status=2))
        self.assertEqual([], self.restarts())
        self.assertTrue(stock == self.nova('both'))

    def test_unpatched_controller_gets_the_fix_alone(self):
        self.add_host('ctl', 'nova_controller')
        self.assertIn('true or false', self.roll_out(
            '-e', 'vifguard_stable=ture', status=2))
        self.roll_out()
        self.assertEqual('stable', self.part('ctl'))
        self.assertEqual(['ctl nova-conductor nova-api'], self.restarts())

    def test_new_virtualenv_gets_the_part_of_the_last_one(self):
        for name, flag in (('nova-9', '--stable'), ('nova-10', '--full')):
            self.vifguard('apply', flag, '--nova', self.add_host(name))
        self.add_host('nova-11', 'nova_compute')
        self.roll_out()
        self.assertEqual('full', self.part('nova-11'))

    def test_steer_a_fleet(self):
        host = self.add_host('cmp', 'nova_compute')
        base.write(host, {
            'bin/vifguard': f'#!/bin/sh\n{sys.executable} -I -m vifguard "$@"',
            'vifs/cmp/hold': ''})
        (host / 'bin/vifguard').chmod(0o755)
        self.vifguard('apply', '--full', '--nova', host)
        fake_systemctl.start_compute(host)
        state = host / 'vifs/cmp'
        # Ansible exits 4 if a host is unreachable, and still does the others.
        self.add_host('stock', 'nova_compute')
        self.add_unreachable_host('away')
        status = json.loads((state / 'status.json').read_text())
        status['pending'] = [
            {'server': 's1', 'port': port, 'since': 0, 'attempts': 0,
             'cause': 'unproven', 'detail': '', 'server_name': NAME,
             'holds': ['nic']} for port in ('p1', 'p2')]
        base.write(state, {'status.json': json.dumps(status)})
        table = self.play('status', status=4)
        for row in (
            r'cmp +patched +full +running +held +2', r'stock +no vifguard',
            r'away +NO ANSWER',
            r'p2 +unproven +server s1 \(=1,\\"{{ 6 \* 7 }}\\"\?x\)',
        ):
            self.assertRegex(table, row)

        self.play('resume', status=4)
        self.assertFalse((state / 'hold').exists())
        self.assertIn('answered: p9.', self.play(
            'approve', '--limit', '!away', '-e', 'vifguard_ports=p1,p9',
            status=2))
        self.assertFalse((state / 'approve.json').exists())
        self.assertIn('loses its NIC', self.play(
            'approve', '-e', 'vifguard_ports=p1', status=4))
        self.assertEqual(
            ['p1'],
            json.loads((state / 'approve.json').read_text())['deleted'])
        self.play('hold', status=4)
        self.assertTrue((state / 'hold').exists())
