# SPDX-License-Identifier: Apache-2.0

"""Recognize a piece of code without quoting it."""

import ast
import hashlib
import json

_NOT_BEHAVIOUR = ('annotation', 'ctx', 'kind', 'returns', 'type_comment')


def _is_filler(node: object) -> bool:
    """Spot docstrings, and the empty text that some Pythons add to f''."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    return isinstance(node, ast.Constant) and node.value == ''


def _plain(node: object) -> object:
    """Like ast.dump, whose output changes from one Python to the next."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if type(node).__name__ == 'Index':  # Python 3.8 wraps x in a[x].
        return _plain(getattr(node, 'value'))
    fields = {}
    for name, value in ast.iter_fields(node):
        if isinstance(value, list) and (
            name == 'body' or isinstance(node, ast.JoinedStr)
        ):
            value = [item for item in value if not _is_filler(item)]
        if name not in _NOT_BEHAVIOUR and value is not None and value != []:
            fields[name] = _plain(value)
    return [type(node).__name__, fields]


def of(node: ast.AST) -> str:
    """Hash some code, less its layout, comments, docstrings and types."""
    plain = json.dumps(_plain(node), sort_keys=True)
    return hashlib.sha256(plain.encode()).hexdigest()[:16]
