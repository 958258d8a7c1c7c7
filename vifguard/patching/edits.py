# SPDX-License-Identifier: Apache-2.0

"""The vocabulary of the hook table.

An edit finds its place by name, so the table quotes none of Nova's code and
fits many releases. It keeps every byte that it does not have to change.

`where` is a dotted name in the file, such as 'Class.method', or '' for the
module. An anchor selects one statement inside it, at any depth.
"""

import abc
import ast
import copy
import dataclasses
import enum
import importlib.machinery
import itertools
import os
import sys
import sysconfig
import textwrap
import typing as ty

from vifguard.patching import source


class Anchor(abc.ABC):
    @abc.abstractmethod
    def matches(self, node: ast.AST) -> bool:
        """Tell whether this is the node that the anchor names."""

    def find(self, file: source.Source, where: str) -> ast.stmt:
        """Return the innermost statement around the one matching node."""
        found = []
        pending: ty.List[ty.Tuple[ast.AST, ast.stmt]] = [
            (node, node) for node in file.scope(where).body]
        while pending:
            node, statement = pending.pop()
            if self.matches(node):
                found.append(statement)
            pending.extend(
                (child, child if isinstance(child, ast.stmt) else statement)
                for child in ast.iter_child_nodes(node))
        return file.only(found, f'{self} in {where or "the module"}')


@dataclasses.dataclass(frozen=True)
class Call(Anchor):
    name: str

    def matches(self, node: ast.AST) -> bool:
        return (
            isinstance(node, ast.Call) and
            source.dotted(node.func) == self.name)


@dataclasses.dataclass(frozen=True)
class Assign(Anchor):
    name: str

    def matches(self, node: ast.AST) -> bool:
        return (
            isinstance(getattr(node, 'ctx', None), ast.Store) and
            source.dotted(node) == self.name)


class Edge(enum.Enum):
    START = 'after the docstring'
    END = 'after the last statement'


START = Edge.START
END = Edge.END


@dataclasses.dataclass(frozen=True)
class Edit(abc.ABC):
    path: str

    @abc.abstractmethod
    def apply(self, file: source.Source) -> bytes:
        """Return the file's new content."""


def _import_key(node: ty.Union[ast.Import, ast.ImportFrom]) -> str:
    """Spell an import the way hacking sorts it."""
    package = f'{node.module}.' if isinstance(node, ast.ImportFrom) else ''
    return (package + node.names[0].name).lower()


def _import_group(node: ty.Union[ast.Import, ast.ImportFrom]) -> int:
    """Return 0 for the standard library, 1 for others, 2 for Nova."""
    package = _import_key(node).partition('.')[0]
    if package == 'nova':
        return 2
    stdlib = sysconfig.get_path('stdlib')
    standard = (
        package in sys.builtin_module_names or
        importlib.machinery.PathFinder.find_spec(
            package, [stdlib, os.path.join(stdlib, 'lib-dynload')]))
    return 0 if standard else 1


def _imports(
    module: ast.Module,
) -> ty.List[ty.Union[ast.Import, ast.ImportFrom]]:
    return [
        node for node in module.body
        if isinstance(node, (ast.Import, ast.ImportFrom))]


@dataclasses.dataclass(frozen=True)
class Import(Edit):
    """Add an import in hacking's order, unless the file has it."""

    code: str

    def apply(self, file: source.Source) -> bytes:
        [new] = _imports(ast.parse(self.code))
        present = _imports(file.module)
        if not present:
            raise source.Mismatch(f'{self.path}: expected some imports')
        if ast.dump(new) in map(ast.dump, present):
            return b''.join(file.lines)

        lines = file.format(self.code, b'')
        group = _import_group(new)
        # Some files import a module early for its side effects, so the
        # longest run is the real group.
        runs = [
            list(run) for key, run in itertools.groupby(present, _import_group)
            if key == group]
        if runs:
            peers = max(runs, key=len)
            earlier = [n for n in peers if _import_key(n) <= _import_key(new)]
            gap = []
        else:
            peers = present
            earlier = [n for n in peers if _import_group(n) < group]
            gap = [file.newline]
        if earlier:
            at = source.last_line(earlier[-1])
            return file.splice(at, at, gap + lines)
        at = peers[0].lineno - 1
        return file.splice(at, at, lines + gap)


@dataclasses.dataclass(frozen=True)
class Insert(Edit):
    """Add statements. A statement keeps the comments right above it."""

    where: str
    code: str
    before: ty.Union[Anchor, Edge, None] = None
    after: ty.Union[Anchor, Edge, None] = None

    def __post_init__(self) -> None:
        if (self.before is None) == (self.after is None):
            raise TypeError('Insert takes either before or after')

    def apply(self, file: source.Source) -> bytes:
        anchor = self.before or self.after
        scope = file.scope(self.where)
        if isinstance(anchor, Anchor):
            node, after = anchor.find(file, self.where), bool(self.after)
        elif anchor is START:
            node, after = scope.body[0], source.has_docstring(scope)
        else:
            node, after = scope.body[-1], True
        at = source.last_line(node) if after else file.first_line(node)
        return file.splice(at, at, file.format(self.code, file.indent(node)))


@dataclasses.dataclass(frozen=True)
class Wrap(Edit):
    """Indent a statement under a header such as 'with lock:'."""

    where: str
    anchor: Anchor
    header: str

    def apply(self, file: source.Source) -> bytes:
        node = self.anchor.find(file, self.where)
        start, end = node.lineno - 1, source.last_line(node)
        body = [
            b'    ' + line if line.strip() else line
            for line in file.lines[start:end]]
        indented = ast.parse(b'if True:\n' + b''.join(body)).body[0]
        if ast.dump(ty.cast(ast.If, indented).body[0]) != ast.dump(node):
            raise source.Mismatch(
                f'{self.path}: indenting line {node.lineno} would change a '
                f'string')
        return file.splice(
            start, end, file.format(self.header, file.indent(node)) + body)


@dataclasses.dataclass(frozen=True)
class Catch(Edit):
    """Give the 'try' around a statement a first handler, or a 'finally'."""

    where: str
    anchor: Anchor
    code: str

    def apply(self, file: source.Source) -> bytes:
        inner = self.anchor.find(file, self.where)
        node = file.only(
            [node for node in ast.walk(file.scope(self.where))
             if isinstance(node, ast.Try) and inner in node.body],
            f'try around {self.anchor} in {self.where}')
        is_last = self.code.lstrip().startswith('finally:')
        at = source.last_line(node if is_last else node.body[-1])
        return file.splice(at, at, file.format(self.code, file.indent(node)))


@dataclasses.dataclass(frozen=True)
class ReplaceBody(Edit):
    """Replace a body. Its docstring stays, unless the code brings one."""

    where: str
    code: str

    def apply(self, file: source.Source) -> bytes:
        node = file.definition(self.where)
        first = node.body[0]
        documented = source.has_docstring(
            ast.parse(textwrap.dedent(self.code)))
        if source.has_docstring(node) and not documented:
            start = source.last_line(first)
        else:
            start = file.first_line(first)
            while file.lines[start - 1].strip()[:1] in (b'', b'#'):
                start -= 1
        return file.splice(
            start, source.last_line(node),
            file.format(self.code, file.indent(first)))


@dataclasses.dataclass(frozen=True)
class AddMember(Edit):
    """Add a method, function or class after an existing one."""

    after: str
    code: str

    def apply(self, file: source.Source) -> bytes:
        node = file.definition(self.after)
        indent = file.indent(node)
        gap = [file.newline] * (1 if indent else 2)
        at = source.last_line(node)
        return file.splice(at, at, gap + file.format(self.code, indent))


def _replace_expression(
    file: source.Source, code: str, node: ast.expr,
) -> bytes:
    start, end = node.lineno - 1, ty.cast(int, node.end_lineno)
    return file.splice(start, end, [
        file.lines[start][:node.col_offset], code.encode(),
        file.lines[end - 1][node.end_col_offset:]])


@dataclasses.dataclass(frozen=True)
class Rename(Edit):
    """Replace one dotted-name expression."""

    where: str
    old: str
    new: str

    def apply(self, file: source.Source) -> bytes:
        return _replace_expression(file, self.new, file.only(
            [node for node in ast.walk(file.scope(self.where))
             if isinstance(node, (ast.Name, ast.Attribute)) and
             source.dotted(node) == self.old],
            f'{self.old} in {self.where or "the module"}'))


@dataclasses.dataclass(frozen=True)
class Replace(Edit):
    """Replace a statement, or drop it if the code is empty."""

    where: str
    anchor: Anchor
    code: str

    def apply(self, file: source.Source) -> bytes:
        node = self.anchor.find(file, self.where)
        return file.splice(node.lineno - 1, source.last_line(node),
                           file.format(self.code, file.indent(node)))


@dataclasses.dataclass(frozen=True)
class ReplaceMock(Edit):
    """Replace the one call in a test whose first argument is this text."""

    where: str
    target: str
    code: str

    def apply(self, file: source.Source) -> bytes:
        return _replace_expression(file, self.code, file.only(
            [node for node in ast.walk(file.scope(self.where))
             if isinstance(node, ast.Call) and node.args and
             getattr(node.args[0], 'value', None) == self.target],
            f'mock of {self.target} in {self.where}'))


@dataclasses.dataclass(frozen=True)
class Split(Edit):
    """End a function after a statement, and give the rest a new header.

    The code is indented as the function's own 'def' line is.
    """

    where: str
    after: Anchor
    code: str

    def apply(self, file: source.Source) -> bytes:
        at = source.last_line(self.after.find(file, self.where))
        indent = file.indent(file.definition(self.where))
        return file.splice(at, at, file.format(self.code, indent))


@dataclasses.dataclass(frozen=True)
class AddItems(Edit):
    """Extend a list or a dict whose closing bracket has a line to itself.

    Code that starts with an indented line is taken to be laid out already.
    """

    where: str
    anchor: Assign
    code: str

    def apply(self, file: source.Source) -> bytes:
        node = self.anchor.find(file, self.where)
        at = source.last_line(node) - 1
        if file.lines[at].strip() not in (b']', b'}'):
            raise source.Mismatch(
                f'{self.path}: expected a lone bracket at line {at + 1}')
        lines = file.format(self.code, b'')
        if not lines[0].startswith(b' '):
            lines = file.format(self.code, file.indent(node) + b'    ')
        last = file.lines[at - 1].rstrip()
        return file.splice(at - 1, at, [
            last + (b'' if last.endswith(b',') else b',') + file.newline,
            *lines])


def _append(file: source.Source, items: ty.Sequence[ty.Any],
            code: str) -> bytes:
    """Add to a bracketed list, on a new line that is indented as its last."""
    last = items[-1]
    row = last.end_lineno - 1
    line = file.lines[row]
    column = min(
        item.col_offset for item in items if item.lineno == last.lineno)
    return file.splice(row, row + 1, [
        line[:last.end_col_offset], b',', file.newline, b' ' * column,
        code.encode(), line[last.end_col_offset:]])


@dataclasses.dataclass(frozen=True)
class AddParameter(Edit):
    """Add a last positional parameter to a function."""

    where: str
    code: str

    def apply(self, file: source.Source) -> bytes:
        node = file.definition(self.where)
        if isinstance(node, ast.ClassDef):
            raise source.Mismatch(
                f'{self.path}: expected {self.where} to be a function')
        return _append(file, [*node.args.args, *node.args.defaults], self.code)


@dataclasses.dataclass(frozen=True)
class AddArgument(Edit):
    """Add a last argument to a call."""

    where: str
    call: Call
    code: str

    def apply(self, file: source.Source) -> bytes:
        node = ty.cast(ast.Call, file.only(
            list(filter(self.call.matches, ast.walk(file.scope(self.where)))),
            f'{self.call} in {self.where}'))
        items = list(node.args)
        for keyword in node.keywords:
            # Python 3.8 gives a keyword no position, so stretch its value's.
            items.append(copy.copy(keyword.value))
            items[-1].col_offset -= len(keyword.arg or '*') + 1
        return _append(file, items, self.code)


@dataclasses.dataclass(frozen=True)
class ReplaceStatement(Edit):
    """Replace a function's outermost statement around an anchor.

    The comments right above the statement go with it.
    """

    where: str
    anchor: Anchor
    code: str

    def apply(self, file: source.Source) -> bytes:
        inner = self.anchor.find(file, self.where)
        [node] = [statement for statement in file.scope(self.where).body
                  if inner in ast.walk(statement)]
        return file.splice(file.first_line(node), source.last_line(node),
                           file.format(self.code, file.indent(node)))


@dataclasses.dataclass(frozen=True)
class AddLine:
    """Add a path to a list of them in a file that is not Python.

    The new line is spelled as that of `like`, which is in the list.
    """

    path: str
    like: str
    entry: str

    def apply(self, content: bytes) -> bytes:
        lines = content.splitlines(keepends=True)
        models = [line for line in lines if self.like.encode() in line]
        if len(models) != 1:
            raise source.Mismatch(
                f'{self.path}: expected one {self.like}, found {len(models)}')
        new = models[0].replace(self.like.encode(), self.entry.encode())
        start = lines.index(models[0])
        while start and b'nova/' in lines[start - 1]:
            start -= 1
        entries = list(itertools.takewhile(
            lambda line: b'nova/' in line, lines[start:]))
        # Never last, where it may lack the separator.
        at = next((at for at, line in enumerate(entries) if line > new),
                  len(entries) - 1)
        lines.insert(start + at, new)
        return b''.join(lines)


@dataclasses.dataclass(frozen=True)
class Step:
    """One commit of the series. Its message is series/<name>.txt."""

    name: str
    #: Our new files, by their paths in Nova's tree.
    files: ty.Tuple[str, ...] = ()
    edits: ty.Tuple[ty.Union[Edit, AddLine], ...] = ()
    #: Whether the rules of Nova's stable branches allow it.
    stable: bool = False
    #: Whether it must apply to bare Nova, and pass, with no other step.
    alone: bool = False
