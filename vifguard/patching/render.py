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

"""Work out, in memory, what the steps make of a Nova tree.

apply and export both come here, so operators run what reviewers read.
"""

import functools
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
    count: ty.Optional[int] = None,
) -> ty.Optional[bytes]:
    """Return a file as it is after the first `count` steps (default: all).

    Gives None if those steps do not touch it.

    :raises source.Mismatch: if the tree does not fit the steps.
    """
    done, later = steps[:count], steps[len(steps[:count]):]
    content = read(path)
    changes = [
        edit for step in done for edit in step.edits
        if edit.path == path and not isinstance(edit, edits.Withholding)]
    if any(path in step.files for step in done):
        if content is not None:
            raise source.Mismatch(f'{path} already exists')
        content = payload.path(path).read_bytes()
        changes[:0] = [
            edit for step in reversed(later) for edit in step.edits
            if edit.path == path and isinstance(edit, edits.Withholding)]
    elif not changes:
        return None
    elif content is None:
        raise source.Mismatch(f'{path} is missing')
    return _edited(path, content, tuple(changes)) if changes else content


# Parsing Nova's large files is most of the work, and export asks for the
# same file at every step.
@functools.lru_cache(maxsize=64)
def _edited(
    path: str, content: bytes, changes: ty.Tuple[edits.Edit, ...],
) -> bytes:
    file = source.Source(path, content)
    for edit in changes:
        content = edit.apply(file)
        # Parsed after the last edit too, so that no broken file gets out.
        file = source.Source(path, content)
    return content


def render(
    steps: ty.Sequence[edits.Step], read: Reader,
    count: ty.Optional[int] = None,
) -> Files:
    """Return every file that the first `count` steps add or edit."""
    rendered = {
        path: render_file(path, steps, read, count) for path in paths(steps)}
    return {
        path: content for path, content in rendered.items()
        if content is not None}
