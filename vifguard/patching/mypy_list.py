# SPDX-License-Identifier: Apache-2.0

"""Put our new modules on the list of files that Nova's mypy checks."""

import dataclasses
import itertools

from vifguard.patching import source

#: It is on the list in every release, and shows how an entry is spelled.
_MODEL = b'nova/compute/manager.py'


def path_in(release: int) -> str:
    if release >= 33:
        return 'pyproject.toml'
    return 'setup.cfg' if release >= 29 else 'mypy-files.txt'


@dataclasses.dataclass(frozen=True)
class AddModule:
    path: str
    module: str

    def apply(self, content: bytes) -> bytes:
        lines = content.splitlines(keepends=True)
        models = [line for line in lines if _MODEL in line]
        if len(models) != 1:
            raise source.Mismatch(
                f'{self.path}: expected one {_MODEL.decode()}, found '
                f'{len(models)}')
        new = models[0].replace(_MODEL, self.module.encode())
        start = lines.index(models[0])
        while start and b'nova/' in lines[start - 1]:
            start -= 1
        entries = list(itertools.takewhile(
            lambda line: b'nova/' in line, lines[start:]))
        # Never last, where it may lack the separator.
        at = next((at for at, line in enumerate(entries) if line > new),
                  len(entries) - 1)
        lines.insert(start + at, new)
        return b''.join(lines)
