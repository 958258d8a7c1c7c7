# SPDX-License-Identifier: Apache-2.0

"""Recognize a fix that is in a Nova without a manifest to account for it.

Such a Nova was built with the exported series, or was patched by apply and
has lost its manifest. The two look alike, and neither has the originals. One
with the stable part alone needs none: it is a base for the later steps.
"""

import dataclasses
import typing as ty

from vifguard import errors
from vifguard.patching import edits
from vifguard.patching import manifest
from vifguard.patching import plan
from vifguard.patching import render
from vifguard.patching import series
from vifguard.patching import source
from vifguard.patching import tree

MANAGER = 'nova/compute/manager.py'
#: What the stable part, which has no module, adds to the manager.
STABLE_MARK = b'def _remove_deleted_vif('
#: What the stable part of vifguard 3.0 added besides. No later one does.
OLD_STABLE_MARK = b'def _interface_lock('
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
    imports = source.parse(MANAGER, nova.read(MANAGER) or b'').imports()
    return next((MODULES[name] for name in present if name in imports), None)


def part(nova: tree.Tree) -> ty.Optional[str]:
    """Tell which part of the fix a Nova's compute manager uses, if any."""
    return _imported_part(nova) or (
        manifest.STABLE if has_stable_part(nova.read) else None)


def _has_edit(read: render.Reader, edit: edits.Edit) -> bool:
    try:
        return edit.is_in(source.parse(edit.path, read(edit.path) or b''))
    except source.Mismatch:
        return False


def _has_step(read: render.Reader, step: series.Step) -> bool:
    """Tell whether Nova has all of a step that its services run."""
    return all(
        read(path) == render.after_step(path, None, step)
        for path in step.files
    ) and all(
        _has_edit(read, edit) for edit in step.edits
        if isinstance(edit, edits.Edit) and edit.path not in step.files)


def remainder(fix: plan.Plan, read: render.Reader) -> plan.Plan:
    """Leave out the commits that this Nova has merged, or was built with."""
    if OLD_STABLE_MARK in (read(MANAGER) or b''):
        raise errors.Error(
            f'{fix.nova} carries the stable part that vifguard 3.0 exported, '
            f'and vifguard does not have the original files. Build Nova '
            f'without those patches, and then run "vifguard apply" or add '
            f'the ones that "vifguard export" now writes. If {manifest.PATH} '
            f'was lost, restore it, or install Nova again.')
    lacking: ty.List[series.Step] = []
    # A commit that has only tests goes with the one after it.
    group: ty.List[series.Step] = []
    for step, run_by_services in zip(fix.steps, fix.for_services().steps):
        group.append(step)
        if run_by_services.files or run_by_services.edits:
            if not _has_step(read, run_by_services):
                lacking += group
            group = []
    return dataclasses.replace(fix, steps=lacking + group)


def has_our_code(path: str, read: render.Reader, stock: render.Reader) -> bool:
    """Tell whether a file has code of ours that it lacked before apply."""
    if path == MANAGER and has_stable_part(read):
        return not has_stable_part(stock)  # Of whatever version.
    return any(
        _has_edit(read, edit) and not _has_edit(stock, edit)
        for step in series.steps(tree.NEWEST) for edit in step.edits
        if isinstance(edit, (edits.Hook, edits.Members)) and edit.path == path)


def is_current(fix: plan.Plan) -> bool:
    """Tell whether a Nova uses this part, as this version has it."""
    return (
        part(fix.nova) == fix.part and
        OLD_STABLE_MARK not in (fix.nova.read(MANAGER) or b'') and
        not remainder(fix, fix.nova.read).steps)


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
