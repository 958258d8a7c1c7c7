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

"""Read status.json, in which nova-compute describes itself.

docs/monitoring.md has the format. Unknown keys are ignored.
"""

import dataclasses
import json
import pathlib
import typing as ty

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import folder as state_folder

VERSION = 1
#: A pending port takes about 300 bytes.
MAX_SIZE = 16 * 1024 * 1024

_NONE = type(None)


@dataclasses.dataclass(frozen=True)
class Pending:
    server: str
    port: str
    since: float
    attempts: int
    cause: str
    detail: str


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


def _field(data: ty.Any, key: str, *types: type) -> ty.Any:
    value = data.get(key)
    if not isinstance(value, types):
        raise ValueError(f'{key} is missing or of the wrong type')
    return value


def _seconds(data: ty.Any, key: str, *other_types: type) -> ty.Any:
    value = _field(data, key, int, float, *other_types)
    if value is not None and not 0 <= value < 1e11:
        raise ValueError(f'{key} is out of range')
    return value


def _sweep(data: ty.Any) -> Sweep:
    last = _field(data, 'last', dict, _NONE)
    return Sweep(
        _field(data, 'action', str), _seconds(data, 'interval', _NONE),
        _field(data, 'limit', int), _field(data, 'held', bool),
        None if last is None else LastSweep(
            _seconds(last, 'finished_at'), _field(last, 'outcome', str),
            _field(last, 'error', str, _NONE), _field(last, 'ports', int)))


def _pending(data: ty.Any) -> Pending:
    return Pending(
        _field(data, 'server', str), _field(data, 'port', str),
        _seconds(data, 'since'), _field(data, 'attempts', int),
        _field(data, 'cause', str), _field(data, 'detail', str))


def _status(data: ty.Any) -> Status:
    counters = _field(data, 'counters', dict)
    return Status(
        _field(data, 'pid', int), _field(data, 'pid_namespace', int, _NONE),
        _seconds(data, 'started_at'), _seconds(data, 'written_at'),
        _field(data, 'stopped', bool), _sweep(_field(data, 'sweep', dict)),
        {name: _field(counters, name, int) for name in counters},
        [_pending(each) for each in _field(data, 'pending', list)], data)


def load(folder: pathlib.Path) -> ty.Optional[Status]:
    """Return the status in a folder, or None if there is none."""
    file = folder / state_folder.STATUS
    try:
        with file.open('rb') as stream:
            content = stream.read(MAX_SIZE + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise errors.Error(f'Cannot read {file}: {error.strerror}.')
    if len(content) > MAX_SIZE:
        raise errors.Error(
            f'{file} is over the limit of {MAX_SIZE >> 20} MiB.')
    try:
        data = json.loads(content)
        if _field(data, 'version', int) != VERSION:
            raise errors.Error(
                f'{file} has version {data["version"]}, and this vifguard '
                f'reads version {VERSION}. Upgrade vifguard.')
        return _status(data)
    except (AttributeError, RecursionError, ValueError) as error:
        raise errors.Error(
            f'{file} is damaged ({text.cause(error)}). A running '
            f'nova-compute replaces it within a minute.')
