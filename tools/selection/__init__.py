# SPDX-License-Identifier: Apache-2.0

"""Hand stestr a choice of tests, which tools.suites describes.

Discovery would import all of Nova's tests in every worker, which takes longer
than running the few that are wanted. Import nothing of OpenStack here: Nova
must get the chance to patch eventlet in first.
"""

import importlib
import json
import logging
import os
import re
import typing as ty
import unittest


def _flatten(suite: unittest.TestSuite) -> ty.Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _flatten(test)
        else:
            yield test


def load_tests(
    loader: unittest.TestLoader, tests: unittest.TestSuite, pattern: object,
) -> unittest.TestSuite:
    wanted = json.loads(os.environ['TEST_SELECTION'])
    for name, regex in wanted['modules'].items():
        try:
            module = importlib.import_module(name)
        except unittest.SkipTest:  # It needs an optional dependency.
            continue
        tests.addTests(
            test for test in _flatten(loader.loadTestsFromModule(module))
            if re.search(regex, test.id()[len(name):]) and
            re.search(wanted['regex'], test.id()))
    # It logs after each test has stopped capturing.
    logging.getLogger('nova.thread_pool_factory').setLevel(logging.WARNING)
    importlib.import_module('tools.selection.speed').tune()
    if wanted['fork']:
        return importlib.import_module('tools.selection.forking').Suite(tests)
    return tests
