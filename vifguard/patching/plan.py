# SPDX-License-Identifier: Apache-2.0

"""Decide what the fix does to one particular Nova."""

import dataclasses
import hashlib
import logging
import typing as ty

from vifguard import errors
from vifguard.patching import edits
from vifguard.patching import manifest
from vifguard.patching import render
from vifguard.patching import series
from vifguard.patching import source
from vifguard.patching import tree
from vifguard import payload

LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    nova: tree.Tree
    steps: ty.Sequence[series.Step]
    part: str = manifest.FULL

    def for_services(self) -> 'Plan':
        """Leave out tests, docs and all else that no service runs."""
        return dataclasses.replace(self, steps=[
            dataclasses.replace(
                step,
                files=tuple(filter(series.is_run_by_services, step.files)),
                edits=tuple(
                    edit for edit in step.edits
                    if series.is_run_by_services(edit.path)))
            for step in self.steps])

    def recipe(self) -> str:
        """Hash all that decides the patched files, besides the originals."""
        paths = list(filter(self.nova.carries, render.paths(self.steps)))
        ours = [path for step in self.steps for path in step.files]
        ours += [
            edit.path for step in self.steps for edit in step.edits
            if isinstance(edit, edits.Members)]
        contents = [payload.path(path).read_bytes() for path in ours]
        return hashlib.sha256(
            ascii((list(self.steps), paths, contents)).encode()).hexdigest()

    def changed_at(self, copied: bool = False) -> ty.Optional[float]:
        """Return when a file of the fix that services run was last written.

        :param copied: the files may have come from a package, which keeps
            the modification times of its build.
        """
        files = [
            self.nova.root / path for path in render.paths(self.steps)
            if series.is_run_by_services(path)]
        return max(
            (file.stat().st_ctime if copied else file.stat().st_mtime
             for file in files if file.exists()), default=None)

    def files(self, stock: render.Reader) -> render.Files:
        """Return the files of the fix that belong in this Nova.

        :param stock: reads the tree as it is without the fix.
        """
        files = {}
        for path in filter(self.nova.carries, render.paths(self.steps)):
            try:
                files[path] = render.render_file(path, self.steps, stock)
            except source.Mismatch as mismatch:
                if series.is_run_by_services(path):
                    raise errors.Error(
                        f'The fix does not fit {self.nova}: {mismatch}. '
                        f'Nothing was changed. Undo the local or vendor '
                        f'change there, or use a vifguard that knows this '
                        f'Nova.')
                LOG.warning(
                    'Leaving out a file that no service runs: %s.', mismatch)
        return files


def make(nova: tree.Tree, part: str) -> Plan:
    """Plan one part of the change, with its tests and docs."""
    steps = series.steps(nova.supported_release())
    nova.check_python()
    if part == manifest.STABLE:
        steps = [step for step in steps if step.stable]
    return Plan(nova, steps, part)
