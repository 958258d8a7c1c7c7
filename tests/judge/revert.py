# SPDX-License-Identifier: Apache-2.0

"""Take the patch out of the Nova that is running, and put it back.

Each function of Nova's that differs in the stock tree, or whose decorator
does, is replaced by stock's. The services must then be restarted.
"""

import ast
import importlib
import pathlib

import nova


def _functions(path):
    """Return a file's functions by class and name."""
    module = ast.parse(path.read_text())
    scopes = {node.name: node for node in module.body
              if isinstance(node, ast.ClassDef)}
    return {(owner, node.name): node
            for owner, scope in {'': module, **scopes}.items()
            for node in scope.body if isinstance(node, ast.FunctionDef)}


def _compile(node, module, owner, helpers):
    # Inside a function that has stock's helpers, and __class__ for super().
    maker = ast.parse('def make(__class__, %s):\n return %s' % (
        ', '.join(helpers), node.name))
    maker.body[0].body.insert(0, node)
    names = {}
    exec(compile(maker, 'stock:' + module.__name__, 'exec'),
         vars(module), names)
    return names['make'](owner, **helpers)


def differences(stock):
    """Yield each patched function's owner, its name, and stock's version."""
    root = pathlib.Path(nova.__file__).parent.parent
    for theirs in sorted(pathlib.Path(stock).glob('nova/**/*.py')):
        path = theirs.relative_to(stock)
        if 'tests' in path.parts or (
                theirs.read_bytes() == (root / path).read_bytes()):
            continue
        module = importlib.import_module('.'.join(path.with_suffix('').parts))
        patched, helpers = _functions(root / path), {}
        for (scope, name), node in _functions(theirs).items():
            ours = patched.get((scope, name))
            if not ours or ast.dump(ours) != ast.dump(node) or any(
                    getattr(decorator, 'id', None) in helpers
                    for decorator in node.decorator_list):
                owner = getattr(module, scope) if scope else module
                function = _compile(node, module, owner, helpers)
                if not scope:
                    helpers[name] = function
                yield owner, name, function


def added_methods(stock, cls):
    """Return the class's attributes that are no method of it on stock."""
    path = pathlib.Path(stock, *cls.__module__.split('.')).with_suffix('.py')
    return set(vars(cls)) - {
        name for owner, name in _functions(path) if owner == cls.__name__}


def swap(functions):
    """Put these functions in place. Return those that they replace."""
    former = [(owner, name, vars(owner).get(name))
              for owner, name, _function in functions]
    for owner, name, function in functions:
        setattr(owner, name, function)
    return former
