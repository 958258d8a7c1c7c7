# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""The command with the real table, on a copy of the installed Nova."""

import re
import subprocess
import sys

from tests.patching import base
from vifguard.patching import table
from vifguard.patching import tree
from vifguard import payload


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

    def test_apply_revert_and_export_agree(self):
        stock = base.snapshot(self.root)
        self.assertIn('is not patched', self.vifguard('status', status=1))
        self.assertIn('Restart nova-compute', self.vifguard('apply'))
        self.assertIn('is patched', self.vifguard('status'))
        applied = base.contents(self.root)
        self.vifguard('revert')
        self.assertTrue(stock == base.snapshot(self.root))

        output = self.folder()
        self.vifguard('export', '--output', output, '--author', 'T <t@t.test>')
        for patch in sorted(output.glob('*.patch')):
            self.assertNotIn(b'vifguard', patch.read_bytes().lower())
            base.git(self.root, 'apply', '--whitespace=error', patch)
        self.assertTrue(applied == base.contents(self.root))
        self.assertIn('(full fix)', self.vifguard('status'))

    def test_vendor_change_is_one_line_and_changes_nothing(self):
        text = self.nova.read(base.MANAGER).decode()
        start = 'def attach_interface(self, '
        base.write(
            self.root, {base.MANAGER: text.replace(start, start + 'extra, ')})
        before = base.snapshot(self.root)
        [line] = self.vifguard('apply', status=1).splitlines()
        self.assertIn('ComputeManager.attach_interface', line)
        self.assertTrue(before == base.snapshot(self.root))


class TableTest(base.TestCase):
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
            for step in table.steps(release)
            for path in (*step.files, f'series/{step.name}.txt')}
        self.assertEqual(sorted(present), sorted(named | {'series/spec.rst'}))
