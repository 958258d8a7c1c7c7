# SPDX-License-Identifier: Apache-2.0

import pathlib

import fixtures
import testtools

from tools.series import backports
from tools.series import commits


def commit(size, stable=False, sha=''):
    return commits.Commit(1, 'step', stable, sha, {
        'nova/compute/a.py': size, 'nova/tests/unit/test_a.py': 999,
        'releasenotes/notes/a.yaml': 999})


class SizeTest(testtools.TestCase):

    def test_the_collector_has_no_limit(self):
        self.assertEqual([], commits.too_large(
            [commit(49, True), commit(50, True), commit(3000)]))

    def test_stable_commits_are_added_up(self):
        [problem] = commits.too_large([commit(50, True), commit(50, True)])
        self.assertIn('the stable part adds 100', problem)

    def test_each_commit_that_stands_alone_has_a_limit(self):
        [problem] = commits.too_large(
            [commit(size)._replace(alone=b'patch') for size in (60, 61)])
        self.assertIn('step adds 61', problem)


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

    def test_patch_that_needs_an_earlier_one_does_not_apply_alone(self):
        base = self.write('a', 'old\n')
        shas = [self.write(name[0], name + '\n') for name in ('a', 'aa', 'b')]
        patches = [commits.git(self.root, 'format-patch', '--stdout', '-1',
                               sha).encode() for sha in shas]
        self.assertEqual([True, False, True], [
            commits.apply_alone(self.root, base, commit(1)._replace(alone=one))
            for one in patches])

    def test_names_every_conflict(self):
        self.write('a', 'old\n')
        old = self.write('b', 'old\n')
        self.write('a', 'master\n')
        master = self.write('b', 'master\n')
        picks = [commit(1, sha=self.write(name, 'fix\n')) for name in 'acb']

        self.assertEqual([], backports.conflicts(self.root, master, picks))
        self.assertEqual(['a', 'b'], [
            line.split()[-1]
            for line in backports.conflicts(self.root, old, picks)])
