# SPDX-License-Identifier: Apache-2.0

"""Work out, in memory, what the steps make of a Nova tree.

apply and export both come here, so operators run what reviewers read.
"""

import contextlib
import functools
import gc
import typing as ty

from vifguard.patching import edits
from vifguard.patching import source
from vifguard import payload

#: Gives a file's content by its path in Nova's tree, or None if absent.
Reader = ty.Callable[[str], ty.Optional[bytes]]
Files = ty.Dict[str, bytes]


def paths(steps: ty.Sequence[edits.Step]) -> ty.List[str]:
    """List the files that the steps add or edit."""
    found = {path for step in steps for path in step.files}
    found.update(edit.path for step in steps for edit in step.edits)
    return sorted(found)


def render_file(
    path: str, steps: ty.Sequence[edits.Step], read: Reader,
) -> bytes:
    """Return a file, which the steps add or edit, as it is after them.

    :raises source.Mismatch: if the tree does not fit the steps.
    """
    content = read(path)
    changes = [
        edit for step in steps for edit in step.edits if edit.path == path]
    if any(path in step.files for step in steps):
        if content is not None:
            raise source.Mismatch(f'{path} already exists')
        content = payload.path(path).read_bytes()
    elif content is None:
        raise source.Mismatch(f'{path} is missing')
    for edit in changes:
        content = _edited(path, content, edit)
    if changes and path.endswith('.py'):
        _check_syntax(path, content)
    return content


# Parsing Nova's large files is most of the work, and export asks for the
# same edits again at every step.
@functools.lru_cache(maxsize=512)
def _edited(
    path: str, content: bytes, edit: ty.Union[edits.Edit, edits.AddLine],
) -> bytes:
    if isinstance(edit, edits.AddLine):
        return edit.apply(content)
    with _no_garbage_collection():
        return edit.apply(source.Source(path, content))


@functools.lru_cache(maxsize=512)
def _check_syntax(path: str, content: bytes) -> None:
    with _no_garbage_collection():
        source.Source(path, content)


@contextlib.contextmanager
def _no_garbage_collection() -> ty.Iterator[None]:
    """A syntax tree has no cycles, and looking for them doubles the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
