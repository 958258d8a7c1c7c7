# SPDX-License-Identifier: Apache-2.0

"""Recognize the methods that the fix wraps, replaces or relies on.

Replacing a method would silently drop a vendor's change to it, and wrapping
one relies on what it does. So each must have a form that upstream released
or, in a Nova that has the stable part, what that part makes of such a form.
"""

import ast
import hashlib
import json
import pathlib
import typing as ty

from vifguard.patching import source

DATA = pathlib.Path(__file__).with_name('fingerprints.json')
FORMAT = 1

_MANAGER = 'nova/compute/manager.py'
_VIF_DRIVER = 'nova/virt/libvirt/vif.py'

#: The methods that the stable part depends on, by file and dotted name.
STABLE = (
    (_MANAGER, 'ComputeManager.attach_interface'),
    (_MANAGER, 'ComputeManager._attach_interface'),
    (_MANAGER, 'ComputeManager.detach_interface'),
    (_MANAGER, 'ComputeManager._detach_interface'),
    (_MANAGER, 'ComputeManager._process_instance_vif_deleted_event'),
    ('nova/network/neutron.py', 'get_client'),
)
#: The methods that the whole fix depends on.
FULL = (
    *STABLE,
    (_VIF_DRIVER, 'LibvirtGenericVIFDriver.plug'),
    (_VIF_DRIVER, 'LibvirtGenericVIFDriver.unplug'),
)

#: The accepted fingerprints of each method, by its file and dotted name.
Accepted = ty.Mapping[ty.Tuple[str, str], ty.Collection[str]]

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


def of(file: source.Source, where: str) -> str:
    """Hash a definition, less its layout, comments, docstrings and types."""
    plain = json.dumps(_plain(file.definition(where)), sort_keys=True)
    return hashlib.sha256(plain.encode()).hexdigest()


def load(methods: ty.Iterable[ty.Tuple[str, str]]) -> Accepted:
    known = json.loads(DATA.read_bytes())['methods']
    return {
        (path, where): known.get(f'{path}:{where}', ())
        for path, where in methods}


def load_with_stable_part(
    methods: ty.Collection[ty.Tuple[str, str]],
) -> Accepted:
    """Like load(), and with the methods that the stable part adds."""
    known = json.loads(DATA.read_bytes())['with_stable_part']
    forms = {tuple(name.split(':')): each for name, each in known.items()}
    return {
        (path, where): each for (path, where), each in forms.items()
        if (path, where) in methods or (path, where) not in FULL}
