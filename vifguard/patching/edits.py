# SPDX-License-Identifier: Apache-2.0

"""The edits that a commit of the series makes to Nova's own files.

Members copies our code in. All the others are hooks, each of one statement.
An edit finds its place by name, so it quotes none of Nova's code and fits many
releases. It keeps every byte that it does not have to change, and raises
source.Mismatch rather than drop a vendor's change or write an undefined name.

`where` is a dotted name in the file, such as 'Class.method', or '' for the
module. An anchor selects one statement inside it, at any depth.
"""

import abc
import ast
import dataclasses
import textwrap
import typing as ty

from vifguard.patching import anchors
from vifguard.patching import fingerprints
from vifguard.patching import imports
from vifguard.patching import names
from vifguard.patching import source
from vifguard import payload

# So that a commit.py needs one import.
Assign, Call = anchors.Assign, anchors.Call
Text, Try = anchors.Text, anchors.Try
START, END = anchors.START, anchors.END


@dataclasses.dataclass(frozen=True)
class Edit(abc.ABC):
    path: str

    @abc.abstractmethod
    def apply(self, file: source.Source) -> bytes:
        """Return the file's new content."""

    @abc.abstractmethod
    def is_in(self, file: source.Source) -> bool:
        """Tell whether the file has this edit already."""


@dataclasses.dataclass(frozen=True)
class Members(Edit):
    """Copy members from our file of the same path, with their imports.

    They go after one of Nova's, into the same class or module.
    """

    after: str
    names: ty.Tuple[str, ...]
    #: The fingerprints of their released forms that still serve as well.
    released: ty.Tuple[str, ...] = ()

    def _ours(self) -> source.Source:
        return source.parse(self.path, payload.path(self.path).read_bytes())

    def dotted_names(self) -> ty.List[str]:
        owner, dot, _ = self.after.rpartition('.')
        return [owner + dot + name for name in self.names]

    def _imports_for(self, needed: ty.Set[str]) -> ty.Iterator[str]:
        ours = self._ours()
        module = self.path[:-len('.py')].replace('/', '.')
        for node in imports.of(ours.module):
            # Our file imports from itself what Nova's file defines.
            if (getattr(node, 'module', None) != module and
                    needed.intersection(imports.targets([node]))):
                lines = ours.lines[node.lineno - 1:source.last_line(node)]
                yield b''.join(lines).decode()

    def apply(self, file: source.Source) -> bytes:
        ours = self._ours()
        members = [ours.member(name) for name in self.dotted_names()]
        owner = self.after.rpartition('.')[0]
        taken = names.bound_in(file.scope(owner))
        for name in self.names:
            if name in taken:
                raise source.Mismatch(
                    f'{self.path}: {owner or "the module"} has its own '
                    f'{name}, or another version of ours')

        needed = set().union(*map(names.needed_by, members))
        for code in self._imports_for(needed):
            file = source.parse(self.path, imports.add(file, code))
        names.require(file, owner, 0, needed, given=(*self.names, 'self'))

        gap = [file.newline] * (1 if owner else 2)
        lines = []
        for member in members:
            own = ours.lines[ours.first_line(member):source.last_line(member)]
            lines += gap + [line.rstrip() + file.newline for line in own]
        at = source.last_line(file.member(self.after))
        return file.splice(at, at, lines)

    def is_in(self, file: source.Source) -> bool:
        ours = self._ours()
        return all(
            fingerprints.of(file.member(name)) in
            (fingerprints.of(ours.member(name)), *self.released)
            for name in self.dotted_names())


@dataclasses.dataclass(frozen=True)
class Import(Edit):
    """Add an import that a hook needs, unless the file has it."""

    code: str

    def apply(self, file: source.Source) -> bytes:
        return imports.add(file, self.code)

    def is_in(self, file: source.Source) -> bool:
        return imports.is_in(file, self.code)


@dataclasses.dataclass(frozen=True)
class Expect(Edit):
    """Change nothing, but refuse a Nova that lacks what our code relies on."""

    where: str
    anchor: anchors.Anchor
    #: If there are any, the statement must have one of these fingerprints.
    known: ty.Tuple[str, ...] = ()

    def apply(self, file: source.Source) -> bytes:
        if self.known:
            _find_known(file, self.where, self.anchor, self.known)
        else:
            self.anchor.find(file, self.where)
        return file.content

    def is_in(self, file: source.Source) -> bool:
        return bool(self.anchor.find_all(file, self.where))


@dataclasses.dataclass(frozen=True)
class Forbid(Edit):
    """Change nothing, but refuse a Nova with which our code would clash."""

    where: str
    anchor: anchors.Anchor
    reason: str

    def apply(self, file: source.Source) -> bytes:
        if not self.is_in(file):
            raise source.Mismatch(
                f'{self.path}: {self.where} has a {self.anchor}, and '
                f'{self.reason}')
        return file.content

    def is_in(self, file: source.Source) -> bool:
        return not self.anchor.find_all(file, self.where)


def _find_known(
    file: source.Source, where: str, anchor: anchors.Anchor,
    known: ty.Collection[str],
) -> ast.stmt:
    node = anchor.find(file, where)
    form = fingerprints.of(node)
    if form not in known:
        raise source.Mismatch(
            f'{file.path}: the {anchor} in {where} differs from every form '
            f'that vifguard knows (its fingerprint is {form}), and our code '
            f'would take its place')
    return node


@dataclasses.dataclass(frozen=True)
class Hook(Edit):
    """An edit that writes one statement, or a part of one."""

    where: str
    code: str

    def parsed(self) -> ast.AST:
        """Return the code, as the node that it becomes in Nova's file."""
        return ast.parse(textwrap.dedent(self.code)).body[0]

    def _require_names(
        self, file: source.Source, line: int, given: ty.Collection[str] = (),
    ) -> None:
        names.require(
            file, self.where, line, names.read_by(self.parsed()), given)

    def _among(self, nodes: ty.Iterable[ast.AST]) -> bool:
        ours = self.parsed()
        return fingerprints.of(ours) in (
            fingerprints.of(node) for node in nodes
            if isinstance(node, type(ours)))

    def is_in(self, file: source.Source) -> bool:
        return self._among(ast.walk(file.scope(self.where)))


@dataclasses.dataclass(frozen=True)
class Insert(Hook):
    """Add a statement. Nova's statement keeps the comments right above it."""

    before: ty.Union[anchors.Anchor, anchors.Edge, None] = None
    after: ty.Union[anchors.Anchor, anchors.Edge, None] = None

    def __post_init__(self) -> None:
        if (self.before is None) == (self.after is None):
            raise TypeError('Insert takes either before or after')
        if self.before is END:
            raise TypeError('Insert can only go after END')

    def apply(self, file: source.Source) -> bytes:
        anchor = self.before or self.after
        scope = file.scope(self.where)
        if isinstance(anchor, anchors.Anchor):
            node, after = anchor.find(file, self.where), bool(self.after)
        elif anchor is START:
            node, after = scope.body[0], source.has_docstring(scope)
        else:
            node, after = scope.body[-1], True
            if isinstance(node, (ast.Raise, ast.Return)):
                raise source.Mismatch(
                    f'{self.path}: {self.where} never gets to its end, where '
                    f'our code would go')
        at = source.last_line(node) if after else file.first_line(node)
        self._require_names(file, at)
        names.require_own_attributes(file, self.where, self.parsed())
        return file.splice(at, at, file.format(self.code, file.indent(node)))


def _shifted(lines: ty.List[bytes], by: int) -> ty.List[bytes]:
    """Indent lines, or with a negative number, dedent them."""
    return [
        b' ' * (len(line) - len(line.lstrip()) + by) + line.lstrip()
        if line.strip() else line for line in lines]


def _require_same(
    file: source.Source, node: ast.stmt, shifted: ty.List[bytes],
) -> None:
    """Refuse to shift a statement that has a string of several lines."""
    block = ast.parse(b'if True:\n' + b''.join(shifted)).body[0]
    if ast.dump(ty.cast(ast.If, block).body[0]) != ast.dump(node):
        raise source.Mismatch(
            f'{file.path}: indenting line {node.lineno} would change a string')


@dataclasses.dataclass(frozen=True)
class Wrap(Hook):
    """Indent a statement under a header such as 'with lock:'."""

    around: anchors.Anchor

    def parsed(self) -> ast.AST:
        header = ast.parse(textwrap.dedent(self.code).rstrip() + ' pass')
        [item] = ty.cast(ast.With, header.body[0]).items
        return item

    def apply(self, file: source.Source) -> bytes:
        node = self.around.find(file, self.where)
        start, end = node.lineno - 1, source.last_line(node)
        self._require_names(file, start)
        header = file.format(self.code, file.indent(node))
        body = _shifted(file.lines[start:end], 4)
        _require_same(file, node, body)
        return file.splice(start, end, header + body)


@dataclasses.dataclass(frozen=True)
class BeforeReturn(Hook):
    """Turn 'return X' into 'NAME = X', the code, and 'return NAME'."""

    of: anchors.Call
    name: str

    def apply(self, file: source.Source) -> bytes:
        node = self.of.find(file, self.where)
        start, end = node.lineno - 1, source.last_line(node)
        indent = file.indent(node)
        if source.name_of(node) == self.name:  # A vendor has done the rest.
            self._require_names(file, end)
            return file.splice(end, end, file.format(self.code, indent))
        if not isinstance(node, ast.Return):
            raise source.Mismatch(
                f'{self.path}: expected {self.where} to return its {self.of}')
        _require_unused(file, self.where, self.name)
        self._require_names(file, start, given=[self.name])
        assignment = f'{self.name} ='.encode()
        first, *rest = file.lines[start:end]
        rest = _shifted(rest, len(assignment) - len('return'))
        _require_same(file, node, [b' ' + first, *rest])
        return file.splice(start, end, [
            first.replace(b'return', assignment, 1), *rest,
            *file.format(self.code, indent),
            *file.format(f'return {self.name}', indent)])


def _require_unused(file: source.Source, where: str, name: str) -> None:
    scope = file.scope(where)
    if name in names.bound_in(scope) or name in names.read_by(scope):
        raise source.Mismatch(
            f'{file.path}: our code in {where} needs the name {name}, which '
            f'is taken there')


@dataclasses.dataclass(frozen=True)
class Replace(Hook):
    """Replace a statement, or with no code drop it. Only a known one goes."""

    old: anchors.Anchor
    #: The fingerprint of each form that Nova's releases have there.
    known: ty.Tuple[str, ...]

    def parsed(self) -> ast.AST:
        return super().parsed() if self.code else ast.Pass()

    def apply(self, file: source.Source) -> bytes:
        node = _find_known(file, self.where, self.old, self.known)
        if not self.code and any(
            value == [node] for parent in ast.walk(file.scope(self.where))
            for _, value in ast.iter_fields(parent)
        ):
            raise source.Mismatch(
                f'{self.path}: the {self.old} in {self.where} has a block to '
                f'itself, and our code would take its place')
        start = node.lineno - 1
        self._require_names(file, start)
        return file.splice(start, source.last_line(node),
                           file.format(self.code, file.indent(node)))

    def is_in(self, file: source.Source) -> bool:
        if self.code:
            return super().is_in(file)
        return not self.old.find_all(file, self.where)


@dataclasses.dataclass(frozen=True)
class _Expression(Hook):

    def parsed(self) -> ast.AST:
        return ast.parse(self.code, mode='eval').body


@dataclasses.dataclass(frozen=True)
class Decorate(_Expression):
    """Give a function a new outermost decorator."""

    #: Those that the decorator passes on. The function may have no others.
    parameters: ty.Tuple[str, ...]

    def apply(self, file: source.Source) -> bytes:
        node = ty.cast(ast.FunctionDef, file.definition(self.where))
        found = tuple(each.arg for each in ast.walk(node.args)
                      if isinstance(each, ast.arg))
        if found != self.parameters:
            raise source.Mismatch(
                f'{self.path}: {self.where} takes ({", ".join(found)}), and '
                f'our decorator passes ({", ".join(self.parameters)})')
        lines = [node.lineno, *(each.lineno for each in node.decorator_list)]
        at = min(lines) - 1
        self._require_names(file, 0)
        return file.splice(
            at, at, file.format(f'@{self.code}', file.indent(node)))


def _replace_expression(
    file: source.Source, node: ast.expr, text: bytes,
) -> bytes:
    start, end = node.lineno - 1, ty.cast(int, node.end_lineno)
    return file.splice(start, end, [
        file.lines[start][:node.col_offset], text,
        file.lines[end - 1][node.end_col_offset:]])


def _named(file: source.Source, where: str, name: str) -> ast.expr:
    return file.only(
        [node for node in ast.walk(file.scope(where))
         if isinstance(node, (ast.Name, ast.Attribute)) and
         source.dotted(node) == name],
        f'{name} in {where or "the module"}')


@dataclasses.dataclass(frozen=True)
class Rename(_Expression):
    """Replace one dotted name. It is for our own files only."""

    old: str

    def apply(self, file: source.Source) -> bytes:
        return _replace_expression(
            file, _named(file, self.where, self.old), self.code.encode())


def _add_item(
    file: source.Source, after: ast.expr, column: int, code: str,
) -> bytes:
    """Add to a bracketed list, on a new line that starts at this column."""
    row = ty.cast(int, after.end_lineno) - 1
    line = file.lines[row]
    return file.splice(row, row + 1, [
        line[:after.end_col_offset], b',', file.newline, b' ' * column,
        code.encode(), line[after.end_col_offset:]])


@dataclasses.dataclass(frozen=True)
class AddException(_Expression):
    """List one more exception, in an 'except' clause or a decorator."""

    beside: str

    def _place(self, file: source.Source) -> ty.Tuple[ast.expr, ast.AST]:
        """Return the exception that Nova lists, and the node around it."""
        places = [
            (child, parent) for parent in ast.walk(file.scope(self.where))
            for child in _exceptions_listed_by(parent)
            if source.dotted(child) == self.beside]
        return file.only(places, f'list with {self.beside} in {self.where}')

    def apply(self, file: source.Source) -> bytes:
        listed, parent = self._place(file)
        self._require_names(file, listed.lineno - 1)
        if self.is_in(file):
            return file.content
        if any(
            listed in ast.walk(handler)
            for node in ast.walk(file.scope(self.where))
            if isinstance(node, ast.Try) for handler in node.handlers[:-1]
        ):
            raise source.Mismatch(
                f'{self.path}: catching {self.code} in {self.where} could '
                f'hide it from a later "except"')
        if isinstance(parent, ast.ExceptHandler):
            both = f'({self.beside}, {self.code})'
            return _replace_expression(file, listed, both.encode())
        return _add_item(file, listed, listed.col_offset, self.code)

    def is_in(self, file: source.Source) -> bool:
        _, parent = self._place(file)
        return self._among(_exceptions_listed_by(parent))


def _exceptions_listed_by(node: ast.AST) -> ty.List[ast.expr]:
    if isinstance(node, ast.ExceptHandler) and node.type:
        return [node.type]
    if isinstance(node, ast.Tuple):
        return node.elts
    if Call('messaging.expected_exceptions').matches(node):
        return ty.cast(ast.Call, node).args
    return []


@dataclasses.dataclass(frozen=True)
class AddParameter(Hook):
    """Give a function a last parameter, such as 'client=None'."""

    def parsed(self) -> ast.AST:
        function = ast.parse(f'def f({self.code}): pass').body[0]
        return ty.cast(ast.FunctionDef, function).args.args[0]

    def apply(self, file: source.Source) -> bytes:
        parameters = ty.cast(ast.FunctionDef, file.definition(self.where)).args
        _require_unused(file, self.where, ty.cast(ast.arg, self.parsed()).arg)
        if parameters.vararg:
            raise source.Mismatch(
                f'{self.path}: a new parameter of {self.where} would take the '
                f'place of its *{parameters.vararg.arg}')
        last = ty.cast(ast.expr, [*parameters.args, *parameters.defaults][-1])
        return _add_item(file, last, parameters.args[0].col_offset, self.code)


@dataclasses.dataclass(frozen=True)
class AddArgument(Hook):
    """Give a call a last argument, such as 'client=client'."""

    to: anchors.Call

    def parsed(self) -> ast.AST:
        call = ast.parse(f'f({self.code})', mode='eval').body
        return ty.cast(ast.Call, call).keywords[0]

    def apply(self, file: source.Source) -> bytes:
        call = ty.cast(ast.Call, file.only(
            list(filter(self.to.matches, ast.walk(file.scope(self.where)))),
            f'{self.to} in {self.where}'))
        self._require_names(file, call.lineno - 1)
        last = [*call.args, *(keyword.value for keyword in call.keywords)][-1]
        column = min(
            (each.col_offset for each in call.args
             if each.lineno == last.lineno), default=last.col_offset)
        return _add_item(file, last, column, self.code)
