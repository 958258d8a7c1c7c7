# SPDX-License-Identifier: Apache-2.0

"""The .deb, with real apt and Debian's python3-nova, in a root made for it.

    mmdebstrap --variant=apt --include=python3-nova bookworm ROOT

Then, as root, run this module with VIFGUARD_DEBIAN_ROOT=ROOT.
"""

import os
import pathlib
import subprocess
import sys

import testtools

from tests.patching import base
from tools import deb
import vifguard

ROOT = os.environ.get('VIFGUARD_DEBIAN_ROOT', '')
SITE = pathlib.Path(ROOT, 'usr/lib/python3/dist-packages')
MANIFEST = SITE / 'nova/.vifguard-manifest.json'


@testtools.skipUnless(ROOT, 'needs VIFGUARD_DEBIAN_ROOT')
class DebTest(base.TestCase):
    def inside(self, *command):
        process = subprocess.run(
            ['chroot', ROOT, *command], encoding='utf-8',
            env={'PATH': '/usr/sbin:/usr/bin:/sbin:/bin',
                 'DEBIAN_FRONTEND': 'noninteractive'},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.assertEqual(0, process.returncode, process.stdout)
        return process.stdout

    def install(self, revision):
        subprocess.check_call(
            [sys.executable, '-m', 'tools.deb', f'--revision={revision}',
             f'--output={os.path.abspath(ROOT)}/tmp'], cwd=deb.CHECKOUT)
        return self.inside(
            'apt-get', 'install', '--yes',
            f'/tmp/vifguard_{vifguard.__version__}-{revision}_all.deb')

    def nova(self):
        return {
            path: about for path, about in base.snapshot(SITE / 'nova').items()
            if '__pycache__' not in path}

    def test_install_upgrade_and_purge(self):
        self.inside('apt-get', 'update')
        stock = self.nova()
        self.install(1)
        self.assertTrue(stock == self.nova())
        self.inside('vifguard', 'apply')
        self.assertIn(
            'vifguard_patched{part="full"} 1',
            self.inside('vifguard', 'status', '-f', 'prometheus'))
        self.inside('python3', '-c', 'import nova.compute.manager')

        # As if the first revision had made another patch.
        MANIFEST.write_text(
            MANIFEST.read_text().replace('"recipe": "', '"recipe": "older'))
        self.assertIn('Patched Nova again', self.install(2))
        self.assertIn('Patched Nova again', self.inside(
            'apt-get', 'install', '--yes', '--reinstall', 'python3-nova'))
        self.assertIn('(full fix)', self.inside('vifguard', 'status'))

        self.inside('apt-get', 'purge', '--yes', 'vifguard')
        self.assertTrue(stock == self.nova())
        self.assertEqual([], [
            file for folder in (SITE, pathlib.Path(ROOT, 'etc/apt/apt.conf.d'))
            for file in folder.glob('*vifguard*')])
