# SPDX-License-Identifier: Apache-2.0

import testtools

from tools import hooks
from vifguard.patching import edits as e


class HooksTest(testtools.TestCase):

    def fault(self, code):
        return hooks.fault(e.Insert('', '', code, after=e.END))

    def test_one_plain_statement_passes(self):
        for code in ('a.b(c[0], *d)', '# Why.\na = b(\n    c)'):
            self.assertIsNone(self.fault(code))
        self.assertIsNone(hooks.fault(e.Wrap('', '', 'with a():', None)))

    def test_anything_more_fails(self):
        for code in ('a()\nb()', 'if a: b()', 'def a(): pass', 'return',
                     'a = b or c', 'a([b for b in c])', 'a(lambda: b)'):
            self.assertIsNotNone(self.fault(code), code)
        self.assertIsNotNone(hooks.fault(e.Wrap('', '', 'if a:', None)))
