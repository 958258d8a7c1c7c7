# SPDX-License-Identifier: Apache-2.0

"""Read the change to Nova from series/, which has a folder for each commit.

series/NN-name/commit.py sets COMMIT, and message.txt is its message. Both
apply and export render these commits.
"""

from __future__ import annotations

import dataclasses
import runpy
import typing as ty

from vifguard.patching import edits
from vifguard.patching import mypy_list
from vifguard import payload

AnyEdit = ty.Union[edits.Edit, mypy_list.AddModule]


@dataclasses.dataclass(frozen=True)
class Only:
    """Edits for the releases from `first` to `last` alone."""

    edits: ty.Tuple[edits.Edit, ...]
    first: int = 0
    last: int = 999


@dataclasses.dataclass(frozen=True)
class Commit:
    """What a commit.py declares."""

    #: Whole files of ours, by their paths in Nova's tree. If an earlier commit
    #: has added one and edited it, this one takes those edits back.
    files: ty.Tuple[str, ...] = ()
    edits: ty.Tuple[ty.Union[edits.Edit, Only], ...] = ()
    #: Whether it is in the default install, and fit for stable branches.
    stable: bool = False
    #: The first release that needs it.
    first: int = 0


@dataclasses.dataclass(frozen=True)
class Step:
    """A commit, as it is for one release of Nova."""

    #: The name of its folder under series/.
    folder: str
    files: ty.Tuple[str, ...] = ()
    edits: ty.Tuple[AnyEdit, ...] = ()
    stable: bool = False

    @property
    def name(self) -> str:
        """Return the folder's name less its number, which may change."""
        return self.folder.partition('-')[2]


def is_run_by_services(path: str) -> bool:
    return path.startswith('nova/') and not path.startswith('nova/tests/')


def _edits(commit: Commit, release: int) -> ty.Iterator[AnyEdit]:
    for edit in commit.edits:
        if not isinstance(edit, Only):
            yield edit
        elif edit.first <= release <= edit.last:
            yield from edit.edits
    for path in commit.files:
        if is_run_by_services(path) and not path.endswith('__init__.py'):
            yield mypy_list.AddModule(mypy_list.path_in(release), path)


def steps(release: int) -> ty.List[Step]:
    """Return the commits for this major version of Nova, in order."""
    found = []
    for file in sorted(payload.path('series').glob('*/commit.py')):
        commit: Commit = runpy.run_path(str(file))['COMMIT']
        if release >= commit.first:
            found.append(Step(
                file.parent.name, commit.files,
                tuple(_edits(commit, release)), commit.stable))
    return found
