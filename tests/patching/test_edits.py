# SPDX-License-Identifier: Apache-2.0

import textwrap

from tests.patching import base
from vifguard.patching import edits as e
from vifguard.patching import fingerprints
from vifguard.patching import source

FILE = '''\
import os

from oslo_log import log

from nova import a
from nova.b import d


class A:
    @first
    def one(self):
        """Doc."""
        self.x = 'é', a.Old
        if self.x:
            # Why we stop.
            self.driver.stop(
                1)
        return 1

    # About two.
    @second
    def two(self,
            y):
        # Old.
        go()
        go()
'''


def edited(edit, text=FILE):
    return edit.apply(source.Source('f.py', text.encode())).decode()


class EditsTest(base.TestCase):
    def check(self, edit, old, new):
        """See exactly this replacement, however the file was saved."""
        self.assertEqual(1, FILE.count(old))
        expected = FILE.replace(old, new)
        self.assertEqual(expected, edited(edit))
        self.assertEqual(
            '\ufeff#\r\n\r\n' + expected.replace('\n', '\r\n'),
            edited(edit, '\ufeff#\r\n\r\n' + FILE.replace('\n', '\r\n')))

    def test_import_goes_in_its_group_in_order(self):
        for code, neighbour in (
            ('import abc', 'import os'),
            ('import futurist', 'from oslo_log'),
            ('from nova.b import c', 'from nova.b import d'),
        ):
            self.check(e.Import('', code), neighbour, f'{code}\n{neighbour}')
        self.check(
            e.Import('', 'import nova.z'), 'b import d\n',
            'b import d\nimport nova.z\n')

    def test_import_starts_a_missing_group(self):
        self.assertEqual(
            'import os\n\nimport ddt\n\nimport nova\n',
            edited(e.Import('', 'import ddt'), 'import os\n\nimport nova\n'))

    def test_import_is_not_repeated(self):
        self.assertEqual(FILE, edited(e.Import('', 'from nova import a')))

    def test_insert_before_leaves_a_comment_with_its_statement(self):
        self.check(
            e.Insert('', 'A.one', 'new()', before=e.Call('self.driver.stop')),
            '            # Why', '            new()\n            # Why')

    def test_insert_after_reindents_and_keeps_blank_lines(self):
        code = """

            if y:
                new()
            """
        self.check(
            e.Insert('', 'A', code, after=e.Assign('self.x')), 'a.Old\n',
            'a.Old\n\n        if y:\n            new()\n')

    def test_insert_at_start_and_end(self):
        self.check(
            e.Insert('', 'A.one', 'new()', before=e.START),
            'Doc."""\n', 'Doc."""\n        new()\n')
        self.check(
            e.Insert('', 'A.two', 'new()', after=e.START),
            'y):\n', 'y):\n        new()\n')
        self.check(
            e.Insert('', 'A.one', 'new()', after=e.END),
            'return 1\n', 'return 1\n        new()\n')

    def test_insert_after_a_last_line_without_a_newline(self):
        self.assertEqual(
            'a()\nb()\n', edited(e.Insert('', '', 'b()', after=e.END), 'a()'))

    def test_wrap(self):
        old = '            self.driver.stop(\n                1)\n'
        self.check(
            e.Wrap('', 'A.one', e.Call('self.driver.stop'), 'with lock:'), old,
            '            with lock:\n' + textwrap.indent(old, '    '))

    def test_wrap_never_changes_a_string(self):
        self.assertRefuses(
            'would change a string', edited,
            e.Wrap('', '', e.Call('f'), 'with x:'), 'f("""a\nb""")\n')

    def test_catch_comes_before_the_other_handlers(self):
        edit = e.Catch('', '', e.Call('f'), 'except A:\n    pass')
        self.assertEqual(
            'try:\n    f()\nexcept A:\n    pass\nexcept B:\n    g()\n',
            edited(edit, 'try:\n    f()\nexcept B:\n    g()\n'))
        self.assertRefuses('expected one try', edited, edit, 'f()\n')

    def test_replace_body_drops_its_comments(self):
        self.check(
            e.ReplaceBody('', 'A.two', 'new()'),
            '# Old.\n        go()\n        go()', 'new()')

    def test_replace_body_keeps_the_docstring_unless_given_one(self):
        body = FILE[FILE.index('self.x = '):FILE.index('\n\n    # About')]
        self.check(e.ReplaceBody('', 'A.one', 'new()'), body, 'new()')
        self.check(
            e.ReplaceBody('', 'A.one', '"""New."""'),
            '"""Doc."""\n        ' + body, '"""New."""')

    def test_add_member(self):
        self.check(
            e.AddMember('', 'A.one', 'def new(self):\n    pass'), 'return 1\n',
            'return 1\n\n    def new(self):\n        pass\n')

    def test_rename_after_a_wide_character(self):
        self.check(e.Rename('', 'A.one', 'a.Old', 'b.New'), 'a.Old', 'b.New')

    def test_replace(self):
        old = "self.x = 'é', a.Old"
        self.check(e.Replace('', 'A.one', e.Assign('self.x'), 'go()'),
                   old, 'go()')
        self.check(e.Replace('', 'A.one', e.Assign('self.x'), ''),
                   f'        {old}\n', '')

    def test_replace_mock(self):
        text = "def f():\n    use(patch(\n        'a.b', x=1), patch('c'))\n"
        self.assertEqual(
            "def f():\n    use(new(), patch('c'))\n",
            edited(e.ReplaceMock('', 'f', 'a.b', 'new()'), text))

    def test_split(self):
        self.check(
            e.Split('', 'A.one', e.Assign('self.x'),
                    '    self.rest()\n\ndef rest(self):'),
            '        if self.x:',
            '        self.rest()\n\n    def rest(self):\n        if self.x:')

    def test_add_items(self):
        edit = e.AddItems('', '', e.Assign('x'), '2,')
        for last in ('1', '1,'):
            self.assertEqual('x = [\n    1,\n    2,\n]\n',
                             edited(edit, f'x = [\n    {last}\n]\n'))
        self.assertRefuses('lone bracket', edited, edit, 'x = [1]\n')

    def test_add_line_keeps_the_order_and_the_separators(self):
        text = b'files =\r\n  nova/b.py,\r\n  nova/d.py\r\n\r\n[other]\r\n'
        for entry, before in (('a', b'b'), ('c', b'd'), ('e', b'd')):
            self.assertEqual(
                text.replace(b'  nova/' + before,
                             b'  nova/%s.py,\r\n  nova/%s' % (
                                 entry.encode(), before)),
                e.AddLine('', 'nova/b.py', f'nova/{entry}.py').apply(text))

    def test_a_name_must_match_exactly_once(self):
        for edit, words in (
            (e.Wrap('', 'A.two', e.Call('go'), 'if x:'), 'A.two, found 2'),
            (e.Wrap('', 'A.two', e.Call('no'), 'if x:'), 'A.two, found 0'),
            (e.ReplaceBody('', 'A.three', ''), 'A.three, found 0'),
            (e.Rename('', 'A', 'go', 'x'), 'go in A, found 2'),
        ):
            self.assertRefuses(words, edited, edit)

    def test_a_statement_must_stand_on_its_own(self):
        for text in ('f(); g()\n', 'if x: f()\n', 'if x: g()\nelif f(): 1\n'):
            self.assertRefuses(
                'does not stand on its own', edited,
                e.Insert('', '', 'new()', before=e.Call('f')), text)

    def test_a_broken_file_is_named(self):
        self.assertRefuses(
            'f.py is not valid Python', edited, e.Import('', ''), 'def (')


class FingerprintTest(base.TestCase):
    CODE = 'def f(a, *, b=None):\n    return [f"{a:>{b}}é", 0, u""]\n'

    def of(self, text):
        return fingerprints.of(source.Source('f.py', text.encode()), 'f')

    def test_is_the_same_on_every_python(self):
        self.assertEqual('a27f1a2f6f58311b', self.of(self.CODE)[:16])

    def test_ignores_what_does_not_run(self):
        self.assertEqual(self.of(self.CODE), self.of(
            'def f(a: int,\r\n *, b=None) -> list:\r\n  "Doc."\r\n  # Why.\r\n'
            '  return [f"{a:>{b}}é", 0, ""]'))

    def test_sees_what_does(self):
        for old, new in (
            ('0', 'None'), ('def', '@x\ndef'), ('b=None', 'b'), (', u""', ''),
        ):
            self.assertNotEqual(
                self.of(self.CODE), self.of(self.CODE.replace(old, new)))
