# SPDX-License-Identifier: Apache-2.0

"""Add an import to one of Nova's files, in the order that hacking wants."""

import ast
import importlib.machinery
import itertools
import os
import sys
import sysconfig
import typing as ty

from vifguard.patching import names
from vifguard.patching import source

Import = ty.Union[ast.Import, ast.ImportFrom]


def _sort_key(node: Import) -> str:
    package = f'{node.module}.' if isinstance(node, ast.ImportFrom) else ''
    return (package + node.names[0].name).lower()


def _group(node: Import) -> int:
    """Return 0 for the standard library, 1 for others, 2 for Nova."""
    package = _sort_key(node).partition('.')[0]
    if package == 'nova':
        return 2
    stdlib = sysconfig.get_path('stdlib')
    standard = (
        package in sys.builtin_module_names or
        importlib.machinery.PathFinder.find_spec(
            package, [stdlib, os.path.join(stdlib, 'lib-dynload')]))
    return 0 if standard else 1


def of(module: ast.Module) -> ty.List[Import]:
    return [
        node for node in module.body
        if isinstance(node, (ast.Import, ast.ImportFrom))]


def targets(nodes: ty.Iterable[Import]) -> ty.Dict[str, str]:
    """Map the name by which code uses each import to what it imports."""
    found = {}
    for node in nodes:
        package = f'{node.module}.' if isinstance(node, ast.ImportFrom) else ''
        for alias in node.names:
            found[alias.asname or alias.name] = package + alias.name
    return found


def is_in(file: source.Source, code: str) -> bool:
    wanted = targets(of(ast.parse(code)))
    return wanted.items() <= targets(of(file.module)).items()


def add(file: source.Source, code: str) -> bytes:
    """Return the file with this import, which it may have already."""
    if is_in(file, code):
        return file.content
    [new] = of(ast.parse(code))
    [name] = targets([new])
    if name in names.bound_in(file.module):
        raise source.Mismatch(
            f'{file.path}: the name {name} means something else there than '
            f'"{code}"')
    present = of(file.module)
    if not present:
        raise source.Mismatch(f'{file.path}: expected some imports')

    lines = file.format(code, b'')
    group = _group(new)
    # Some files import a module early for its side effects, so the longest
    # run is the real group.
    runs = [
        list(run) for key, run in itertools.groupby(present, _group)
        if key == group]
    if runs:
        peers = max(runs, key=len)
        earlier = [node for node in peers if _sort_key(node) <= _sort_key(new)]
        gap = []
    else:
        peers = present
        earlier = [node for node in peers if _group(node) < group]
        gap = [file.newline]
    if earlier:
        at = source.last_line(earlier[-1])
        return file.splice(at, at, gap + lines)
    at = peers[0].lineno - 1
    return file.splice(at, at, lines + gap)
