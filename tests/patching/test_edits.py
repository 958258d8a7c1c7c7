# SPDX-License-Identifier: Apache-2.0

import ast
import textwrap

from tests.patching import base
from vifguard.patching import edits as e
from vifguard.patching import fingerprints
from vifguard.patching import mypy_list
from vifguard.patching import source
from vifguard import payload

FILE = '''\
import os

from oslo_log import log

from nova import a
from nova.b import d

new = None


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

            new(
                1)
            """
        self.check(
            e.Insert('', 'A.one', code, after=e.Assign('self.x')), 'a.Old\n',
            'a.Old\n\n        new(\n            1)\n')

    def test_insert_at_start_and_end(self):
        self.check(
            e.Insert('', 'A.one', 'new()', before=e.START),
            'Doc."""\n', 'Doc."""\n        new()\n')
        self.check(
            e.Insert('', 'A.two', 'new()', after=e.START),
            'y):\n', 'y):\n        new()\n')
        self.check(
            e.Insert('', 'A.two', 'new()', after=e.END),
            'go()\n        go()\n', 'go()\n        go()\n        new()\n')
        self.assertRefuses('A.one never gets to its end', edited,
                           e.Insert('', 'A.one', 'new()', after=e.END))

    def test_insert_never_overwrites_an_attribute(self):
        self.assertRefuses('sets self.x, which is taken', edited,
                           e.Insert('', 'A.two', 'self.x = y', after=e.END))

    def test_insert_after_a_last_line_without_a_newline(self):
        self.assertEqual(
            'a()\nid()\n',
            edited(e.Insert('', '', 'id()', after=e.END), 'a()'))

    def test_wrap(self):
        old = '            self.driver.stop(\n                1)\n'
        self.check(
            e.Wrap('', 'A.one', 'with new:', e.Call('self.driver.stop')), old,
            '            with new:\n' + textwrap.indent(old, '    '))

    def test_indenting_never_changes_a_string(self):
        for edit in (e.Wrap('', 'g', 'with g:', e.Call('f')),
                     e.BeforeReturn('', 'g', 'g()', e.Call('f'), 'result')):
            self.assertRefuses('would change a string', edited, edit,
                               'def g():\n    return f("""a\n b""")\n')

    def test_before_return(self):
        edit = e.BeforeReturn('', 'g', 'g(it)', of=e.Call('f'), name='it')
        self.assertEqual(
            'def g():\n    it = f(1,\n           2)\n    g(it)\n'
            '    return it\n',
            edited(edit, 'def g():\n    return f(1,\n             2)\n'))
        self.assertEqual(
            'def g():\n    it = f()\n    g(it)\n    return it\n',
            edited(edit, 'def g():\n    it = f()\n    return it\n'))
        self.assertRefuses('to return', edited, edit, 'def g():\n    f()\n')
        self.assertRefuses(
            'is taken', edited, edit, 'def g(it):\n    return f()\n')

    def test_decorate_goes_outermost_and_below_the_comment(self):
        self.check(e.Decorate('', 'A.two', 'new', ('self', 'y')),
                   '    @second', '    @new\n    @second')
        self.assertRefuses('A.two takes (self, y)', edited,
                           e.Decorate('', 'A.two', 'new', ('self',)))

    def test_add_exception(self):
        edit = e.AddException('', '', 'OSError', beside='KeyError')
        for before, after in (
            ('KeyError', '(KeyError, OSError)'),
            ('(KeyError, A)', '(KeyError,\n        OSError, A)'),
            ('(OSError, KeyError)', '(OSError, KeyError)'),
        ):
            self.assertEqual(
                f'try: pass\nexcept {after}: raise KeyError\n',
                edited(edit, f'try: pass\nexcept {before}: raise KeyError\n'))
        self.assertRefuses(
            'could hide it', edited, edit,
            'try: pass\nexcept KeyError: pass\nexcept OSError: raise\n')

    def test_text_is_found_in_either_kind_of_string(self):
        expect = e.Expect('', 'f', e.Text('lock-%s-%s'))
        forbid = e.Forbid('', 'f', e.Text('lock-'), 'that is bad')
        for text in ("def f(): 'lock-%s-%s' % x", "def f(): f'lock-{a}-{b}'",
                     "@lock(f'lock-{a}-{b}')\ndef f(): pass"):
            self.assertEqual(text, edited(expect, text))
            self.assertRefuses('that is bad', edited, forbid, text)
        self.assertRefuses('found 0', edited, expect, "def f(): f'lock-{a}'")

    def test_replace_never_empties_a_block(self):
        known = (fingerprints.of(ast.parse('g()').body[0]),)
        self.assertRefuses(
            'in f has a block to itself', edited,
            e.Replace('', 'f', '', e.Call('g'), known),
            'def f():\n    if x:\n        g()\n')

    def test_add_parameter_and_argument(self):
        self.check(e.AddParameter('', 'A.two', 'z=None'),
                   'y):', 'y,\n            z=None):')
        self.check(
            e.AddArgument('', 'A.one', 'z=new', e.Call('self.driver.stop')),
            '1)', '1,\n                z=new)')
        self.assertRefuses(
            'is taken', edited, e.AddParameter('', 'A.two', 'y=None'))
        self.assertRefuses(
            'its *rest', edited, e.AddParameter('', 'f', 'y=None'),
            'def f(x, *rest): pass')

    def test_rename_after_a_wide_character(self):
        self.check(e.Rename('', 'A.one', 'b.New', 'a.Old'), 'a.Old', 'b.New')

    def test_replace_takes_only_a_known_statement(self):
        old = "self.x = 'é', a.Old"
        known = (fingerprints.of(ast.parse(old).body[0]),)
        replace = e.Replace('', 'A.one', 'new()', e.Assign('self.x'), known)
        self.check(replace, old, 'new()')
        self.check(e.Replace('', 'A.one', '', e.Assign('self.x'), known),
                   f'        {old}\n', '')
        self.assertRefuses('self.x in A.one differs from every form', edited,
                           replace, FILE.replace('a.Old', 'a.Theirs'))

    def test_hook_may_read_only_what_is_defined_before_it(self):
        text = 'def f(a):\n    b = 1\n    go()\n    c = 2\n\n\nc = 3\n'
        edited(e.Insert('', 'f', 'f(a, b, len)', after=e.Call('go')), text)
        for name in 'cd':
            self.assertRefuses(
                f'our code in f needs {name},', edited,
                e.Insert('', 'f', f'f({name})', after=e.Call('go')), text)
        self.assertRefuses('needs self.gone', edited, e.Insert(
            '', 'A.two', 'new(self.x, self.two, self.gone)', after=e.END))

    def test_import_never_takes_a_name_of_the_vendors(self):
        self.assertRefuses(
            'means something else', edited, e.Import('', 'from b import a'))

    def test_a_name_must_match_exactly_once(self):
        for where, name, words in (
            ('A.two', 'go', 'call of go() in A.two, found 2'),
            ('A.two', 'no', 'A.two, found 0'),
            ('A.three', 'go', 'A.three, found 0'),
        ):
            self.assertRefuses(
                words, edited, e.Wrap('', where, 'with new:', e.Call(name)))

    def test_a_statement_must_stand_on_its_own(self):
        for text in ('f(); g()\n', 'if x: f()\n', 'if x: g()\nelif f(): 1\n'):
            self.assertRefuses(
                'does not stand on its own', edited,
                e.Insert('', '', 'print()', before=e.Call('f')), text)

    def test_a_broken_file_is_named(self):
        self.assertRefuses(
            'f.py is not valid Python', edited, e.Import('', ''), 'def (')


class MembersTest(base.TestCase):
    OURS = textwrap.dedent("""\
        import abc
        import typing as ty

        from nova.f import log  # Nova's own


        class A:

            # A heading, which stays behind.

            # About it.
            @staticmethod
            def mine(x: 'ty.Any'):
                log.info(x)

            def broken(self):
                self.gone()
        """)

    def setUp(self):
        super().setUp()
        folder = self.folder()
        base.write(folder, {'nova/f.py': self.OURS})
        self.patch(payload, 'path', folder.joinpath)
        self.edit = e.Members('nova/f.py', 'A.one', ('mine',))

    def test_member_comes_with_the_imports_that_it_needs(self):
        member = self.OURS[self.OURS.index('    # About'):].partition('\n\n')
        result = edited(self.edit)
        self.assertEqual(
            FILE.replace('import os\n', 'import os\nimport typing as ty\n')
            .replace('return 1\n', f'return 1\n\n{member[0]}\n'), result)
        self.assertTrue(self.edit.is_in(source.Source('', result.encode())))
        self.assertFalse(self.edit.is_in(
            source.Source('', result.replace('info', 'debug').encode())))

    def test_nova_must_have_what_a_member_takes_from_it(self):
        self.assertRefuses(
            'needs log', edited, self.edit, FILE.replace(' log', ' other'))
        self.assertRefuses('needs self.gone', edited,
                           e.Members('nova/f.py', 'A.one', ('broken',)))


class MypyListTest(base.TestCase):
    def test_keeps_the_order_and_the_separators(self):
        text = (b'files =\r\n  nova/compute/manager.py,\r\n  nova/d.py\r\n'
                b'\r\n[other]\r\n')
        for entry, before in (('a', b'c'), ('d', b'd'), ('e', b'd')):
            self.assertEqual(
                text.replace(b'  nova/' + before,
                             b'  nova/%s.py,\r\n  nova/%s' % (
                                 entry.encode(), before)),
                mypy_list.AddModule('', f'nova/{entry}.py').apply(text))


class FingerprintTest(base.TestCase):
    CODE = 'def f(a, *, b=None):\n    return [f"{a:>{b}}é", 0, u""]\n'

    def of(self, text):
        return fingerprints.of(ast.parse(text).body[0])

    def test_is_the_same_on_every_python(self):
        self.assertEqual('a27f1a2f6f58311b', self.of(self.CODE))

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
