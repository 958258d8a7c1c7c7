# SPDX-License-Identifier: Apache-2.0

"""Read ledger.jsonl, in which nova-compute notes each port it removed.

docs/operating.md has the format. Unknown keys are ignored.
"""

import dataclasses
import json
import logging
import pathlib
import typing as ty

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import decoding
from vifguard.monitoring import folder as state_folder

LOG = logging.getLogger(__name__)

VERSION = 1
#: nova-compute starts a new file at 4 MiB.
MAX_SIZE = 16 * 1024 * 1024


@dataclasses.dataclass(frozen=True)
class Removal:
    time: float
    server: str
    port: str
    proof: str
    released: ty.List[str] = dataclasses.field(default_factory=list)
    server_name: str = ''
    project: str = ''
    mac: str = ''
    addresses: ty.List[str] = dataclasses.field(default_factory=list)
    network: str = ''
    vnic_type: str = ''
    tag: str = ''


def _parse(line: bytes) -> Removal:
    data = json.loads(line)
    if decoding.decode(state_folder.Versioned, data).version != VERSION:
        raise ValueError('another version')
    return decoding.decode(Removal, data)


def _read(file: pathlib.Path) -> ty.Iterator[Removal]:
    lines = (state_folder.read(file, MAX_SIZE) or b'').split(b'\n')
    skipped = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield _parse(line)
        except decoding.DAMAGE:
            skipped.append(number)
    if skipped:
        LOG.warning(
            'Skipped %s of %s, first line %d: torn by a full disk, or in a '
            'newer format.', text.count(len(skipped), 'line'), file,
            skipped[0])


def load(folder: pathlib.Path) -> ty.List[Removal]:
    """Return the removals, oldest first."""
    if not folder.is_dir():
        raise errors.Error(
            f'There is no {folder}. If a collector has run on this host, '
            f"name nova-compute's configuration with --config-file. "
            f'{state_folder.NEEDS_COLLECTOR}')
    return [
        *_read(folder / f'{state_folder.LEDGER}.1'),
        *_read(folder / state_folder.LEDGER)]
