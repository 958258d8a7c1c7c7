# SPDX-License-Identifier: Apache-2.0

"""Work out, in memory, what the steps make of a Nova tree.

apply and export both come here, so operators run what reviewers read.
"""

import typing as ty
import warnings

from vifguard.patching import mypy_list
from vifguard.patching import series
from vifguard.patching import source
from vifguard import payload

#: Gives a file's content by its path in Nova's tree, or None if absent.
Reader = ty.Callable[[str], ty.Optional[bytes]]
Files = ty.Dict[str, bytes]


def paths(steps: ty.Sequence[series.Step]) -> ty.List[str]:
    """List the files that the steps add or edit."""
    found = {path for step in steps for path in step.files}
    found.update(edit.path for step in steps for edit in step.edits)
    return sorted(found)


def render_file(
    path: str, steps: ty.Sequence[series.Step], read: Reader,
) -> bytes:
    """Return a file, which the steps add or edit, as it is after them.

    :raises source.Mismatch: if the tree does not fit the steps.
    """
    content = read(path)
    if content is not None and any(path in step.files for step in steps):
        raise source.Mismatch(f'{path} already exists')
    for step in steps:
        content = after_step(path, content, step)
    if content is None:
        raise source.Mismatch(f'{path} is missing')
    if path.endswith('.py'):
        _check_syntax(path, content)
    return content


def after_step(
    path: str, content: ty.Optional[bytes], step: series.Step,
) -> ty.Optional[bytes]:
    if path in step.files:
        content = payload.path(path).read_bytes()
    if content is None:
        return None
    for edit in step.edits:
        if edit.path != path:
            continue
        if isinstance(edit, mypy_list.AddModule):
            content = edit.apply(content)
        else:
            content = edit.apply(source.parse(path, content))
    return content


def _check_syntax(path: str, content: bytes) -> None:
    """Compile the file, since a parse lets a repeated argument through."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')  # Old escapes in old Novas.
            compile(content, path, 'exec', dont_inherit=True)
    except SyntaxError as error:
        raise source.Mismatch(f'{path} would not be valid Python: {error}')
