# SPDX-License-Identifier: Apache-2.0

"""Decide what the fix does to one particular Nova."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
import typing as ty

from vifguard import errors
from vifguard.patching import edits
from vifguard.patching import fingerprints
from vifguard.patching import manifest
from vifguard.patching import render
from vifguard.patching import source
from vifguard.patching import tree
from vifguard import payload

LOG = logging.getLogger(__name__)


def is_run_by_services(path: str) -> bool:
    return path.startswith('nova/') and not path.startswith('nova/tests/')


@dataclasses.dataclass(frozen=True)
class Plan:
    nova: tree.Tree
    steps: ty.Sequence[edits.Step]
    accepted: fingerprints.Accepted
    part: str = manifest.FULL
    #: Takes the place of `accepted` in a Nova that has the stable part.
    accepted_with_stable_part: fingerprints.Accepted = dataclasses.field(
        default_factory=dict)

    def for_services(self) -> 'Plan':
        """Leave out tests, docs and all else that no service runs."""
        return dataclasses.replace(self, steps=[
            dataclasses.replace(
                step, files=tuple(filter(is_run_by_services, step.files)),
                edits=tuple(
                    edit for edit in step.edits
                    if is_run_by_services(edit.path)))
            for step in self.steps])

    def after_stable_part(self) -> 'Plan':
        """Return what is left to do to a Nova that has the stable part."""
        return dataclasses.replace(
            self, steps=[step for step in self.steps if not step.stable],
            accepted=self.accepted_with_stable_part)

    def recipe(self) -> str:
        """Hash all that decides the patched files, besides the originals."""
        paths = list(filter(self.nova.carries, render.paths(self.steps)))
        ours = [
            payload.path(path).read_bytes()
            for step in self.steps for path in step.files]
        return hashlib.sha256(
            ascii((list(self.steps), paths, ours)).encode()).hexdigest()

    def changed_at(self, copied: bool = False) -> ty.Optional[float]:
        """Return when a file of the fix that services run was last written.

        :param copied: the files may have come from a package, which keeps
            the modification times of its build.
        """
        files = [
            self.nova.root / path for path in render.paths(self.steps)
            if is_run_by_services(path)]
        return max(
            (file.stat().st_ctime if copied else file.stat().st_mtime
             for file in files if file.exists()), default=None)

    def files(self, stock: render.Reader) -> render.Files:
        """Return the files of the fix that belong in this Nova.

        :param stock: reads the tree as it is without the fix.
        """
        files = {}
        try:
            changed = self.changed_method(stock)
            if changed:
                raise source.Mismatch(
                    f'{changed} differs from every form that vifguard knows, '
                    f'and the fix depends on it')
            for path in filter(self.nova.carries, render.paths(self.steps)):
                try:
                    files[path] = render.render_file(path, self.steps, stock)
                except source.Mismatch as mismatch:
                    if is_run_by_services(path):
                        raise
                    LOG.warning(
                        'Leaving out a file that no service runs: %s.',
                        mismatch)
        except source.Mismatch as mismatch:
            raise errors.Error(
                f'The fix does not fit {self.nova}: {mismatch}. Nothing was '
                f'changed. Undo the local or vendor change there, or use a '
                f'vifguard that knows this Nova.')
        return files

    def changed_method(self, stock: render.Reader) -> ty.Optional[str]:
        """Name a method that the fix depends on and that is not as known."""
        @functools.lru_cache(maxsize=None)
        def parse(path: str) -> source.Source:
            return source.Source(path, stock(path) or b'')

        for (path, where), accepted in self.accepted.items():
            file = parse(path)
            with contextlib.suppress(source.Mismatch):  # It is missing.
                if fingerprints.of(file, where) in accepted:
                    continue
            return f'{where} in {path}'
        return None
