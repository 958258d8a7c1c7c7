# SPDX-License-Identifier: Apache-2.0

"""The .deb and its hook, with real apt and Debian's python3-nova."""

import json
import pathlib
import shutil

import fixtures

from tests.deploy import builds
from tests.deploy import debian
from tests.patching import base

SITE = 'usr/lib/python3/dist-packages'
STATE = 'var/lib/nova/vifs/cmp'
#: Run by the release's patched Nova, so that it stores what a host would.
STORE = '''
from nova.compute.interfaces import report
from nova.network import model
from nova.virt import vif_records

vif_records.CONF.set_override('state_path', '/var/lib/nova')
records = vif_records.VIFRecords('cmp')
vif = model.VIF('p1', 'fa:16:3e:00:00:01', model.Network('n1'), 'ovs')
records.put('s1', 'p1', vif_json=vif_records.jsonutils.dumps(vif),
            proof='event', stage='detach')
assert not records.save()
report.Report('cmp').add_to_ledger(
    server='s1', port='p0', proof='event', released=['nic', 'plug'])
'''
LOAD = '''
from nova.virt import vif_records

vif_records.CONF.set_override('state_path', '/var/lib/nova')
for record in vif_records.load('cmp'):
    print('record', record.vif['address'], record.proof, record.stage)
'''


class DebTest(base.TestCase):
    def setUp(self):
        super().setUp()
        # Hard links cannot leave the file system.
        folder = self.useFixture(fixtures.TempDir(debian.root().parent))
        self.root = debian.copy(pathlib.Path(folder.path, 'root'))
        self.stock = self.nova()

    def inside(self, *command):
        return debian.run(self.root, *command)

    def install(self, package):
        shutil.copy(package, self.root / 'srv')
        return self.inside(
            'apt-get', 'install', '--yes', f'/srv/{package.name}')

    def nova(self):
        found = base.snapshot(self.root / SITE / 'nova')
        return {
            path: about for path, about in found.items()
            if '__pycache__' not in path}

    def ledger(self):
        return json.loads(self.inside(
            'vifguard', 'ledger', '-f', 'json', f'--state-dir=/{STATE}'))

    def assertNovaIs(self, expected):
        actual = self.nova()
        self.assertEqual([], sorted(
            path for path in {*expected, *actual}
            if expected.get(path) != actual.get(path)))

    def assertHas(self, part):
        self.assertIn(
            f'vifguard_patched{{part="{part}"}} 1',
            self.inside('vifguard', 'status', '-f', 'prometheus'))

    def check_upgrade(self, part):
        """Upgrade the release, and compare with a host that never had it."""
        self.assertIn('Patched Nova again', self.install(builds.deb()))
        self.assertHas(part)
        self.inside(
            'python3', '-c',
            'import nova.compute.manager, nova.conductor.manager')
        upgraded = self.nova()

        self.inside('vifguard', 'revert')
        self.assertNovaIs(self.stock)
        return upgraded

    def reinstall_nova(self):
        return self.inside(
            'apt-get', 'install', '--yes', '--reinstall', debian.NOVA_PACKAGE)

    def test_install_and_purge(self):
        self.install(builds.deb())
        self.assertNovaIs(self.stock)
        self.inside('vifguard', 'apply')
        self.assertHas('stable')

        self.inside('apt-get', 'purge', '--yes', 'vifguard')
        self.assertNovaIs(self.stock)
        self.assertEqual([], [
            file for folder in (SITE, 'etc/apt/apt.conf.d')
            for file in (self.root / folder).glob('*vifguard*')])

    def test_upgrade_of_the_stable_part(self):
        self.install(builds.released_deb())
        self.inside('vifguard', 'apply', '--stable')

        upgraded = self.check_upgrade('stable')
        self.inside('vifguard', 'apply')
        self.assertNovaIs(upgraded)

    def test_upgrade_of_a_full_install(self):
        self.install(builds.released_deb())
        self.inside('vifguard', 'apply')
        self.inside('python3', '-c', STORE)
        stored, ledger = base.snapshot(self.root / STATE), self.ledger()
        self.assertEqual(['p0'], [line['port'] for line in ledger])

        upgraded = self.check_upgrade('full')
        self.inside('vifguard', 'apply', '--full')
        self.assertNovaIs(upgraded)
        self.assertEqual(stored, base.snapshot(self.root / STATE))
        self.assertEqual(ledger, self.ledger())
        self.assertIn(
            'record fa:16:3e:00:00:01 event detach',
            self.inside('python3', '-c', LOAD))

        self.assertIn('Patched Nova again', self.reinstall_nova())
        self.assertHas('full')
