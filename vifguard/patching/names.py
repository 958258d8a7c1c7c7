# SPDX-License-Identifier: Apache-2.0

"""Refuse to write a name that a vendor's Nova does not define in that place.

Python would accept such a file, and fail only when the line runs.
"""

import ast
import builtins
import typing as ty

from vifguard.patching import source

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.Lambda, ast.DictComp,
           ast.GeneratorExp, ast.ListComp, ast.SetComp)


def _name_bound_by(node: ast.AST) -> ty.Optional[str]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition('.')[0]
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.ExceptHandler)):
        return node.name
    return None


def bound_in(scope: ast.AST) -> ty.Dict[str, int]:
    """Map each name that is local to a scope to its first line, from 1."""
    found: ty.Dict[str, int] = {}
    pending = [(child, 0) for child in ast.iter_child_nodes(scope)]
    while pending:
        node, line = pending.pop()
        if isinstance(node, ast.stmt):
            line = node.lineno
        name = _name_bound_by(node)
        if name:
            found[name] = min(line, found.get(name, line))
        if not isinstance(node, _SCOPES):
            pending += [(child, line) for child in ast.iter_child_nodes(node)]
    return found


def _with_quoted_types(code: ast.AST) -> ty.Iterator[ast.AST]:
    for node in ast.walk(code):
        yield node
        for field in ('annotation', 'returns'):
            quoted = getattr(node, field, None)
            if isinstance(quoted, ast.Constant) and quoted.value:
                yield from ast.walk(ast.parse(str(quoted.value)))


def read_by(code: ast.AST) -> ty.Set[str]:
    """Return each dotted name that code reads: for a.b.c, a and a.b too."""
    return {
        name for node in _with_quoted_types(code)
        if isinstance(getattr(node, 'ctx', None), ast.Load) and
        (name := source.dotted(node))}


def needed_by(member: ast.stmt) -> ty.Set[str]:
    """Return the dotted names that a member takes from its surroundings."""
    own = {_name_bound_by(node) for node in ast.walk(member)}
    if not isinstance(member, ast.ClassDef):
        own.discard('self')
    return {
        name for name in read_by(member) if name.partition('.')[0] not in own}


def _functions_around(node: ast.AST, line: int) -> ty.Iterator[ast.AST]:
    """Yield the functions that hold a line, from 1, the outermost first."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.stmt, ast.ExceptHandler)) and (
            child.lineno <= line <= ty.cast(int, child.end_lineno)
        ):
            if isinstance(child, _FUNCTIONS):
                yield child
            yield from _functions_around(child, line)


def _visible_after(file: source.Source, line: int) -> ty.Set[str]:
    """Return the names that new code can read after a line, from 1."""
    visible = {*vars(builtins), *bound_in(file.module)}
    for function in _functions_around(file.module, line):
        # A local name hides an outer one, even before it is assigned.
        local = bound_in(function)
        visible -= set(local)
        visible |= {name for name in local if local[name] <= line}
    return visible


def _attributes_of_self(file: source.Source, where: str) -> ty.Set[str]:
    """Return what the class defines, or uses and so must inherit."""
    owner = file.scope(where.partition('.')[0])
    if not isinstance(owner, ast.ClassDef):
        owner = file.module  # A decorator, for the methods of some class.
    return {
        *bound_in(owner),
        *(node.attr for node in ast.walk(owner)
          if isinstance(node, ast.Attribute) and
          source.dotted(node.value) == 'self')}


def require(
    file: source.Source, where: str, line: int, needed: ty.Iterable[str],
    given: ty.Collection[str] = (),
) -> None:
    """Refuse unless code after so many lines can read these dotted names.

    :param given: names, and attributes of self, that come with that code
    """
    visible = _visible_after(file, line).union(given)
    attributes = _attributes_of_self(file, where).union(given)
    # A test inherits much more than it uses.
    is_test = file.path.startswith('nova/tests/')
    for name in sorted(needed):
        first, *rest = name.replace('()', '').split('.')
        if first == 'self' and rest and not is_test:
            is_defined = first in visible and rest[0] in attributes
        else:
            is_defined = first in visible
        if not is_defined:
            raise source.Mismatch(
                f'{file.path}: our code in {where or "the module"} needs '
                f'{name}, which is not defined there')


def require_own_attributes(
    file: source.Source, where: str, code: ast.AST,
) -> None:
    """Refuse code that would overwrite an attribute that the class has."""
    for node in ast.walk(code):
        if (isinstance(node, ast.Attribute) and
                isinstance(node.ctx, ast.Store) and
                node.attr in _attributes_of_self(file, where)):
            raise source.Mismatch(
                f'{file.path}: our code in {where} sets self.{node.attr}, '
                f'which is taken there')
