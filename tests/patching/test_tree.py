# SPDX-License-Identifier: Apache-2.0

import os

from tests.patching import base
from vifguard.patching import tree

VENV = 'lib/python3.11/site-packages'


class FindTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.top = self.folder()

    def make(self, folder, files):
        root = self.top / folder
        base.write(root, {**base.STOCK, **files})
        return root

    def find(self, path=''):
        return tree.find(str(self.top / path))

    def test_virtualenv_site_packages_or_the_package_itself(self):
        root = self.make(
            VENV, {'nova-31.1.0.dist-info/METADATA': 'Version: 31.1.0\r\n'})
        (self.top / 'lib64').symlink_to('lib')
        for path in ('', VENV, f'{VENV}/nova'):
            self.assertEqual(tree.Tree(root, 31, '31.1.0'), self.find(path))

    def test_debian(self):
        root = self.make(
            'lib/python3/dist-packages',
            {'nova-26.2.2.egg-info/PKG-INFO': 'Version: 26.2.2\n'})
        self.assertEqual(tree.Tree(root, 26, '26.2.2'), self.find())

    def test_source_archive(self):
        self.make('', {'tox.ini': '', 'PKG-INFO': 'Version: 34.0.0\n'})
        self.assertEqual('34.0.0', self.find().version)

    def test_checkout_needs_no_tags_and_ignores_stale_metadata(self):
        self.make('', {
            'tox.ini': '', '.git': '', 'releasenotes/source/pike.rst': '',
            'nova.egg-info/PKG-INFO': 'Version: 20.0.0\n'})
        for page, release in (
            ('xena', 25), ('zed', 27), ('2023.1', 28), ('2026.1', 34),
        ):
            base.write(self.top, {f'releasenotes/source/{page}.rst': ''})
            self.assertEqual(release, self.find().supported_release())

    def test_master_takes_the_newest_hooks(self):
        self.make('', {
            'tox.ini': '', '.git': '', 'releasenotes/source/2026.2.rst': ''})
        self.assertEqual(35, self.find().release)
        self.assertEqual(34, self.find().supported_release())

    def test_build_without_a_real_version(self):
        for current, name, listed, release in (
            (57, 'Xena', 57, 24), (61, 'Xena', 57, 25),
            (67, 'Caracal', 66, 29),
        ):
            self.make('', {
                'nova-0.0.1.dist-info/METADATA': 'Version: 0.0.1\n',
                'nova/objects/service.py':
                    f'SERVICE_VERSION = {current}\n    {name!r}: {listed},\n'})
            self.assertEqual(release, self.find().release)

    def test_unsupported_release(self):
        for release, remedy in ((24, 'Nova'), (35, 'vifguard')):
            self.assertRefuses(
                f'25 to 34. Upgrade {remedy}',
                tree.Tree(self.top, release, '').supported_release)

    def test_unknown_release(self):
        self.make('', {})
        self.assertRefuses('Cannot tell the release', self.find)

    def test_no_nova(self):
        base.write(self.top, {'nova/compute/ours.py': ''})
        for path in ('', 'absent', 'nova/compute/ours.py'):
            self.assertRefuses('There is no Nova in', self.find, path)

    def test_path_that_leads_nowhere(self):
        (self.top / 'loop').symlink_to('loop')
        self.assertRefuses('levels of symbolic links', self.find, 'loop')
        self.assertRefuses(
            '~nosuchuser/x: No such file', tree.find, '~nosuchuser/x')

    def test_python_of_the_target(self):
        def check(folder):
            tree.Tree(self.make(folder, {}), 25, '25.0.0').check_python()

        for folder in ('lib/python3.8/site-packages', VENV, 'python3.6/git'):
            check(folder)
        self.assertRefuses(
            'runs on Python 3.6', check, 'lib/python3.6/site-packages')
        base.write(self.top, {'bin/python3.7': ''})
        (self.top / 'bin/python3').symlink_to('python3.7')
        self.assertRefuses(
            'runs on Python 3.7', check, 'lib/python3/dist-packages')

    def test_several_novas(self):
        self.make(VENV, {})
        self.make('lib/python3.9/site-packages', {})
        self.assertRefuses('several Novas', self.find)

    def test_huge_file(self):
        file = self.make('', {}) / base.MANAGER
        os.truncate(file, tree.MAX_FILE_SIZE + 1)
        self.assertRefuses('larger than 32 MiB', tree.read, file)
