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
