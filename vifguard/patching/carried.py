# SPDX-License-Identifier: Apache-2.0

"""Recognize a fix that is in a Nova without a manifest to account for it.

Such a Nova was built with the exported series, or was patched by apply and
has lost its manifest. The two look alike, and neither has the originals. One
with the stable part alone needs none: it is a base for the later steps.
"""

import typing as ty

from vifguard import errors
from vifguard.patching import manifest
from vifguard.patching import plan
from vifguard.patching import render
from vifguard.patching import source
from vifguard.patching import tree

MANAGER = 'nova/compute/manager.py'
#: The manager's stable part calls methods that it adds to this file.
NETWORK_API = 'nova/network/neutron.py'
#: What the stable part, which has no module, adds to the manager.
STABLE_MARK = b'def _interface_lock('
#: The modules that the manager's hooks import, and the part that each shows.
MODULES = {
    'nova.compute.interfaces.hooks': manifest.FULL,
    'nova.compute.interface_reconciler': manifest.FULL,  # vifguard 1
    'nova.compute.interfaces.manager': manifest.FULL,  # vifguard 2.0
    'nova.compute.deleted_ports': manifest.STABLE,  # vifguard 2.0
}


def _path(module: str) -> str:
    return module.replace('.', '/') + '.py'


def _present(nova: tree.Tree) -> ty.List[str]:
    return [name for name in MODULES if (nova.root / _path(name)).exists()]


def has_stable_part(read: render.Reader) -> bool:
    return STABLE_MARK in (read(MANAGER) or b'')


def _imported_part(nova: tree.Tree) -> ty.Optional[str]:
    present = _present(nova)
    if not present:
        return None
    imports = source.Source(MANAGER, nova.read(MANAGER) or b'').imports()
    return next((MODULES[name] for name in present if name in imports), None)


def part(nova: tree.Tree) -> ty.Optional[str]:
    """Tell which part of the fix a Nova's compute manager uses, if any."""
    return _imported_part(nova) or (
        manifest.STABLE if has_stable_part(nova.read) else None)


def is_current(fix: plan.Plan) -> bool:
    """Tell whether a Nova uses this part, as this version has it.

    Of the full fix only the modules can be compared, and not the hooks.
    """
    if fix.part == manifest.STABLE:
        return (
            not _present(fix.nova) and has_stable_part(fix.nova.read) and
            not fix.after_stable_part().changed_method(fix.nova.read))
    return part(fix.nova) == fix.part and all(
        fix.nova.read(path) ==
        render.render_file(path, fix.steps, lambda path: None)
        for step in fix.steps for path in step.files
        if plan.is_run_by_services(path))


def check_absent(nova: tree.Tree) -> None:
    """Refuse a Nova that has modules of the fix. It must have no manifest."""
    present = _present(nova)
    if not present:
        return
    reinstall = (
        f'uninstall Nova, delete what remains of {nova.root / "nova"}, and '
        f'install Nova again')
    found = _imported_part(nova)
    if found:
        raise errors.Error(
            f'{nova} carries the {found} fix with no manifest, so vifguard '
            f'does not have the original files. If it was built with the '
            f'exported series, change that build. If {manifest.PATH} was '
            f'lost, restore it, or {reinstall}.')
    raise errors.Error(
        f'{nova} does not use {_path(present[0])}, which is left from an '
        f'earlier patch whose manifest is lost. To clear it, {reinstall}.')
