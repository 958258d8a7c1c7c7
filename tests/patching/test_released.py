# SPDX-License-Identifier: Apache-2.0

"""Patch the installed Nova with each release, from this repository's past."""

import io
import os
import subprocess
import sys
import tarfile

import ddt

from tests.patching import base
from tools import suites
from vifguard.patching import plan

V1, V2, V3, V4 = 'c113f70', '5303c91', '99d9fe1', '75d1369'
#: They do not go through cliff, which would find today's commands.
APPLY = """
import argparse, sys
from vifguard.patching import commands
command = getattr(commands, sys.argv[1])(None, argparse.Namespace())
command.run(command.get_parser('vifguard').parse_args(sys.argv[2:]))
"""
STATE = {
    'state/vifs/host/server/port.json': '{"version": 1, "vif": null}',
    'state/vifs/host/ledger.jsonl': '{"version": 1}\n'}


@ddt.ddt
class ReleasedTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.nova = base.real_nova(self.folder())
        base.write(self.nova.root, STATE)
        self.stock = base.snapshot(self.nova.root)

    def released(self, commit, *arguments):
        archive = subprocess.run(
            ['git', 'archive', commit], cwd=suites.CHECKOUT,
            capture_output=True)
        if archive.returncode:
            self.skipTest('needs a clone with the whole history')
        folder = self.folder()
        tarfile.open(fileobj=io.BytesIO(archive.stdout)).extractall(folder)
        return subprocess.check_output(
            [sys.executable, '-c', APPLY, *arguments,
             '--nova', self.nova.root], cwd=folder, text=True,
            env=dict(os.environ, PYTHONPATH=str(folder)))

    def today(self, *arguments, status=0):
        return ''.join(self.vifguard(
            *arguments, '--nova', self.nova.root, status=status))

    def assert_reverts(self):
        self.today('revert')
        self.assertTrue(self.stock == base.snapshot(self.nova.root))

    @ddt.data(V1, V2, V3)
    def test_reverts_exactly(self, commit):
        self.released(commit, 'Apply')
        self.assertIn('another patch', self.today('status', status=1))
        self.assert_reverts()

    @ddt.data(('stable', ['--stable']), ('full', []))
    @ddt.unpack
    def test_upgrade_keeps_the_part_and_none_of_the_old_code(self, part, old):
        stock = base.contents(self.nova.root)
        files = plan.make(self.nova, part).for_services().files(stock.get)
        self.released(V3, 'Apply', *old)
        self.today('apply')
        self.assertTrue({**stock, **files} == base.contents(self.nova.root))
        self.assert_reverts()

    def test_nova_that_was_built_with_the_old_stable_part(self):
        patches = self.released(
            V3, 'Export', '--stable', '--output', self.folder(), *base.AUTHOR)
        base.git(self.nova.root, 'apply', *patches.split())
        self.assertIn('another version', self.today('status', status=1))
        self.assertIn(
            'Build Nova without those patches', self.today('apply', status=1))

    def test_nova_that_was_built_with_the_last_stable_part(self):
        patches = self.released(
            V4, 'Export', '--stable', '--output', self.folder(), *base.AUTHOR)
        base.git(self.nova.root, 'apply', *patches.split())
        self.stock = base.snapshot(self.nova.root)
        self.today('apply', '--full')
        self.assertIsNotNone(
            self.nova.read('nova/compute/interfaces/hooks.py'))
        self.assert_reverts()
