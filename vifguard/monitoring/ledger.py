# SPDX-License-Identifier: Apache-2.0

"""Read ledger.jsonl, in which nova-compute notes each port it removed.

docs/operating.md has the format. Unknown keys are ignored.
"""

import dataclasses
import datetime
import json
import logging
import pathlib
import typing as ty

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import fields
from vifguard.monitoring import folder as state_folder

LOG = logging.getLogger(__name__)

VERSION = 1
#: nova-compute starts a new file at 4 MiB.
MAX_SIZE = 16 * 1024 * 1024


@dataclasses.dataclass(frozen=True)
class Removal:
    #: ISO 8601, in UTC.
    time: str
    server: str
    server_name: str
    project: str
    port: str
    mac: str
    addresses: ty.List[str]
    network: str
    vnic_type: str
    tag: str
    proof: str
    released: ty.List[str]


def _removal(data: ty.Any) -> Removal:
    if fields.typed(data, 'version', int) != VERSION:
        raise ValueError('another version')
    moment = datetime.datetime.fromtimestamp(
        fields.seconds(data, 'time'), datetime.timezone.utc)
    return Removal(
        time=moment.strftime('%Y-%m-%dT%H:%M:%SZ'),
        addresses=fields.optional_list(data, 'addresses'),
        released=fields.optional_list(data, 'released'),
        **{key: fields.typed(data, key, str)
           for key in ('server', 'port', 'proof')},
        **{key: fields.optional_text(data, key) for key in (
            'server_name', 'project', 'mac', 'network', 'vnic_type', 'tag')})


def _read(file: pathlib.Path) -> ty.Iterator[Removal]:
    lines = (state_folder.read(file, MAX_SIZE) or b'').split(b'\n')
    skipped = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield _removal(json.loads(line))
        except (AttributeError, RecursionError, ValueError):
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
            f'There is no {folder}: nova-compute has never run the full fix '
            f'here. If it has, name its configuration with --config-file.')
    return [
        *_read(folder / f'{state_folder.LEDGER}.1'),
        *_read(folder / state_folder.LEDGER)]
