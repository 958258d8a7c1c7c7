# SPDX-License-Identifier: Apache-2.0

"""The command with the real series, on a copy of the installed Nova."""

import ast
import collections
import re
import subprocess
import sys

from tests.patching import base
from vifguard.patching import diff
from vifguard.patching import edits
from vifguard.patching import export
from vifguard.patching import plan
from vifguard.patching import render
from vifguard.patching import series
from vifguard.patching import source
from vifguard.patching import tree
from vifguard import payload

REPRODUCER = (
    'nova/tests/functional/regressions/test_port_deleted_during_attach.py')


class RealNovaTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.nova = base.real_nova(self.folder())
        self.root = self.nova.root

    def vifguard(self, *arguments, status=0):
        process = subprocess.run(
            [sys.executable, '-m', 'vifguard', *arguments,
             '--nova', self.root], capture_output=True, encoding='utf-8')
        self.assertEqual(status, process.returncode, process.stderr)
        if not status:
            self.assertEqual('', re.sub('Also wrote .*\n', '', process.stderr))
        return process.stdout + process.stderr

    def run_by_services(self):
        return {
            path: content for path, content in base.contents(self.root).items()
            if series.is_run_by_services(path)}

    def carry(self, *flags):
        output = self.folder()
        self.vifguard('export', '--output', output, *base.AUTHOR, *flags)
        for patch in sorted(output.glob('*.patch')):
            self.assertNotIn(b'vifguard', patch.read_bytes().lower())
            base.git(self.root, 'apply', '--whitespace=error', patch)

    def test_apply_revert_and_export_agree(self):
        stock = base.snapshot(self.root)
        self.assertIn('is not patched', self.vifguard('status', status=1))
        self.assertIn('Restart nova-compute', self.vifguard('apply', '--full'))
        self.assertIn('is patched', self.vifguard('status'))
        applied = self.run_by_services()
        self.assertFalse((self.root / REPRODUCER).exists())
        self.vifguard('revert')
        self.assertTrue(stock == base.snapshot(self.root))

        self.carry()
        self.assertTrue((self.root / REPRODUCER).exists())
        carried = base.snapshot(self.root)
        self.assertIn('(stable part only)', self.vifguard('status'))
        self.assertIn('already', self.vifguard('apply', '--stable'))
        self.vifguard('apply', '--full')
        self.assertTrue(applied == self.run_by_services())
        self.assertIn('(full fix)', self.vifguard('status'))
        self.vifguard('revert')
        self.assertTrue(carried == base.snapshot(self.root))

        self.carry('--full')
        self.assertTrue(applied == self.run_by_services())
        self.assertIn('(full fix)', self.vifguard('status'))

    def test_full_fix_keeps_every_line_of_the_stable_part(self):
        stable, full = [
            plan.make(self.nova, part).for_services().files(self.nova.read)
            for part in ('stable', 'full')]
        self.assertIn(base.MANAGER, stable)
        for path, content in stable.items():
            # Each must be there, and in the same order.
            later = map(bytes.strip, full[path].splitlines())
            added = [
                line[1:] for line in diff.of(
                    path, self.nova.read(path), content,
                ).partition(b'\n@@')[2].splitlines() if line.startswith(b'+')]
            for line in added:
                self.assertIn(line.strip(), later, path)

    def test_upgrade_to_a_nova_that_has_merged_the_stable_part(self):
        self.vifguard('apply')
        fix = plan.make(self.nova, 'stable').for_services()
        base.write(self.root, {
            path: self.nova.read(path).decode() + '# Newer.\n'
            for path in render.paths(fix.steps)})
        merged = base.contents(self.root)
        self.vifguard('apply', '--force')
        self.assertIn('with no manifest', self.vifguard('status'))
        self.assertTrue(merged == base.contents(self.root))

    def test_force_never_splits_the_fix(self):
        self.vifguard('apply')
        for paths in ([base.MANAGER, 'nova/network/neutron.py'],
                      ['nova/conductor/manager.py']):
            patched = {path: self.nova.read(path).decode() for path in paths}
            base.write(self.root, {
                path: text + '# Edited.\n' for path, text in patched.items()})
            for command in ('apply', 'revert'):
                self.assertIn('still uses the fix',
                              self.vifguard(command, '--force', status=1))
            base.write(self.root, patched)

    def test_vendors_own_lock_around_the_handler_is_refused(self):
        text = self.nova.read(base.MANAGER).decode()
        handler = '    def _process_instance_vif_deleted_event('
        base.write(self.root, {base.MANAGER: text.replace(
            handler, f"    @locked('interface-%s-%s')\n{handler}")})
        self.assertIn('would deadlock', self.vifguard('apply', status=1))

    def test_refusal_is_one_line_and_changes_nothing(self):
        text = self.nova.read(base.MANAGER).decode()
        base.write(self.root, {base.MANAGER: text.replace(
            "'interface-%s-%s'", "'port-%s-%s'")})
        before = base.snapshot(self.root)
        [line] = self.vifguard('apply', status=1).splitlines()
        self.assertIn('ComputeManager.attach_interface', line)
        self.assertTrue(before == base.snapshot(self.root))


class SeriesTest(base.TestCase):
    def test_names_every_file_of_the_fix_and_no_other(self):
        top = payload.path('')
        present = {
            str(file.relative_to(top))
            for folder in ('nova', 'releasenotes', 'series')
            for file in (top / folder).rglob('*')
            if file.is_file() and file.suffix != '.pyc'}
        named = {
            str(payload.path(path).relative_to(top))
            for release in range(tree.OLDEST, tree.NEWEST + 1)
            for step in series.steps(release)
            for path in (
                *step.files, f'series/{step.folder}/commit.py',
                f'series/{step.folder}/message.txt',
                *(edit.path for edit in step.edits
                  if isinstance(edit, edits.Members)))}
        self.assertEqual(
            {'series/spec.rst', 'series/bug-neutron.txt'}, present ^ named)

    def test_copies_every_member_that_we_have(self):
        copied = collections.defaultdict(set)
        for step in series.steps(tree.NEWEST):
            for edit in step.edits:
                if isinstance(edit, edits.Members):
                    copied[edit.path].update(edit.names)
        for path, names in copied.items():
            text = payload.path(path).read_text()
            self.assertIn('Only our members', text.partition('\n')[0], path)
            defined = set()
            for node in ast.parse(text).body:
                is_novas = isinstance(node, ast.ClassDef) and (
                    node.name not in names)
                for member in node.body if is_novas else [node]:
                    defined.add(source.name_of(member))
            self.assertEqual(names, defined - {None}, path)

    def test_stable_commits_keep_their_released_change_ids(self):
        for release in range(tree.OLDEST, tree.NEWEST + 1):
            self.assertEqual(
                ['I4b03c082dde4990367f246a6c1818a28af74554c',
                 'I11f43293001cc9a5edd0761eab0f155c7ee89964'],
                [export.change_id(step) for step in series.steps(release)
                 if step.name in ('reproducer', 'race')])
