# SPDX-License-Identifier: Apache-2.0

"""Install vifguard as operators do, away from the checkout."""

import os
import pathlib
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

from tests.patching import base

CHECKOUT = pathlib.Path(__file__).resolve().parents[2]


class InstallTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.work = self.folder()
        self.clone = self.work / 'clone'
        shutil.copytree(CHECKOUT, self.clone, ignore=shutil.ignore_patterns(
            '.*', '*.egg-info', '__pycache__', 'build', 'dist'))

        # A virtualenv with a Nova of its own, which borrows its libraries.
        self.venv = self.work / 'venv'
        venv.create(self.venv, symlinks=True)
        [self.site] = self.venv.glob('lib/python*/site-packages')
        base.real_nova(self.site)
        (self.site / 'libraries.pth').write_text(sysconfig.get_path('purelib'))

    def call(self, program, *arguments):
        process = subprocess.run(
            [self.venv / 'bin' / program, *arguments], cwd=self.work,
            env={k: v for k, v in os.environ.items() if k != 'PYTHONPATH'},
            encoding='utf-8', stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.assertEqual(0, process.returncode, process.stdout)
        return process.stdout

    def check_install(self, source):
        before = set(os.listdir(self.site))
        stock = base.snapshot(self.site / 'nova')
        # The borrowed libraries include a vifguard: the checkout itself.
        self.call(
            'python', '-m', 'pip', 'install', '--ignore-installed',
            '--no-deps', source)
        self.assertEqual(
            ['vifguard', 'vifguard'],
            [name.split('-')[0]
             for name in set(os.listdir(self.site)) - before])
        shutil.rmtree(self.clone)

        self.assertIn(str(self.site), self.call('vifguard', 'apply'))
        self.call('vifguard', 'revert')
        self.assertTrue(stock == base.snapshot(self.site / 'nova'))

    def test_from_a_wheel(self):
        subprocess.run(
            [sys.executable, '-m', 'pip', 'wheel', '--quiet', '--no-deps',
             self.clone], cwd=self.work, check=True)
        [wheel] = self.work.glob('*.whl')
        with zipfile.ZipFile(wheel) as archive:
            names = archive.namelist()
            [metadata] = [
                archive.read(name).decode() for name in names
                if name.endswith('/METADATA')]
        self.assertEqual(
            {'nova', 'releasenotes', 'series'},
            {name.split('/')[2] for name in names if '/_payload/' in name})
        self.assertEqual(
            ['Requires-Dist: cliff', 'Requires-Dist: oslo.config',
             'Requires-Dist: prometheus-client', 'Requires-Dist: psutil'],
            [line for line in metadata.splitlines()
             if line.startswith('Requires-Dist') and 'extra ==' not in line])
        self.check_install(wheel)

    def test_from_a_git_url(self):
        base.commit_all(self.clone)
        self.check_install(f'git+{self.clone.as_uri()}')
