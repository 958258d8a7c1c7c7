# SPDX-License-Identifier: Apache-2.0

"""Find the files that vifguard adds to Nova."""

import pathlib

_PACKAGE = pathlib.Path(__file__).resolve().parent


def path(name: str) -> pathlib.Path:
    """Return our copy of the file that has this path in Nova's tree.

    The wheel carries nova/, releasenotes/ and series/ as data inside this
    package, where they cannot shadow Nova. A checkout has them at its root.
    Pages for Nova's doc/ are kept in series/.
    """
    if name.startswith('doc/'):
        name = f'series/{pathlib.PurePosixPath(name).name}'
    bundled = _PACKAGE / '_payload'
    return (bundled if bundled.is_dir() else _PACKAGE.parent) / name
