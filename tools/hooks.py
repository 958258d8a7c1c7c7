# SPDX-License-Identifier: Apache-2.0

"""Check that each hook is one statement, with no logic of its own."""

import ast
import textwrap
import typing as ty

from vifguard.patching import edits
from vifguard.patching import series
from vifguard.patching import tree

_LOGIC = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Lambda,
          ast.NamedExpr, ast.UnaryOp, ast.comprehension)


def fault(hook: edits.Hook) -> ty.Optional[str]:
    code = textwrap.dedent(hook.code).strip()
    if isinstance(hook, edits.Wrap):
        code += ' pass'
    statements = ast.parse(code).body
    allowed = ast.With if isinstance(hook, edits.Wrap) else (
        ast.Assign, ast.Expr)
    if len(statements) > 1:
        return 'is more than one statement'
    for statement in statements:
        if not isinstance(statement, allowed):
            return 'is no call, assignment or "with"'
        if any(isinstance(node, _LOGIC) for node in ast.walk(statement)):
            return 'has logic, which belongs in a member under nova/'
    return None


def faults() -> ty.List[str]:
    return sorted({
        f'series/{step.folder}/commit.py: the hook in {edit.where} {problem}'
        for release in range(tree.OLDEST, tree.NEWEST + 1)
        for step in series.steps(release) for edit in step.edits
        if isinstance(edit, edits.Hook) and (problem := fault(edit))})
