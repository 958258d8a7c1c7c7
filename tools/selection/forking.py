# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""Set up each class of our functional tests once, and fork for each test.

Starting Nova's services and booting a server is most of a test's time. This
works only with eventlet, as native threads do not survive a fork.
"""

import itertools
import os
import pathlib
import shutil
import signal
import tempfile
import traceback
import typing as ty
import unittest
from unittest import mock

from oslo_config import cfg
import testtools
from testtools import content

FORKABLE = 'nova.tests.functional.interfaces.'
_TIMEOUT = 300


def _in_child(host: ty.Any, name: str, report: pathlib.Path) -> ty.NoReturn:
    try:
        signal.alarm(_TIMEOUT)
        getattr(host, name)()
        host.threads.finish()
        report.write_text('')
    except BaseException:
        report.write_text(
            host.stdlog.logger.output[-20000:] + traceback.format_exc())
    finally:
        os._exit(0)


def _run_forked(host: ty.Any, test: ty.Any, result: ty.Any) -> None:
    result.startTest(test)
    folders = {cfg.CONF.state_path, cfg.CONF.instances_path}
    with tempfile.TemporaryDirectory() as scratch:
        copies = {folder: shutil.copytree(folder, f'{scratch}/{number}')
                  for number, folder in enumerate(folders)}
        report = pathlib.Path(scratch, 'report')
        report.write_text('The process of the test died.')
        pid = os.fork()
        if not pid:
            _in_child(host, test._testMethodName, report)
        # Not os.waitpid(), during which eventlet would run the services.
        os.waitid(os.P_PID, pid, os.WEXITED)
        for folder, copy in copies.items():
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(copy, folder)
        if problem := report.read_text():
            result.addFailure(
                test, details={'traceback': content.text_content(problem)})
        else:
            result.addSuccess(test)
    result.stopTest(test)


def _run_class(tests: ty.List[ty.Any], result: ty.Any) -> None:
    host, left = type(tests[0])(tests[0]._testMethodName), list(tests)

    def run_all() -> None:
        signal.alarm(0)
        while left:
            _run_forked(host, left.pop(0), result)

    host._get_test_method = lambda: run_all
    # A child's databases are its own, being in memory.
    with mock.patch('oslo_db.sqlalchemy.engines._add_process_guards'), (
            mock.patch('eventlet.tpool.execute',
                       lambda call, *args, **kwargs: call(*args, **kwargs))):
        host.run(testtools.TestResult())
    # If the set-up has failed, they report it themselves.
    for test in left:
        test.run(result)


class Suite(unittest.TestSuite):

    def run(self, result: ty.Any, debug: bool = False) -> ty.Any:
        result = testtools.ExtendedToOriginalDecorator(result)
        for _, group in itertools.groupby(testtools.iterate_tests(self), type):
            tests = list(group)
            # Only the tests built on our gates say when their threads rest.
            if tests[0].id().startswith(FORKABLE):
                _run_class(tests, result)
            else:
                unittest.TestSuite(tests).run(result)
        return result
