# SPDX-License-Identifier: Apache-2.0

"""The command lines, on the made-up Nova."""

import shutil
import subprocess

from tests.patching import base
from vifguard.patching import installer
from vifguard.patching import manifest


class ApplyTest(base.CommandTestCase):
    def test_moves_between_the_parts(self):
        stock = base.snapshot(self.root)
        self.assertIn('with the fix alone', self.run_on_nova('apply'))
        stable = base.contents(self.root)
        self.assertNotIn(base.SWEEPER, stable)
        self.assertIn('(stable part only)', self.run_on_nova('status'))

        self.assertIn('Restart', self.run_on_nova('apply', '--full'))
        self.assertIn(b'unlock', self.nova.read(base.MANAGER))
        self.assertIn('(full fix)', self.run_on_nova('status'))

        self.assertIn('Restart', self.run_on_nova('apply', '--stable'))
        self.assertEqual(stable, base.contents(self.root))
        self.assertFalse((self.root / base.SWEEPER).parent.exists())
        self.assertIn('already', self.run_on_nova('apply', '--stable'))
        self.run_on_nova('apply', '--stable', '--full', status=2)
        self.run_on_nova('revert')
        self.assertEqual(stock, base.snapshot(self.root))

    def test_no_upgrade_takes_the_collector_away(self):
        installer.apply(self.older_fix)
        self.assertIn('with a full install', self.run_on_nova('apply'))
        base.write(self.root, base.STOCK)
        self.run_on_nova('apply', '--force')
        self.assertIn('(full fix)', self.run_on_nova('status'))

    def test_writes_only_what_services_run(self):
        self.make_checkout()
        base.write(self.root, {'PKG-INFO': 'Version: 34.0.0\n'})
        stock = base.contents(self.root)
        # As earlier versions did.
        installer.apply(self.fix)
        self.run_on_nova('apply')
        self.assertEqual(
            {base.MANAGER, base.HELPER, base.SWEEPER},
            dict(base.contents(self.root).items() ^ stock.items()).keys())
        self.assertFalse((self.root / 'nova/tests/new').exists())

    def test_stable_part_checks_only_its_own_methods(self):
        base.write(self.root, {base.MANAGER: base.STOCK[base.MANAGER].replace(
            'utils.rest()', 'utils.nap()')})
        self.assertIn(
            'Manager.rest', self.run_on_nova('apply', '--full', status=1))
        self.export('--stable')
        self.run_on_nova('apply', '--stable')
        self.run_on_nova('status')

    def test_fork_with_a_stale_version(self):
        base.write(self.root, {
            base.METADATA: 'Version: 16.0.0.0b3.dev13882\n',
            'nova/objects/service.py':
                "SERVICE_VERSION = 66\n    'Bobcat': 66,\n"})
        self.assertIn('--release NN', self.run_on_nova('apply', status=1))
        self.run_on_nova('apply', '--release', 16, status=2)
        self.assertIn('suggests 28', self.run_on_nova('apply', '--release=30'))
        self.assertNotIn('suggests', self.run_on_nova('apply', '--release=28'))
        self.run_on_nova('status')  # The manifest has the release.
        self.assertEqual((28,), self.table.call_args.args)

    def test_old_python_is_refused(self):
        old = self.folder() / 'lib/python3.6/site-packages'
        self.root = shutil.copytree(self.root, old)
        before = base.snapshot(self.root)
        self.assertIn('Python 3.8 or', self.run_on_nova('apply', status=1))
        self.assertEqual(before, base.snapshot(self.root))
        self.run_on_nova('revert')

    def test_upgraded_nova_gets_the_hooks_of_its_new_release(self):
        self.run_on_nova('apply', '--release=30')
        base.write(self.root, base.STOCK)
        self.run_on_nova('apply', '--force')
        self.assertEqual((34,), self.table.call_args.args)

    def test_force_patches_an_upgraded_nova_again(self):
        self.run_on_nova('apply')
        self.assertIn('already', self.run_on_nova('apply', '--force'))
        newer = base.STOCK[base.MANAGER] + '# Newer.\n'
        base.write(self.root, {
            **base.STOCK, base.MANAGER: newer.replace('work()', 'toil()')})
        before = base.snapshot(self.root)
        self.assertIn(
            'not fit', self.run_on_nova('apply', '--force', status=1))
        self.assertEqual(before, base.snapshot(self.root))

        base.write(self.root, {base.MANAGER: newer})
        self.run_on_nova('apply', status=1)
        self.run_on_nova('apply', '--force')
        self.run_on_nova('status')
        self.run_on_nova('revert')
        self.assertEqual(newer.encode(), self.nova.read(base.MANAGER))


class NoManifestTest(base.CommandTestCase):
    def carry(self, *arguments):
        patches = sorted(self.export(*arguments).glob('*.patch'))
        base.git(self.root, 'apply', *patches)

    def test_carried_series(self):
        self.carry('--full')
        before = base.snapshot(self.root)
        self.assertIn('carries the series', self.run_on_nova('status'))
        self.assertIn('already patched', self.run_on_nova('apply'))
        for command in (
            ['revert'], ['apply', '--stable'],
            ['export', '--output', self.folder(), *base.AUTHOR],
        ):
            self.assertIn(
                'carries the full fix', self.run_on_nova(*command, status=1))
        self.assertEqual(before, base.snapshot(self.root))

    def test_carried_stable_part_is_a_base(self):
        self.run_on_nova('apply', '--full')
        full = [self.nova.read(path) for path in (base.MANAGER, base.HELPER)]
        self.run_on_nova('revert')
        self.carry('--stable')
        carried = base.snapshot(self.root)
        self.assertIn('already', self.run_on_nova('apply', '--stable'))
        self.assertIn('Nothing to revert', self.run_on_nova('revert'))
        for way_back in (['revert'], ['apply', '--stable']):
            self.assertIn('(stable part only)', self.run_on_nova('status'))
            self.run_on_nova('apply', '--full')
            self.assertIn('(full fix)', self.run_on_nova('status'))
            self.assertEqual(full, [
                self.nova.read(path) for path in (base.MANAGER, base.HELPER)])
            self.assertIn('Restart', self.run_on_nova(*way_back))
            self.assertEqual(carried, base.snapshot(self.root))

    def test_export_onto_the_carried_stable_part(self):
        self.carry('--stable')
        self.assertEqual({}, base.contents(self.export('--stable')))
        [patch] = self.export('--full').glob('*.patch')
        base.git(self.root, 'apply', patch)
        self.assertIn('(full fix)', self.run_on_nova('status'))

    def test_carried_stable_part_with_a_vendor_change_is_a_base_too(self):
        self.carry('--stable')
        text = self.nova.read(base.MANAGER).decode()
        base.write(self.root, {
            base.MANAGER: text.replace('utils.work()', 'utils.work(1)')})
        self.run_on_nova('status')
        self.run_on_nova('apply', '--full')
        self.assertIn(b'utils.work(1)', self.nova.read(base.MANAGER))

    def test_carried_stable_part_of_version_3_is_refused(self):
        base.write(self.root, {base.MANAGER: base.STOCK[base.MANAGER] + (
            '    def _interface_lock(self):\n'
            '        with helper.lock(): pass\n')})
        before = base.snapshot(self.root)
        self.assertIn('another version', self.run_on_nova('status', status=1))
        for flags in ([], ['--full']):
            self.assertIn('Build Nova without those patches',
                          self.run_on_nova('apply', *flags, status=1))
        self.assertEqual(before, base.snapshot(self.root))

    def test_carried_series_of_another_version(self):
        self.carry('--full')
        base.write(self.root, {base.SWEEPER: 'OLDER = 1\n'})
        self.assertIn('another version', self.run_on_nova('status', status=1))
        self.assertNotIn('vendor', self.run_on_nova('apply', status=1))

    def test_lost_manifest(self):
        self.run_on_nova('apply', '--full')
        (self.root / manifest.PATH).unlink()
        for command in (['revert'], ['revert', '--force']):
            self.assertIn('was lost', self.run_on_nova(*command, status=1))

        base.write(self.root, base.STOCK)  # Reinstalled, with our files left.
        self.assertIn('not patched', self.run_on_nova('status', status=1))
        self.assertIn('is left from', self.run_on_nova('apply', status=1))


class ExportTest(base.CommandTestCase):
    def test_spec_is_apart_from_the_patches(self):
        output = self.folder()
        command = (
            'export', '--full', '--nova', self.root, '--output', output,
            *base.AUTHOR)
        listed, _ = self.vifguard(*command)
        patches = sorted(output.glob('*.patch'))
        self.assertEqual(list(map(str, patches)), listed.splitlines())
        self.assertEqual('Why\n===\n', (output / 'spec.rst').read_text())
        self.assertFalse((self.export() / 'spec.rst').exists())

        for spec, status in (('Why\n===\n', 0), ('Edited', 1)):
            for patch in patches:
                patch.unlink()
            base.write(output, {'spec.rst': spec})
            self.vifguard(*command, status=status)
        self.assertEqual({'spec.rst': b'Edited'}, base.contents(output))

    @base.needs_patch
    def test_patches_for_an_image(self):
        image = self.folder()
        site = shutil.copytree(
            self.root, image / 'venv/lib/python3.12/site-packages')
        (image / 'venv/lib/python3').symlink_to('python3.12')
        self.make_checkout()
        base.write(self.root, {'PKG-INFO': 'Version: 34.0.0\n'})
        output = self.export(
            '--full', '--installed-in', '/venv/lib/python3/site-packages')
        for name in (output / 'series').read_text().split():
            subprocess.run(
                ['patch', '-p0', '--silent', '--fuzz=0', '--batch',
                 '--input', output / name], cwd=image, check=True)
        self.assertIn('(full fix)', self.vifguard('status', '--nova', site)[0])
        self.assertEqual(
            {*base.STOCK, base.METADATA, base.HELPER, base.SWEEPER},
            set(base.contents(site)))

    def test_bad_folder_in_the_image(self):
        for folder in ('', 'relative', '/a b', '/a/../b', '/a\n'):
            self.assertIn('absolute path', self.run_on_nova(
                'export', '--output', self.folder(), *base.AUTHOR,
                '--installed-in', folder, status=1))
