# SPDX-License-Identifier: Apache-2.0

"""A small made-up Nova, and a fix for it."""

import contextlib
import dataclasses
import io
import logging
import os
import pathlib
import shutil
import stat
import subprocess

import fixtures
import testtools

from tools import tree as trees
from vifguard import cli
from vifguard import errors
from vifguard.patching import carried
# It reads the real payload on import, so it must come before the made-up one.
from vifguard.patching import commands  # noqa: F401
from vifguard.patching import edits as e
from vifguard.patching import plan
from vifguard.patching import series
from vifguard.patching import tree

MANAGER = 'nova/compute/manager.py'
TEST = 'nova/tests/test_manager.py'
HELPER = 'nova/compute/helper.py'
SWEEPER = 'nova/compute/sweeping/sweeper.py'
NOTE = 'releasenotes/notes/helper.yaml'
METADATA = 'nova-1.dist-info/METADATA'
AUTHOR = ('--author', 'T <t@t.test>')

STOCK = {
    'nova/__init__.py': '',
    MANAGER: '''\
from nova import utils


class Manager:
    def work(self):
        return utils.work()

    def rest(self):
        utils.rest()
''',
    'nova/tests/__init__.py': '',
    TEST: 'def test_old():\n    pass\n\n\ndef test_kept():\n    pass',
}
PAYLOAD = {
    MANAGER: 'class Manager:\n    def unlock(self):\n        pass\n',
    HELPER: 'def lock():\n    pass\n',
    SWEEPER: 'def sweep():\n    pass\n',
    'nova/tests/new/__init__.py': '',
    NOTE: 'fixes: [It works.]\n',
    'series/1-lock/message.txt':
        'Take a lock\n\nFor a reason.\n\nTopic: locks\n',
    'series/2-sweep/message.txt': 'Sweep: now and then\n\nFor another.\n',
    'series/spec.rst': 'Why\n===\n',
}
STEPS = (
    series.Step(
        '1-lock', stable=True,
        files=(HELPER, NOTE, 'nova/tests/new/__init__.py'),
        edits=(
            e.Import(MANAGER, 'from nova.compute import helper'),
            e.Wrap(MANAGER, 'Manager.work', 'with helper.lock():',
                   around=e.Call('utils.work')),
            e.Insert(TEST, 'test_kept', 'print()', after=e.END))),
    series.Step('2-sweep', files=(SWEEPER,), edits=(
        e.Members(MANAGER, 'Manager.work', ('unlock',)),
        e.Import(MANAGER, 'from nova.compute.sweeping import sweeper'),
        e.Insert(MANAGER, 'Manager.rest', 'sweeper.sweep()',
                 after=e.Call('utils.rest')))),
)

needs_patch = testtools.skipUnless(shutil.which('patch'), 'needs patch')


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).unlink(missing_ok=True)
        (root / path).write_bytes(text.encode())


def snapshot(root):
    """Describe every file and folder: mode, owner and content."""
    found = {}
    for file in root.rglob('*'):
        path = file.relative_to(root)
        if path.parts[0] != '.git':
            info = file.lstat()
            found[str(path)] = (
                stat.S_IMODE(info.st_mode), info.st_uid, info.st_gid,
                file.read_bytes() if file.is_file() else None)
    return found


def contents(root):
    """Give the content of every file but the manifest."""
    return {
        path: about[-1] for path, about in snapshot(root).items()
        if about[-1] is not None and 'vifguard' not in path}


def real_nova(folder):
    """Copy the installed Nova, less the bytecode that apply would delete."""
    nova = trees.copy(folder)
    for file in list(nova.root.rglob('*.pyc')):
        file.unlink()
    return nova


def git(root, *arguments):
    return subprocess.check_output(
        ['git', '-c', 'user.name=Tester', '-c', 'user.email=t@example.org',
         *arguments], cwd=root, encoding='utf-8', stderr=subprocess.STDOUT)


def commit_all(root):
    git(root, 'init')
    git(root, 'add', '--all')
    git(root, 'commit', '--message', 'Start')


class TestCase(testtools.TestCase):
    def setUp(self):
        super().setUp()
        # Keeps status away from the nova.conf of the machine under test.
        self.useFixture(fixtures.MockPatch(
            'oslo_config.cfg._get_config_dirs', return_value=[]))
        # And from its processes.
        self.processes = self.useFixture(fixtures.MockPatch(
            'psutil.process_iter', return_value=[])).mock
        self.log = self.useFixture(fixtures.FakeLogger())
        for name in ('GIT_CONFIG_GLOBAL', 'GIT_CONFIG_SYSTEM'):
            self.useFixture(fixtures.EnvironmentVariable(name, os.devnull))
        for name in [name for name in os.environ if name.startswith(
                ('GIT_AUTHOR_', 'GIT_COMMITTER_'))]:
            self.useFixture(fixtures.EnvironmentVariable(name))

    def folder(self):
        return pathlib.Path(self.useFixture(fixtures.TempDir()).path).resolve()

    def vifguard(self, *arguments, status=0):
        """Run the command in this process. Return its stdout and stderr."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            with fixtures.MockPatchObject(logging.root, 'handlers', []):
                try:
                    result = cli.main(list(map(str, arguments)))
                except SystemExit as usage:
                    result = usage.code
        self.assertEqual(status, result or 0, out.getvalue() + err.getvalue())
        self.assertNotIn('unexpected', err.getvalue())
        return out.getvalue(), err.getvalue()

    def assertRefuses(self, words, function, *args, **kwargs):
        error = self.assertRaises(errors.Error, function, *args, **kwargs)
        self.assertIn(words, str(error))
        self.assertNotIn('\n', str(error))
        return str(error)


class MadeUpNovaTestCase(TestCase):
    def setUp(self):
        super().setUp()
        self.payload = self.folder()
        write(self.payload, PAYLOAD)
        self.useFixture(fixtures.MockPatch(
            'vifguard.payload.path', self.payload.joinpath))
        self.useFixture(fixtures.MockPatch(
            'vifguard.patching.carried.MODULES',
            {'nova.compute.sweeping.sweeper': 'full'}))
        self.patch(carried, 'STABLE_MARK', b'with helper.lock(')
        self.fresh()

    def fresh(self):
        self.root = self.folder()
        write(self.root, STOCK)
        self.nova = tree.Tree(self.root, 34, '34.0.0')
        self.fix = plan.Plan(self.nova, STEPS)
        self.stable_fix = dataclasses.replace(
            self.fix, steps=STEPS[:1], part='stable')
        self.older_fix = dataclasses.replace(self.fix, steps=(
            series.Step('1-lock', files=(HELPER, 'nova/old/module.py'),
                        edits=STEPS[0].edits[:1]),))
        write(self.payload, {'nova/old/module.py': 'OLD = True\n'})

    def make_checkout(self):
        write(self.root, {'tox.ini': '', 'releasenotes/notes/a.yaml': ''})

    def assertRefusesUnchanged(self, words, function, *args, **kwargs):
        before = snapshot(self.root)
        message = self.assertRefuses(words, function, *args, **kwargs)
        self.assertEqual(before, snapshot(self.root))
        return message


class CommandTestCase(MadeUpNovaTestCase):
    def setUp(self):
        super().setUp()
        write(self.root, {METADATA: 'Version: 34.0.0\n'})
        self.table = self.useFixture(fixtures.MockPatch(
            'vifguard.patching.series.steps', return_value=STEPS)).mock

    def run_on_nova(self, *arguments, status=0):
        return ''.join(
            self.vifguard(*arguments, '--nova', self.root, status=status))

    def export(self, *arguments):
        output = self.folder()
        self.run_on_nova('export', '--output', output, *AUTHOR, *arguments)
        return output
