# SPDX-License-Identifier: Apache-2.0

"""Change each hooked function of the installed Nova as a vendor might.

The result must be a refusal that names the function, or else a file that
keeps the vendor's change and has no undefined name.
"""

import ast
import builtins
import collections
import random
import symtable

from tests.patching import base
from vifguard.patching import edits
from vifguard.patching import plan
from vifguard.patching import render
from vifguard.patching import source
from vifguard.patching import tree

TRIES = 3
#: Each change has this in the name that it brings.
MARK = 'vendor_'


def inside(function, kind):
    return [node for statement in function.body for node in ast.walk(statement)
            if isinstance(node, kind)]


def rename_a_local(function, dice):
    names = sorted(
        {node.id for node in inside(function, ast.Name)
         if isinstance(node.ctx, ast.Store)} |
        {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)})
    old = dice.choice([name for name in names if name != 'self'] or [None])
    for node in ast.walk(function):
        for field in ('id', 'arg'):
            if not isinstance(node, ast.keyword) and (
                    getattr(node, field, '') == old):
                setattr(node, field, MARK + old)


def add_an_argument(function, dice):
    dice.choice(inside(function, ast.Call)).keywords.append(
        ast.keyword(MARK + 'flag', ast.Constant(True)))


def add_a_statement(function, dice):
    block = dice.choice([function.body] + [
        node.body for node in inside(function, ast.stmt)
        if hasattr(node, 'body')])
    block.insert(dice.randint(1, len(block)),
                 ast.parse(f'print("{MARK}statement")').body[0])


def wrap_a_call(function, dice):
    call = dice.choice(inside(function, ast.Call))
    inner = ast.Call(call.func, call.args, call.keywords)
    call.func = ast.Attribute(ast.Name('print'), MARK + 'wrapper')
    call.args, call.keywords = [inner], []


CHANGES = (rename_a_local, add_an_argument, add_a_statement, wrap_a_call)


def shrunk(file, hooked):
    """Cut a file down to what the edits look at, since parsing is slow."""
    for owner in file.module.body:
        if not isinstance(owner, ast.ClassDef):
            continue
        attributes = {node.attr for node in ast.walk(owner)
                      if isinstance(node, ast.Attribute) and
                      source.dotted(node.value) == 'self'}
        for method in owner.body:
            if isinstance(method, ast.FunctionDef) and (
                    f'{owner.name}.{method.name}' not in hooked):
                method.body, method.decorator_list = [ast.Pass()], []
                method.args = ast.parse('def f(): 0').body[0].args
        owner.body += ast.parse('def uses(self): [%s]' % ', '.join(
            f'self.{name}' for name in sorted(attributes))).body
    return ast.unparse(file.module).encode()


def edited(content, changes):
    for edit in changes:
        content = edit.apply(source.Source(edit.path, content))
    return content


def undefined_names(content):
    """Ask Python's own compiler which names nothing in the file defines."""
    module = symtable.symtable(content.decode(), 'nova.py', 'exec')
    found, pending = set(), [module]
    while pending:
        table = pending.pop()
        pending += table.get_children()
        found.update(symbol.get_name() for symbol in table.get_symbols()
                     if symbol.is_global() and symbol.is_referenced())
    return found.difference(vars(builtins), (
        symbol.get_name() for symbol in module.get_symbols()
        if symbol.is_assigned() or symbol.is_imported()))


class ForksTest(base.TestCase):
    def setUp(self):
        super().setUp()
        if not hasattr(ast, 'unparse'):
            self.skipTest('needs Python 3.9')
        self.nova = tree.find()
        self.steps = plan.make(self.nova, 'full').for_services().steps
        self.outcomes = collections.Counter()

    def edits_of(self, kind):
        found = collections.defaultdict(list)
        for step in self.steps:
            for edit in step.edits:
                if isinstance(edit, kind) and edit.path not in step.files:
                    found[edit.path].append(edit)
        return found

    def check(self, content, hooks, change, dice):
        path, where = hooks[0].path, hooks[0].where
        file = source.Source(path, content)
        change(file.definition(where), dice)
        fork = ast.unparse(file.module).encode()
        try:
            result = edited(fork, hooks)
        except source.Mismatch as refusal:
            self.assertIn(where, str(refusal))
            self.outcomes[change, 'refused'] += 1
            return
        self.outcomes[change, 'kept'] += 1
        about = f'{change.__name__} in {where}'
        self.assertEqual(
            fork.count(MARK.encode()), result.count(MARK.encode()), about)
        self.assertLessEqual(
            undefined_names(result), undefined_names(fork), about)

    def test_change_is_kept_or_refused(self):
        dice = random.Random(0)
        kinds = edits.Hook, edits.Expect, edits.Forbid
        for path, hooks in self.edits_of(kinds).items():
            stock = source.Source(path, self.nova.read(path))
            patched = render.render_file(path, self.steps, self.nova.read)
            hooked = {hook.where for hook in hooks} - {''}
            small = shrunk(source.Source(path, patched), hooked)
            for where in sorted(hooked):
                # All of our change is there, but for this function's hooks.
                file = source.Source(path, small)
                vars(file.definition(where)).update(
                    vars(stock.definition(where)))
                content = ast.unparse(file.module).encode()
                own = [hook for hook in hooks if hook.where == where]
                for change in CHANGES * TRIES:
                    self.check(content, own, change, dice)

        # Refusing every fork would pass too, and is no answer.
        for change in CHANGES:
            self.assertGreater(
                self.outcomes[change, 'kept'],
                2 * self.outcomes[change, 'refused'], self.outcomes)

    def test_nothing_of_novas_is_renamed_unchecked(self):
        self.assertEqual({}, self.edits_of(edits.Rename))
