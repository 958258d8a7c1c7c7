# SPDX-License-Identifier: Apache-2.0

"""The lab's two hosts. Each has its own devices, mounts and name.

The first is also the controller, and is where the lab's commands run. The
second always exists, but runs daemons only under "--hosts 2".
"""

import dataclasses
import pathlib

from lab import paths
from lab import util

# The cables between the hosts, and their networks.
LINKS = {'control': '10.99.0', 'data': '10.98.0', 'migration': '10.97.0'}


@dataclasses.dataclass(frozen=True)
class Host:
    name: str
    number: int

    @property
    def pid_file(self) -> pathlib.Path:
        """Where the process that holds the host's namespaces is named."""
        return paths.RUN / 'hosts' / self.name

    def address(self, link: str = 'control') -> str:
        return f'{LINKS[link]}.{self.number}'

    def service(self, name: str) -> str:
        """Name this host's copy of a daemon that every host runs."""
        return name if self.number == 1 else f'{name}{self.number}'

    def path(self, path: object) -> pathlib.Path:
        """Return a way to one of this host's files, from any host."""
        return pathlib.Path(f'/proc/{self.pid_file.read_text()}/root{path}')

    def command(self, *words: object) -> list[str]:
        return [
            'nsenter', '--target', self.pid_file.read_text(), '--net',
            '--mount', '--uts', '--', *map(str, words)]

    def run(self, *words: object) -> str:
        return util.run(*self.command(*words))


ALL = FIRST, SECOND = Host('lab', 1), Host('lab2', 2)
