# SPDX-License-Identifier: Apache-2.0

import pathlib

import fixtures
import testtools

from tools.series import backports
from tools.series import commits


class BackportTest(testtools.TestCase):

    def write(self, name, text):
        (self.root / name).write_text(text)
        commits.git(self.root, 'add', name)
        commits.git(self.root, 'commit', '--message', name)
        return commits.git(self.root, 'rev-parse', 'HEAD').strip()

    def setUp(self):
        super().setUp()
        self.useFixture(fixtures.MockPatch('builtins.print'))
        self.root = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        commits.git(self.root, 'init')

    def test_names_every_conflict(self):
        self.write('a', 'old\n')
        old = self.write('b', 'old\n')
        self.write('a', 'master\n')
        master = self.write('b', 'master\n')
        picks = [self.write(name, 'fix\n') for name in 'acb']

        self.assertEqual([], backports.conflicts(self.root, master, picks))
        self.assertEqual(['a', 'b'], [
            line.split()[-1]
            for line in backports.conflicts(self.root, old, picks)])
