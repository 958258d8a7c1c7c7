# SPDX-License-Identifier: Apache-2.0

import os
import pathlib
import tempfile
import unittest

import fixtures
import testtools

from tools.selection import forking


class ForkingTest(testtools.TestCase):

    def run_forked(self, case, module=forking.FORKABLE + 'sample'):
        """Return what went wrong, by test."""
        case.__module__ = module
        self.result = testtools.TestResult()
        forking.Suite(
            unittest.TestLoader().loadTestsFromTestCase(case)).run(self.result)
        return {
            test.id().split('.')[-1]: text
            for test, text in self.result.errors + self.result.failures}

    def test_set_up_runs_once_and_tests_do_not_see_each_other(self):
        set_ups = []

        class Sample(testtools.TestCase):
            def setUp(self):
                super().setUp()
                set_ups.append(self)
                self.seen = []
                self.file = pathlib.Path(
                    self.useFixture(fixtures.TempDir()).path, 'state')
                self.file.write_text('fresh')

            def check(self):
                self.assertEqual([], self.seen)
                self.assertEqual('fresh', self.file.read_text())
                self.seen.append(1)
                self.file.write_text('used')

            test_a = test_b = test_c = check

        self.assertEqual({}, self.run_forked(Sample))
        self.assertEqual((3, 1), (self.result.testsRun, len(set_ups)))

    def test_error_in_a_shared_clean_up_fails_every_test(self):
        class Sample(testtools.TestCase):
            def setUp(self):
                super().setUp()
                self.addCleanup(self.fail, 'left over')

            test_a = test_b = lambda self: None

        problems = self.run_forked(Sample)
        self.assertEqual({'test_a', 'test_b'}, set(problems))
        self.assertIn('left over', problems['test_b'])

    def test_clean_up_sees_what_each_test_did(self):
        class Sample(testtools.TestCase):
            leaked = False

            def setUp(self):
                super().setUp()
                self.addCleanup(lambda: self.assertFalse(self.leaked))

            def test_a(self):
                pass

            def test_leak(self):
                self.leaked = True

            def test_own_clean_up(self):
                self.addCleanup(self.fail)

        self.assertEqual(
            {'test_leak', 'test_own_clean_up'}, set(self.run_forked(Sample)))

    def test_error_in_the_tear_down_of_the_class(self):
        class Sample(testtools.TestCase):
            @classmethod
            def tearDownClass(cls):
                raise RuntimeError('left over')

            test_a = test_b = lambda self: None

        [problem] = self.run_forked(Sample).values()
        self.assertIn('left over', problem)

    def test_failed_set_up_fails_every_test(self):
        class Sample(testtools.TestCase):
            def setUp(self):
                super().setUp()
                self.fail()

            test_a = test_b = lambda self: None

        self.assertEqual({'test_a', 'test_b'}, set(self.run_forked(Sample)))

    def test_death_and_skip_of_a_child(self):
        class Sample(testtools.TestCase):
            def test_a(self):
                pass

            def test_dies(self):
                os._exit(0)

            def test_skips(self):
                self.skipTest('not here')

        self.assertEqual({'test_dies'}, set(self.run_forked(Sample)))
        self.assertEqual(['not here'], list(self.result.skip_reasons))

    def test_regression_tests_are_not_forked(self):
        seen = []

        class Sample(testtools.TestCase):
            test_a = test_b = lambda self: seen.append(tempfile.gettempdir())

        self.run_forked(Sample, 'nova.tests.functional.regressions.sample')
        self.assertEqual([tempfile.gettempdir()] * 2, seen)
