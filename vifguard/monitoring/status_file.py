# SPDX-License-Identifier: Apache-2.0

"""Read status.json, in which nova-compute describes itself.

docs/operating.md has the format. Unknown keys are ignored.
"""

import dataclasses
import json
import pathlib
import typing as ty

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import fields
from vifguard.monitoring import folder as state_folder

VERSION = 1
#: A pending port takes about 600 bytes.
MAX_SIZE = 16 * 1024 * 1024


@dataclasses.dataclass(frozen=True)
class Pending:
    server: str
    port: str
    since: float
    attempts: int
    cause: str
    detail: str
    # Each of these may be empty.
    server_name: str
    project: str
    mac: str
    network: str
    proof: str
    addresses: ty.List[str]
    #: What the port would lose.
    holds: ty.List[str]


@dataclasses.dataclass(frozen=True)
class LastSweep:
    finished_at: float
    outcome: str
    error: ty.Optional[str]
    ports: int


@dataclasses.dataclass(frozen=True)
class Sweep:
    action: str
    #: None if no sweep runs.
    interval: ty.Optional[float]
    limit: int
    held: bool
    last: ty.Optional[LastSweep]


@dataclasses.dataclass(frozen=True)
class Status:
    pid: int
    pid_namespace: ty.Optional[int]
    started_at: float
    written_at: float
    stopped: bool
    sweep: Sweep
    counters: ty.Dict[str, int]
    pending: ty.List[Pending]
    #: The whole file.
    document: ty.Dict[str, ty.Any]


def _last_sweep(data: ty.Any) -> LastSweep:
    return LastSweep(
        fields.seconds(data, 'finished_at'),
        fields.typed(data, 'outcome', str),
        fields.typed(data, 'error', str, fields.NULL),
        fields.typed(data, 'ports', int))


def _sweep(data: ty.Any) -> Sweep:
    last = fields.typed(data, 'last', dict, fields.NULL)
    return Sweep(
        fields.typed(data, 'action', str),
        fields.seconds(data, 'interval', fields.NULL),
        fields.typed(data, 'limit', int), fields.typed(data, 'held', bool),
        None if last is None else _last_sweep(last))


def _pending(data: ty.Any) -> Pending:
    return Pending(
        since=fields.seconds(data, 'since'),
        attempts=fields.typed(data, 'attempts', int),
        addresses=fields.optional_list(data, 'addresses'),
        holds=fields.optional_list(data, 'holds'),
        **{key: fields.typed(data, key, str)
           for key in ('server', 'port', 'cause', 'detail')},
        **{key: fields.optional_text(data, key)
           for key in ('server_name', 'project', 'mac', 'network', 'proof')})


def _status(data: ty.Any) -> Status:
    counters = fields.typed(data, 'counters', dict)
    return Status(
        fields.typed(data, 'pid', int),
        fields.typed(data, 'pid_namespace', int, fields.NULL),
        fields.seconds(data, 'started_at'), fields.seconds(data, 'written_at'),
        fields.typed(data, 'stopped', bool),
        _sweep(fields.typed(data, 'sweep', dict)),
        {name: fields.typed(counters, name, int) for name in counters},
        [_pending(each) for each in fields.typed(data, 'pending', list)], data)


def load(folder: pathlib.Path) -> ty.Optional[Status]:
    """Return the status in a folder, or None if there is none."""
    file = folder / state_folder.STATUS
    content = state_folder.read(file, MAX_SIZE)
    if content is None:
        return None
    try:
        data = json.loads(content)
        if fields.typed(data, 'version', int) != VERSION:
            raise errors.Error(
                f'{file} has version {data["version"]}, and this vifguard '
                f'reads version {VERSION}. Upgrade vifguard.')
        return _status(data)
    except (AttributeError, RecursionError, ValueError) as error:
        raise errors.Error(
            f'{file} is damaged ({text.cause(error)}). A running '
            f'nova-compute replaces it within a minute.')
