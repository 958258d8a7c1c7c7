# SPDX-License-Identifier: Apache-2.0

import pathlib

import fixtures
import testtools

from tools import pins
from tools import stock
from tools import suites
from vifguard.patching import tree


class ReleasesTest(testtools.TestCase):

    def test_every_supported_release_is_listed_and_locked(self):
        folder = suites.CHECKOUT / 'requirements'
        rows = {
            int(line.split('.')[0]): line.split()
            for line in (folder / 'releases.txt').read_text().splitlines()
            if line[:1].isdigit()}
        self.assertEqual(list(range(tree.OLDEST, tree.NEWEST + 1)), list(rows))
        for release, (version, matrix, *pythons) in rows.items():
            self.assertIn(matrix, pythons)
            self.assertIn(f'nova=={version}', pins.locks()[f'nova-{release}'])


class PinsTest(testtools.TestCase):

    def test_a_changed_lock_changes_no_other(self):
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        before = pins.locks()
        pins.unpack(folder)
        new = ['a==1', "b==2 ; python_version >= '3.13'"]
        (folder / 'lab.txt').write_text('\n'.join(['# A header.', *new]))
        self.patch(pins, 'TABLE', folder / 'table')
        pins.pack(folder)
        self.assertEqual({**before, 'lab': new}, pins.locks())


class PassesOnStockTest(testtools.TestCase):

    def test_only_listed_tests_may_pass_and_they_must(self):
        results = suites.Results(
            passed=['healthy_1', 'race_1'],
            failed={'healthy_2': '', 'race_2': ''})
        self.assertEqual(
            ['DOES NOT CATCH THE BUG: race_1',
             'MUST PASS, BUT FAILS: healthy_2'],
            stock.surprises(results, '# |race\r\n\r\nhealthy_\\d \r\n'))
