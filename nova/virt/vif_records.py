# SPDX-License-Identifier: Apache-2.0

"""This host's record of each VIF that it has plugged for an instance.

Unplugging needs the VIF model. Once a port is deleted Neutron cannot supply
it, and any refresh drops it from the info cache, so the host keeps a copy.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pathlib
import threading
import typing as ty
from urllib import parse

from oslo_concurrency import lockutils
from oslo_log import log as logging
from oslo_serialization import jsonutils

import nova.conf
from nova.network import model as network_model

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

VERSION = 1
MAX_FILE_SIZE = 1024 * 1024
# A VIF of these types cannot be plugged, nor say what to unplug.
NOT_BOUND = (None, network_model.VIF_TYPE_UNBOUND,
             network_model.VIF_TYPE_BINDING_FAILED)
# What reading a damaged file, or one of another shape, can raise.
BAD_FILE = (OSError, ValueError, LookupError, TypeError, AttributeError,
            RecursionError)


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    instance_uuid: str
    port_id: str
    # Kept as text, which takes a fraction of the model's memory.
    vif_json: str = 'null'
    # A proof.Proof: why the port counts as deleted if Neutron lacks it.
    proof: str | None = None
    # Set by an older release for an unfinished attach or detach. Only shown.
    stage: str | None = None
    # The rest is in memory only. A guest may keep its NIC after an unplug.
    # None if this process has neither plugged nor unplugged the port.
    unplugged: bool | None = None
    # The deleted port was plugged again, only so that its guest could resume.
    is_replugged: bool = False
    # Since when sweeps have not found the port, by time.monotonic().
    missing_since: float | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.instance_uuid, self.port_id

    @property
    def vif(self) -> network_model.VIF | None:
        vif = jsonutils.loads(self.vif_json)
        return None if vif is None else network_model.VIF.hydrate(vif)

    @property
    def has_vif(self) -> bool:
        return self.vif_json != 'null'

    @property
    def is_pending(self) -> bool:
        return bool(self.proof or self.stage or self.missing_since)


def directory(host: str) -> pathlib.Path:
    # Not under instances_path, which several hosts may share.
    return pathlib.Path(CONF.state_path, 'vifs', host)


def read_json(path: pathlib.Path, limit: int = MAX_FILE_SIZE) -> ty.Any:
    """Read a file of this host's folder, or raise one of BAD_FILE."""
    if path.stat().st_size > limit:
        raise ValueError('it is larger than %d bytes' % limit)
    data = jsonutils.loads(path.read_text(encoding='utf-8-sig'))
    if data['version'] != VERSION:
        raise ValueError('its version, %r, is unknown' % data['version'])
    return data


def write_json(path: pathlib.Path, **data: ty.Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix('.partial')
    partial.write_text(
        jsonutils.dumps({'version': VERSION, **data}), encoding='utf-8')
    partial.chmod(0o644)
    os.replace(partial, path)


def _write(path: pathlib.Path, record: Record | None) -> None:
    if record:
        optional = {'proof': record.proof, 'stage': record.stage}
        write_json(path, vif=record.vif, gone=bool(record.proof),
                   **{key: value for key, value in optional.items() if value})
    else:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # It has other records.
            path.parent.rmdir()


def plug_lock(port_id: str, blocking: bool = True) -> ty.ContextManager:
    """Stop the collector unplugging a port that Nova is plugging again."""
    return lockutils.lock('vif-plug-%s' % port_id, blocking=blocking)


class VIFRecords:
    """The records, in memory. Only save() touches the disk after load()."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._lock = threading.Lock()
        self._records: dict[str, dict[str, Record]] = {}
        self._unsaved: set[tuple[str, str]] = set()

    def load(self) -> None:
        for path in directory(self._host).glob('*/*.json'):
            try:
                # Ignore the key "gone": older releases set it with no proof.
                data = read_json(path)
                record = Record(
                    path.parent.name, parse.unquote(path.stem),
                    jsonutils.dumps(data['vif']), data.get('proof'),
                    data.get('stage'))
                vif = record.vif
                if vif and (vif['id'] != record.port_id or not vif['network']):
                    raise ValueError('it has no whole VIF of this port')
            except BAD_FILE as exc:
                LOG.warning('Ignoring the VIF record %s: %r', path, exc)
            else:
                self._records.setdefault(
                    record.instance_uuid, {})[record.port_id] = record

    def save(self) -> list[OSError]:
        """Write what has changed. What fails is tried again next time."""
        errors = []
        for key in list(self._unsaved):
            record = self.get(*key)
            try:
                _write(directory(self._host).joinpath(
                    key[0], parse.quote(key[1], safe='') + '.json'), record)
            except OSError as exc:
                errors.append(exc)
                continue
            with self._lock:
                if self.get(*key) is record:
                    self._unsaved.discard(key)
        return errors

    def get(self, instance_uuid: str, port_id: str) -> Record | None:
        return self._records.get(instance_uuid, {}).get(port_id)

    def of(self, instance_uuid: str) -> list[Record]:
        return list(self._records.get(instance_uuid, {}).values())

    def all(self) -> list[Record]:
        return [record for uuid in list(self._records)
                for record in self.of(uuid)]

    def put(self, instance_uuid: str, port_id: str, **changes: ty.Any) -> None:
        """Change a record, making it first if there is none."""
        with self._lock:
            old = self.get(instance_uuid, port_id)
            if changes or not old:
                self._store(old or Record(instance_uuid, port_id), changes)

    def update(self, record: Record, **changes: ty.Any) -> bool:
        """Change a record, unless it has changed since it was read."""
        with self._lock:
            if self.get(*record.key) is not record:
                return False
            self._store(record, changes)
            return True

    def drop(self, record: Record) -> bool:
        """Drop a record, unless it has changed since it was read."""
        uuid = record.instance_uuid
        with self._lock:
            if self.get(uuid, record.port_id) is not record:
                return False
            del self._records[uuid][record.port_id]
            if not self._records[uuid]:
                del self._records[uuid]
            self._unsaved.add(record.key)
            return True

    def _store(self, record: Record, changes: dict[str, ty.Any]) -> None:
        self._records.setdefault(record.instance_uuid, {})[record.port_id] = (
            dataclasses.replace(record, **changes))
        self._unsaved.add(record.key)
