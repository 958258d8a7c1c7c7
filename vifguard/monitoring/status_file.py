# SPDX-License-Identifier: Apache-2.0

"""Read status.json, in which the collector describes itself.

Its format is declared once, in the module that writes it inside Nova. That
module is loaded here from vifguard's own copy, so Nova is never imported.
"""

import json
import pathlib
import sys
import types
import typing as ty

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import decoding
from vifguard.monitoring import folder as state_folder
from vifguard import payload

#: A pending port takes about 600 bytes.
MAX_SIZE = 16 * 1024 * 1024


def _load_declaration() -> types.ModuleType:
    file = payload.path('nova/compute/interfaces/status.py')
    module = types.ModuleType(f'{__name__}.declaration')
    # dataclasses looks a class's module up there.
    sys.modules[module.__name__] = module
    # An import would leave bytecode among the files that go into Nova.
    exec(compile(file.read_bytes(), file, 'exec'), vars(module))
    return module


if ty.TYPE_CHECKING:
    from nova.compute.interfaces import status as declaration
else:
    declaration = _load_declaration()

Cause = declaration.Cause
Leftover = declaration.Leftover
Pending = declaration.Pending
Status = declaration.Status
Wiring = declaration.Wiring
#: The whole file, with any keys that this version does not know.
Document = ty.Dict[str, object]


def path(folder: pathlib.Path) -> pathlib.Path:
    return folder / declaration.FILE_NAME


def load(folder: pathlib.Path) -> ty.Optional[ty.Tuple[Status, Document]]:
    """Return the status in a folder, or None if there is none."""
    file = path(folder)
    content = state_folder.read(file, MAX_SIZE)
    if content is None:
        return None
    try:
        document = json.loads(content)
        version = decoding.decode(state_folder.Versioned, document).version
        if version != declaration.VERSION:
            raise errors.Error(
                f'{file} has version {version}, and this vifguard reads '
                f'version {declaration.VERSION}. Upgrade vifguard.')
        return decoding.decode(Status, document), document
    except decoding.DAMAGE as error:
        raise errors.Error(
            f'{file} is damaged ({text.cause(error)}). A running '
            f'nova-compute replaces it within a minute.')
