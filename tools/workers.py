# SPDX-License-Identifier: Apache-2.0

"""Run one method of a functional test class as a program of its own."""

import os
import pathlib
import sys
import typing as ty

import testtools

from tools import suites


def environment(nova: pathlib.Path) -> ty.Dict[str, str]:
    """Return the variables for a worker that runs in this tree."""
    return dict(
        os.environ, OS_NOVA_DISABLE_EVENTLET_PATCHING='False',
        OS_TEST_TIMEOUT='0',
        PYTHONPATH=os.pathsep.join(map(str, (nova, suites.CHECKOUT))))


def run(test: ty.Any, problems: ty.TextIO = sys.stderr) -> int:
    """Run the test, print what went wrong, and return an exit status."""
    result = testtools.TestResult()
    test.run(result)
    for _test, problem in result.errors + result.failures:
        print(problem, file=problems)
    return 0 if result.wasSuccessful() else 1
