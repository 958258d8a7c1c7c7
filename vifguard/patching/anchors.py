# SPDX-License-Identifier: Apache-2.0

"""Select a statement of Nova's by a name in it, without quoting its code."""

import abc
import ast
import dataclasses
import enum
import typing as ty

from vifguard.patching import source


class Anchor(abc.ABC):
    @abc.abstractmethod
    def matches(self, node: ast.AST) -> bool:
        """Tell whether this is the node that the anchor names."""

    def find_all(self, file: source.Source, where: str) -> ty.List[ast.stmt]:
        """Return the innermost statement around each matching node."""
        found = []
        scope = file.scope(where)
        pending: ty.List[ty.Tuple[ast.AST, ast.stmt]] = [
            (node, node) for node in scope.body]
        if not isinstance(scope, ast.Module):
            pending += [(node, scope) for node in scope.decorator_list]
        while pending:
            node, statement = pending.pop()
            if self.matches(node):
                found.append(statement)
            for child in ast.iter_child_nodes(node):
                around = child if isinstance(child, ast.stmt) else statement
                pending.append((child, around))
        return found

    def find(self, file: source.Source, where: str) -> ast.stmt:
        return file.only(
            self.find_all(file, where), f'{self} in {where or "the module"}')


@dataclasses.dataclass(frozen=True)
class Call(Anchor):
    """The statement that calls this dotted name."""

    name: str

    def __str__(self) -> str:
        return f'call of {self.name}()'

    def matches(self, node: ast.AST) -> bool:
        return (
            isinstance(node, ast.Call) and
            source.dotted(node.func) == self.name)


@dataclasses.dataclass(frozen=True)
class Assign(Anchor):
    """The statement that assigns to this dotted name."""

    name: str

    def __str__(self) -> str:
        return f'assignment to {self.name}'

    def matches(self, node: ast.AST) -> bool:
        return (
            isinstance(getattr(node, 'ctx', None), ast.Store) and
            source.dotted(node) == self.name)


@dataclasses.dataclass(frozen=True)
class Text(Anchor):
    """The statement that has a string, or an f-string, that begins so.

    In the value, %s stands for each field of an f-string.
    """

    value: str

    def __str__(self) -> str:
        return f'string {self.value!r}'

    def matches(self, node: ast.AST) -> bool:
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        text = ''.join(
            str(part.value) if isinstance(part, ast.Constant) else '%s'
            for part in parts)
        return text.startswith(self.value)


@dataclasses.dataclass(frozen=True)
class Try(Anchor):
    """The 'try' statement that guards this call."""

    call: Call

    def __str__(self) -> str:
        return f'try around a {self.call}'

    def matches(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Try) and any(
            self.call.matches(inner)
            for statement in node.body for inner in ast.walk(statement))


class Edge(enum.Enum):
    START = 'after the docstring'
    END = 'after the last statement'


START = Edge.START
END = Edge.END
