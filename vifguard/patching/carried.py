# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""Recognize the fix in a Nova that has no manifest.

Such a Nova was built with the exported series, or was patched by apply and
has lost its manifest. The two look alike, and neither has the originals.
"""

import typing as ty

from vifguard import errors
from vifguard.patching import manifest
from vifguard.patching import plan
from vifguard.patching import render
from vifguard.patching import source
from vifguard.patching import tree

_MANAGER = 'nova/compute/manager.py'
#: The modules that the manager's hooks import, and the part that each shows.
MODULES = {
    'nova.compute.interfaces.manager': manifest.FULL,
    'nova.compute.interface_reconciler': manifest.FULL,  # From vifguard 1.
    'nova.compute.deleted_ports': manifest.STABLE,
}


def _path(module: str) -> str:
    return module.replace('.', '/') + '.py'


def _present(nova: tree.Tree) -> ty.List[str]:
    return [name for name in MODULES if (nova.root / _path(name)).exists()]


def part(nova: tree.Tree) -> ty.Optional[str]:
    """Tell which part of the fix a Nova's compute manager uses, if any."""
    present = _present(nova)
    if not present:
        return None
    imports = source.Source(_MANAGER, nova.read(_MANAGER) or b'').imports()
    return next((MODULES[name] for name in present if name in imports), None)


def is_current(fix: plan.Plan) -> bool:
    """Tell whether a Nova uses this part, with this version's modules.

    Without the originals, the hooks cannot be compared.
    """
    return part(fix.nova) == fix.part and all(
        fix.nova.read(path) ==
        render.render_file(path, fix.steps, lambda path: None)
        for step in fix.steps for path in step.files
        if plan.is_run_by_services(path))


def check_absent(nova: tree.Tree) -> None:
    """Refuse a Nova that has files of the fix. It must have no manifest."""
    present = _present(nova)
    if not present:
        return
    reinstall = (
        f'uninstall Nova, delete what remains of {nova.root / "nova"}, and '
        f'install Nova again')
    found = part(nova)
    if found:
        raise errors.Error(
            f'{nova} carries the {found} fix with no manifest, so vifguard '
            f'does not have the original files. If it was built with the '
            f'exported series, change that build. If {manifest.PATH} was '
            f'lost, restore it, or {reinstall}.')
    raise errors.Error(
        f'{nova} runs as stock, but {_path(present[0])} is left from an '
        f'earlier patch whose manifest is lost. To clear it, {reinstall}.')
