# SPDX-License-Identifier: Apache-2.0

"""Find things by name in a Python file, and splice its lines.

Lines are numbered from 0 and ranges exclude their end, as in slices.
"""

import ast
import functools
import gc
import platform
import re
import textwrap
import typing as ty
import warnings

from vifguard import errors

Definition = ty.Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef]
Scope = ty.Union[ast.Module, Definition]
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_T = ty.TypeVar('_T')


class Mismatch(errors.Error):
    """A file does not have the shape that an edit expects."""


def dotted(node: ast.AST) -> ty.Optional[str]:
    """Spell an expression such as a.b.c; calls in it are spelled a().b."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f'{owner}.{node.attr}'
    if isinstance(node, ast.Call):
        function = dotted(node.func)
        return function and f'{function}()'
    return None


def name_of(node: ast.stmt) -> ty.Optional[str]:
    """Return the name that a definition or a plain assignment makes."""
    if isinstance(node, _DEFINITIONS):
        return node.name
    if isinstance(node, ast.Assign):
        return dotted(node.targets[0])
    if isinstance(node, ast.AnnAssign):
        return dotted(node.target)
    return None


def has_docstring(scope: Scope) -> bool:
    return ast.get_docstring(scope, clean=False) is not None


def last_line(node: ast.stmt) -> int:
    """Return the end of a statement's range of lines."""
    return ty.cast(int, node.end_lineno)


class Source:
    """A parsed file. Methods return new content and change nothing."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content
        self.lines = content.splitlines(keepends=True)
        crlf = self.lines and self.lines[0].endswith(b'\r\n')
        self.newline = b'\r\n' if crlf else b'\n'
        try:
            with warnings.catch_warnings():
                warnings.simplefilter('ignore')  # Old escapes in old Novas.
                self.module = ast.parse(content, path)
        except (SyntaxError, ValueError) as error:
            raise Mismatch(
                f'{path} is not valid Python {platform.python_version()}: '
                f'{error}')

    def imports(self) -> ty.Set[str]:
        """Return the full dotted name of everything that is imported."""
        names: ty.Set[str] = set()
        for node in ast.walk(self.module):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(
                    f'{node.module}.{alias.name}' for alias in node.names)
        return names

    def only(self, found: ty.Sequence[_T], what: str) -> _T:
        if len(found) != 1:
            raise Mismatch(
                f'{self.path}: expected one {what}, found {len(found)}')
        return found[0]

    def scope(self, where: str) -> Scope:
        return self.definition(where) if where else self.module

    def definition(self, where: str) -> Definition:
        parent, _, name = where.rpartition('.')
        return self.only(
            [node for node in self.scope(parent).body
             if isinstance(node, _DEFINITIONS) and node.name == name],
            f'definition of {where}')

    def member(self, where: str) -> ast.stmt:
        """Like definition(), but it finds an assignment too."""
        parent, _, name = where.rpartition('.')
        return self.only(
            [node for node in self.scope(parent).body
             if name_of(node) == name], f'definition of {where}')

    def first_line(self, node: ast.stmt) -> int:
        """Return where a statement starts, with decorators and comments."""
        first = min(
            part.lineno for part in
            [node, *getattr(node, 'decorator_list', ())]) - 1
        comment = self.indent(node) + b'#'
        while first and self.lines[first - 1].startswith(comment):
            first -= 1
        return first

    def indent(self, node: ast.stmt) -> bytes:
        """Return the indentation of a statement that has its own lines."""
        line = self.lines[node.lineno - 1]
        indent = line[:node.col_offset]
        rest = self.lines[last_line(node) - 1][node.end_col_offset:].strip()
        if (
            indent.strip() or rest[:1] not in (b'', b'#') or
            line.split()[0] == b'elif'
        ):
            raise Mismatch(
                f'{self.path}: the statement at line {node.lineno} does not '
                f'stand on its own')
        return indent

    def format(self, code: str, indent: bytes) -> ty.List[bytes]:
        """Fit code to this file.

        The newline that opens a triple-quoted string is dropped. Any other
        blank line at either end is kept.
        """
        text = re.sub(r'\A\n', '', textwrap.dedent(code))
        return [
            (indent + line if line else b'') + self.newline
            for line in text.encode().splitlines()]

    def splice(self, start: int, end: int, new: ty.List[bytes]) -> bytes:
        head = self.lines[:start]
        if new and head and not head[-1].endswith(b'\n'):
            head[-1] += self.newline
        return b''.join(head + new + self.lines[end:])


@functools.lru_cache(maxsize=8)
def parse(path: str, content: bytes) -> Source:
    """Parse a file, which is most of the work of an apply."""
    # A syntax tree has no cycles, and looking for them doubles the time.
    gc.disable()
    try:
        return Source(path, content)
    finally:
        gc.enable()
