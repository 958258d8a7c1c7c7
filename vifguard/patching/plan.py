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

"""Decide what the fix does to one particular Nova."""

import dataclasses
import functools
import logging
import typing as ty

from vifguard import errors
from vifguard.patching import edits
from vifguard.patching import fingerprints
from vifguard.patching import render
from vifguard.patching import source
from vifguard.patching import tree

LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    nova: tree.Tree
    steps: ty.Sequence[edits.Step]
    accepted: fingerprints.Accepted

    def files(self, stock: render.Reader) -> render.Files:
        """Return the files of the whole fix that belong in this Nova.

        :param stock: reads the tree as it is without the fix.
        """
        files = {}
        try:
            self._check_fingerprints(stock)
            for path in filter(self.nova.carries, render.paths(self.steps)):
                content = self._render_file(path, stock)
                if content is not None:
                    files[path] = content
        except source.Mismatch as mismatch:
            raise errors.Error(
                f'The fix does not fit {self.nova}: {mismatch}. Nothing was '
                f'changed. Undo the local or vendor change there, or use a '
                f'vifguard that knows this Nova.')
        return files

    def _render_file(
        self, path: str, stock: render.Reader,
    ) -> ty.Optional[bytes]:
        try:
            return render.render_file(path, self.steps, stock)
        except source.Mismatch as mismatch:
            if path.startswith('nova/') and not path.startswith('nova/tests/'):
                raise
            LOG.warning(
                'Leaving out a file that no service runs: %s.', mismatch)
            return None

    def _check_fingerprints(self, stock: render.Reader) -> None:
        @functools.cache
        def parse(path: str) -> source.Source:
            return source.Source(path, stock(path) or b'')

        for (path, where), accepted in self.accepted.items():
            if fingerprints.of(parse(path), where) not in accepted:
                raise source.Mismatch(
                    f'{where} in {path} differs from every upstream release, '
                    f'and the fix wraps or replaces it')
