# SPDX-License-Identifier: Apache-2.0

"""Set up each class of our functional tests once, and fork for each test.

Starting Nova's services and booting a server is most of a test's time. So the
first test of a class, the host, forks after its set-up for each of the others.
A child runs one test method, then the host's tear-down and clean-ups. The host
runs its own method last, which leaves warm caches for the next class.

This works only with eventlet, as native threads do not survive a fork.
"""

import itertools
import json
import os
import pathlib
import shutil
import signal
import typing as ty
import unittest

import fixtures
import testtools
from testtools import content

#: Other tests, such as those on Nova's own fixtures, are run as they are.
FORKABLE = 'nova.tests.functional.interfaces.'
_TIMEOUT = 300


def _in_child(host: ty.Any, name: str, report: pathlib.Path) -> ty.NoReturn:
    try:
        signal.alarm(_TIMEOUT)
        host._run_setup = lambda result: None
        host._get_test_method = lambda: getattr(host, name)
        outcome = testtools.TestResult()
        # Not host.run(), which would forget the clean-ups.
        testtools.RunTest(host, host.exception_handlers).run(outcome)
        report.write_text(json.dumps({
            'problems': [
                *(text for _, text in outcome.errors + outcome.failures),
                *('Unexpected success.' for _ in outcome.unexpectedSuccesses)],
            'skipped': list(outcome.skip_reasons)}))
    finally:
        os._exit(0)


def _run_forked(
    host: ty.Any, test: ty.Any, result: ty.Any, scratch: pathlib.Path,
) -> None:
    result.startTest(test)
    files, saved, report = (
        scratch / name for name in ('files', 'saved', 'report'))
    shutil.copytree(files, saved, symlinks=True)
    report.write_text('{"problems": ["The process of the test died."]}')
    # A thread that is still starting would not survive the fork.
    if hasattr(host, 'threads'):
        host.threads.settle()
    pid = os.fork()
    if not pid:
        _in_child(host, test._testMethodName, report)
    # Not os.waitpid(), during which eventlet would run the services.
    os.waitid(os.P_PID, pid, os.WEXITED)
    shutil.rmtree(files)
    saved.rename(files)

    outcome = json.loads(report.read_text())
    if outcome['problems']:
        result.addFailure(test, details={
            'traceback': content.text_content('\n'.join(outcome['problems']))})
    elif outcome['skipped']:
        result.addSkip(test, outcome['skipped'][0])
    else:
        result.addSuccess(test)
    result.stopTest(test)


def _share_set_up(host: ty.Any, *others: ty.Any) -> None:
    """Make the host run the others. If its set-up fails, they run alone."""
    run_alone, own_method = host.run, host._get_test_method()

    def run(result: ty.Any) -> None:
        def run_all() -> None:
            signal.alarm(0)
            for test in others:
                _run_forked(
                    host, test, testtools.ExtendedToOriginalDecorator(result),
                    scratch)
                test.run = lambda result: None
            signal.alarm(_TIMEOUT)
            own_method()

        host._get_test_method = lambda: run_all
        with fixtures.Fixture() as patches:
            patches.addCleanup(signal.alarm, 0)
            # Every temporary file is in one folder, restored after each child.
            scratch = pathlib.Path(patches.useFixture(fixtures.TempDir()).path)
            (scratch / 'files').mkdir()
            for name, value in (
                ('tempfile.tempdir', f'{scratch}/files'),
                # A child's databases are its own, being in memory.
                ('oslo_db.sqlalchemy.engines._add_process_guards',
                 lambda engine: None),
                ('eventlet.tpool.execute',
                 lambda call, *args, **kwargs: call(*args, **kwargs)),
            ):
                patches.useFixture(fixtures.MonkeyPatch(name, value))
            run_alone(result)

    host.run = run


class Suite(unittest.TestSuite):

    def run(self, result: ty.Any, debug: bool = False) -> ty.Any:
        # Only now has stestr dropped the tests of its other workers.
        tests = list(testtools.iterate_tests(self))
        for kind, group in itertools.groupby(tests, type):
            if kind.__module__.startswith(FORKABLE):
                _share_set_up(*group)
        return unittest.TestSuite(tests).run(result)
