# SPDX-License-Identifier: Apache-2.0

import contextlib
import dataclasses
import json
import os
import py_compile
import shutil

import fixtures
import testtools

from tests.patching import base
from vifguard.patching import installer
from vifguard.patching import manifest
from vifguard.patching import transaction


class ApplyTest(base.MadeUpNovaTestCase):
    def test_apply_then_revert_restores_everything(self):
        os.utime(self.root / base.MANAGER, (1000, 1000))
        stock = base.snapshot(self.root)
        self.assertFalse(installer.status(self.fix)[0])

        self.assertTrue(installer.apply(self.fix))
        self.assertTrue(installer.status(self.fix)[0])
        self.assertIn(b'with helper.lock():', self.nova.read(base.MANAGER))
        self.assertEqual(
            base.PAYLOAD[base.SWEEPER].encode(), self.nova.read(base.SWEEPER))

        self.assertTrue(installer.revert(self.nova))
        self.assertEqual(stock, base.snapshot(self.root))
        self.assertEqual(1000, (self.root / base.MANAGER).stat().st_mtime)
        self.assertFalse(installer.revert(self.nova))

    def test_twice_is_once(self):
        installer.apply(self.fix)
        once = base.snapshot(self.root)
        self.assertFalse(installer.apply(self.fix))
        self.assertEqual(once, base.snapshot(self.root))

    def test_upgrades_an_older_patch(self):
        stock = base.snapshot(self.root)
        installer.apply(self.fix)
        direct = base.contents(self.root)
        installer.revert(self.nova)

        installer.apply(self.older_fix)
        self.assertFalse(installer.status(self.fix)[0])
        self.assertTrue(installer.apply(self.fix))
        self.assertEqual(direct, base.contents(self.root))
        self.assertFalse((self.root / 'nova/old').exists())
        installer.revert(self.nova)
        self.assertEqual(stock, base.snapshot(self.root))

    def test_status_wants_this_version(self):
        with fixtures.MonkeyPatch('vifguard.__version__', '0.9'):
            installer.apply(self.fix)
        patched, description = installer.status(self.fix)
        self.assertFalse(patched)
        self.assertIn('vifguard 0.9', description)
        installer.apply(self.fix)
        self.assertTrue(installer.status(self.fix)[0])

    def test_status_notices_a_new_module_without_rendering(self):
        installer.apply(self.fix)
        with fixtures.MockPatch(
            'vifguard.patching.render.render_file', side_effect=AssertionError,
        ):
            self.assertTrue(installer.status(self.fix)[0])
            base.write(self.payload, {base.SWEEPER: 'NEWER = 1\n'})
            self.assertFalse(installer.status(self.fix)[0])
        self.assertTrue(installer.apply(self.fix))

    def test_preview_changes_nothing(self):
        stock = base.snapshot(self.root)
        self.assertIn(
            b'\n+        with helper.lock():\n', installer.preview(self.fix))
        self.assertEqual(stock, base.snapshot(self.root))
        installer.apply(self.fix)
        self.assertEqual(b'', installer.preview(self.fix))

    def test_preview_begins_with_a_summary_that_git_skips(self):
        preview = installer.preview(self.fix.for_services())
        patch = self.folder() / 'preview'
        patch.write_bytes(preview)
        counts = sorted(
            (line.split() for line in base.git(
                self.root, 'apply', '--numstat', patch).splitlines()),
            key=lambda row: row[2])
        total, *rows = preview.decode().partition('\n\n')[0].splitlines()
        self.assertEqual(
            [[f'+{plus}', f'-{minus}', path] for plus, minus, path in counts],
            [row.split() for row in rows])
        self.assertEqual(
            'Files to change: 3. Lines to add: 12, to remove: 1.', total)

    def test_keeps_modes_whatever_the_umask(self):
        (self.root / base.MANAGER).chmod(0o440)
        (self.root / 'nova/__init__.py').chmod(0o644)
        (self.root / 'nova/tests').chmod(0o755)
        self.addCleanup(os.umask, os.umask(0o077))
        installer.apply(self.fix)
        after = base.snapshot(self.root)
        self.assertEqual(
            [0o440, 0o644, 0o755],
            [after[path][0]
             for path in (base.MANAGER, base.HELPER, 'nova/tests/new')])

    @testtools.skipIf(os.geteuid(), 'only root can give a file away')
    def test_keeps_owners(self):
        for file in self.root.rglob('*'):
            os.chown(file, 4242, 4243)
        installer.apply(self.fix)
        self.assertEqual(
            {(4242, 4243)},
            {about[1:3] for about in base.snapshot(self.root).values()})

    def test_does_not_write_through_hard_links(self):
        twin = self.folder() / 'twin'
        os.link(self.root / base.MANAGER, twin)
        installer.apply(self.fix)
        self.assertEqual(base.STOCK[base.MANAGER], twin.read_text())

    def test_leaves_no_stale_bytecode(self):
        def compile_all():
            for file in list(self.root.rglob('*.py')):
                py_compile.compile(
                    file, f'{file.parent}/__pycache__/{file.stem}.any-39.pyc')

        def compiled():
            return {
                str(file.parents[1].relative_to(self.root) / file.name)
                for file in self.root.rglob('*.pyc')}

        untouched = {
            'nova/__init__.any-39.pyc', 'nova/tests/__init__.any-39.pyc'}
        compile_all()
        installer.apply(self.fix)
        self.assertEqual(untouched, compiled())
        compile_all()
        installer.revert(self.nova)
        self.assertEqual(untouched, compiled())
        self.assertFalse((self.root / 'nova/tests/new').exists())

    def test_release_notes_go_only_into_a_checkout(self):
        base.write(self.root, {'releasenotes/stray.txt': ''})
        installer.apply(self.fix)
        self.assertIsNone(self.nova.read(base.NOTE))
        self.make_checkout()
        installer.apply(self.fix)
        self.assertIsNotNone(self.nova.read(base.NOTE))

    def test_package_without_tests(self):
        shutil.rmtree(self.root / 'nova/tests')
        installer.apply(self.fix)
        self.assertTrue(installer.status(self.fix)[0])
        self.assertFalse((self.root / 'nova/tests').exists())
        self.assertEqual('', self.log.output)

    def test_vendor_change_to_a_test_is_passed_over(self):
        base.write(self.root, {base.TEST: 'VENDOR = 1\n'})
        installer.apply(self.fix)
        self.assertTrue(installer.status(self.fix)[0])
        self.assertEqual(b'VENDOR = 1\n', self.nova.read(base.TEST))
        self.assertIn(base.TEST, self.log.output)

    def test_vendor_change_elsewhere_is_kept(self):
        base.write(self.root, {
            base.MANAGER: base.STOCK[base.MANAGER] + '\n\nVENDOR = 1\n'})
        installer.apply(self.fix)
        self.assertIn(b'VENDOR = 1', self.nova.read(base.MANAGER))


class RefusalTest(base.MadeUpNovaTestCase):
    def edit_manager(self, old, new):
        text = self.nova.read(base.MANAGER).decode()
        base.write(self.root, {base.MANAGER: text.replace(old, new)})

    def test_vendor_has_a_method_of_our_name(self):
        self.edit_manager('    def rest', '    unlock = 1\n\n    def rest')
        self.assertRefusesUnchanged(
            'Manager has its own unlock', installer.apply, self.fix)

    def test_missing_anchor(self):
        self.edit_manager('def rest', 'def nap')
        self.assertRefusesUnchanged('Manager.rest', installer.apply, self.fix)

    def test_file_in_the_way(self):
        base.write(self.root, {'nova/old/module.py': 'THEIRS = 1\n'})
        self.assertRefusesUnchanged(
            'module.py already exists', installer.apply, self.older_fix)

    def test_symbolic_link(self):
        real = self.folder() / 'manager.py'
        shutil.move(self.root / base.MANAGER, real)
        (self.root / base.MANAGER).symlink_to(real)
        self.assertRefusesUnchanged('symbolic link', installer.apply, self.fix)

    def test_no_write_permission(self):
        if not os.geteuid():
            for file in (self.root, *self.root.rglob('*')):
                os.chown(file, 4242, -1)
            for file in (self.payload, *self.payload.rglob('*')):
                file.chmod(0o755)
            installer.preview(self.fix)  # Lazy imports, while still root.
            self.addCleanup(os.seteuid, 0)
            os.seteuid(4242)
        for folder in (self.root / 'nova', self.root / 'nova/compute'):
            folder.chmod(0o555)
            self.assertRefusesUnchanged(
                'Nothing was changed. Run as root', installer.apply, self.fix)
            folder.chmod(0o755)

    def test_concurrent_run(self):
        with transaction.locked(self.root, writing=True):
            for function in (installer.apply, installer.status):
                self.assertRefusesUnchanged(
                    'Another vifguard', function, self.fix)
        self.assertTrue(installer.apply(self.fix))

    def test_writer_waits_for_a_reader_but_not_for_ever(self):
        with contextlib.ExitStack() as reader:
            reader.enter_context(transaction.locked(self.root, writing=False))
            with fixtures.MockPatchObject(transaction, 'PATIENCE', -1):
                self.assertRefusesUnchanged(
                    'Another vifguard', installer.apply, self.fix)
            self.patch(transaction.time, 'sleep', lambda _: reader.close())
            self.assertTrue(installer.apply(self.fix))

    def test_nova_upgraded_under_the_patch_and_the_remedy(self):
        installer.apply(self.fix)
        newer = {**base.STOCK, base.MANAGER: base.STOCK[base.MANAGER] + '#\n'}
        base.write(self.root, newer)
        nova = dataclasses.replace(self.nova, version='34.1.0')
        fix = dataclasses.replace(self.fix, nova=nova)
        for function, argument in (
            (installer.apply, fix), (installer.status, fix),
            (installer.preview, fix), (installer.revert, nova),
        ):
            message = self.assertRefusesUnchanged(
                'from 34.0.0 to 34.1.0', function, argument)
            self.assertIn('vifguard revert --force', message)

        installer.revert(nova, force=True)
        self.assertEqual(
            {path: text.encode() for path, text in newer.items()},
            base.contents(self.root))
        installer.apply(fix)
        self.assertTrue(installer.status(fix)[0])

    def test_deleted_module_is_noticed(self):
        stock = base.snapshot(self.root)
        installer.apply(self.fix)
        (self.root / base.HELPER).unlink()
        self.assertRefuses(base.HELPER, installer.status, self.fix)
        installer.revert(self.nova, force=True)
        self.assertEqual(stock, base.snapshot(self.root))

    def test_force_never_strands_a_hook(self):
        installer.apply(self.fix)
        self.edit_manager('utils.rest()', 'utils.rest(1)')
        self.assertRefusesUnchanged(
            'still uses the fix', installer.revert, self.nova, force=True)

    def test_bad_manifest(self):
        installer.apply(self.fix)
        good = json.loads(self.nova.read(manifest.PATH))
        outside = {'../x.py': good['files'][base.HELPER]}
        for text, words in (
            ('', 'is damaged'), ('[]', 'is damaged'),
            (json.dumps({**good, 'files': outside}), 'not a path in the tree'),
            (json.dumps({**good, 'part': 'half'}), 'not a part of the fix'),
            (json.dumps({**good, 'format': 2}), 'Use the newer vifguard'),
        ):
            base.write(self.root, {manifest.PATH: text})
            self.assertRefusesUnchanged(words, installer.revert, self.nova)
