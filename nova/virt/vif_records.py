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

"""This host's record of the VIFs that it has plugged.

Unplugging needs the VIF model. Once a port is deleted Neutron cannot supply
it, and any refresh drops it from the info cache, so the host keeps a copy.
Only the methods of VIFRecords change a record.
"""

from __future__ import annotations

from collections.abc import Callable
import contextlib
import dataclasses
import enum
import os
import pathlib
import time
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


class State(enum.Enum):
    TRACKED = 'the port is watched, and nothing is known to be plugged'
    PLUGGED = 'the VIF was plugged'
    UNFINISHED = 'an attach or a detach is in flight, or has left something'
    DELETED_PLUGGED = 'the port is reported as deleted, and was plugged'
    DELETED = 'the port is reported as deleted'


class Stage(enum.Enum):
    """How far an unfinished attach or detach has come."""

    CLAIMING = 'claiming'  # An attach may have claimed resources.
    BINDING = 'binding'  # It may have bound the user's port.
    CREATED = 'created'  # It has created a port, and may have bound it.
    REMOVING = 'removing'  # A detach has asked the guest for the NIC.
    DETACHING = 'detaching'  # The NIC has left. The port may be bound.
    DETACHED = 'detached'  # The port has been unbound or deleted.


@dataclasses.dataclass(eq=False)
class Record:
    """What is known of one port. Each transition makes a new Record."""

    instance_uuid: str
    port_id: str
    # Kept as text, which takes a fraction of the model's memory.
    vif_json: str = 'null'
    gone: bool = False
    stage: Stage | None = None
    since: float = dataclasses.field(default_factory=time.time)
    # When the driver unplugged the VIF, if it has since the plug. Not stored.
    unplugged: float | None = None

    @property
    def vif(self) -> network_model.VIF | None:
        vif = jsonutils.loads(self.vif_json)
        return None if vif is None else network_model.VIF.hydrate(vif)

    @property
    def state(self) -> State:
        plugged = self.vif_json != 'null'
        if self.gone:
            return State.DELETED_PLUGGED if plugged else State.DELETED
        if self.stage:
            return State.UNFINISHED
        return State.PLUGGED if plugged else State.TRACKED

    @property
    def needs_teardown(self) -> bool:
        return self.gone or self.stage is not None


def directory(host: str) -> pathlib.Path:
    # Not under instances_path, which several hosts may share.
    return pathlib.Path(CONF.state_path, 'vifs', host)


def _read(path: pathlib.Path) -> Record:
    stat = path.stat()
    if stat.st_size > MAX_FILE_SIZE:
        raise ValueError('it is larger than %d bytes' % MAX_FILE_SIZE)
    data = jsonutils.loads(path.read_text(encoding='utf-8-sig'))
    if data['version'] != VERSION:
        raise ValueError('its version, %r, is unknown' % data['version'])
    record = Record(
        path.parent.name, parse.unquote(path.stem),
        jsonutils.dumps(data['vif']), data['gone'] is True,
        Stage(data['stage']) if 'stage' in data else None, stat.st_mtime)
    vif = record.vif
    if vif is not None and (vif['id'] != record.port_id or not vif['network']):
        raise ValueError('it has no whole VIF of this port')
    return record


def _write(path: pathlib.Path, record: Record | None) -> None:
    if record is None:
        path.unlink(missing_ok=True)
        return
    data = {'version': VERSION, 'gone': record.gone, 'vif': record.vif}
    if record.stage:
        data['stage'] = record.stage.value
    # No fsync: after a power cut every VIF is plugged anew.
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix('.partial')
    partial.write_text(jsonutils.dumps(data), encoding='utf-8')
    os.replace(partial, path)


def _lock(port_id: str) -> ty.ContextManager:
    """One for each port, so that a slow disk or unplug delays no other."""
    return lockutils.lock('vif-record-%s' % port_id)


class VIFRecords:
    """Records in memory, written through to disk once load() was called.

    Trouble with the disk is only logged: it must not fail a boot or an
    attach, and memory serves until the next restart. A transition that takes
    a Record does nothing unless that is still the port's record.
    """

    def __init__(self) -> None:
        self._directory: pathlib.Path | None = None
        # By port id. A host's devices are named after their port, so a port
        # is plugged for one instance at a time.
        self._records: dict[str, Record] = {}

    def load(self, host: str) -> None:
        self._directory = directory(host)
        records = []
        for path in self._directory.glob('*/*.json'):
            try:
                records.append(_read(path))
            except Exception as exc:
                LOG.warning('Ignoring the VIF record %(path)s: %(error)r',
                            {'path': path, 'error': exc})
        # Where two instances have a record of one port, a plug counts most.
        for record in sorted(records, key=lambda r: r.state is State.PLUGGED):
            self._records[record.port_id] = record

    def get(self, instance_uuid: str, port_id: str) -> Record | None:
        record = self._records.get(port_id)
        if record and record.instance_uuid == instance_uuid:
            return record
        return None

    def all(self) -> list[Record]:
        return list(self._records.values())

    def of(self, instance_uuid: str) -> list[Record]:
        return [record for record in self.all()
                if record.instance_uuid == instance_uuid]

    def track(self, instance_uuid: str, port_id: str) -> None:
        """Watch a port, unless it has a record."""
        with _lock(port_id):
            if port_id not in self._records:
                self._put(port_id, Record(instance_uuid, port_id))

    def plugging(self, instance_uuid: str, vif: network_model.VIF) -> None:
        """Note a plug. A mark outlives it, and so does a stage."""
        # A VIF that is not bound cannot be plugged, nor say what to unplug.
        if vif['type'] in (None, network_model.VIF_TYPE_UNBOUND,
                           network_model.VIF_TYPE_BINDING_FAILED):
            return
        with _lock(vif['id']):
            new = Record(instance_uuid, vif['id'], jsonutils.dumps(vif))
            old = self.get(instance_uuid, vif['id'])
            if old:
                # But a guest that is rebuilt with a NIC that it had refused
                # to give up has a working NIC again.
                mended = old.stage is Stage.REMOVING and old.unplugged
                new.gone, new.stage = old.gone, None if mended else old.stage
            self._put(vif['id'], new)

    def unplugged(self, instance_uuid: str, vif: network_model.VIF) -> None:
        """Note an unplug. The guest may still have the NIC."""
        record = self.get(instance_uuid, vif['id'])
        if record:
            record.unplugged = time.time()

    def reach(
        self, instance_uuid: str, port_id: str, stage: Stage | None,
    ) -> None:
        """Note how far a request has come. None leaves nothing to undo."""
        self.track(instance_uuid, port_id)
        with _lock(port_id):
            self._change(self.get(instance_uuid, port_id), stage=stage)

    def mark(self, instance_uuid: str, port_id: str) -> None:
        """Note that the port is reported as deleted."""
        self.track(instance_uuid, port_id)
        with _lock(port_id):
            record = self.get(instance_uuid, port_id)
            if record and not record.gone:
                self._change(record, gone=True)

    def mark_if_current(self, record: Record) -> bool:
        """Mark the port, unless it was plugged since this was read."""
        with _lock(record.port_id):
            return self._change(record, gone=True)

    def withdraw(self, record: Record) -> bool:
        """Take back the mark, or else the stage: the port is in use."""
        stage = record.stage if record.gone else None
        with _lock(record.port_id):
            return self._change(record, gone=False, stage=stage)

    def identify(self, instance_uuid: str, vif: network_model.VIF) -> None:
        """Add the VIF to a record that has none."""
        with _lock(vif['id']):
            record = self.get(instance_uuid, vif['id'])
            if record and not record.vif:
                self._change(record, vif_json=jsonutils.dumps(vif))

    def release(
        self, record: Record, unplug: Callable[[], None] | None = None,
    ) -> bool:
        """Drop a record, once the NIC and the plug are shown to be gone.

        :param unplug: called first. No plug of the port can begin meanwhile.
        """
        with _lock(record.port_id):
            if self._records.get(record.port_id) is not record:
                return False
            if unplug:
                unplug()
            self._put(record.port_id, None)
            return True

    def _change(self, record: Record | None, **changes: ty.Any) -> bool:
        if record is None or self._records.get(record.port_id) is not record:
            return False
        self._put(record.port_id, dataclasses.replace(
            record, since=time.time(), **changes))
        return True

    def _put(self, port_id: str, record: Record | None) -> None:
        old = self._records.get(port_id)
        if record:
            self._records[port_id] = record
            self._store(record.instance_uuid, port_id, record)
        else:
            del self._records[port_id]
        if old and not self.get(old.instance_uuid, port_id):
            self._store(old.instance_uuid, port_id, None)

    def _store(
        self, instance_uuid: str, port_id: str, record: Record | None,
    ) -> None:
        if self._directory is None:
            return
        folder = self._directory / instance_uuid
        try:
            _write(folder / (parse.quote(port_id, safe='') + '.json'), record)
        except OSError as exc:
            LOG.warning('Could not update the VIF record of port %(port)s: '
                        '%(error)s', {'port': port_id, 'error': exc},
                        instance_uuid=instance_uuid)
        if not self.of(instance_uuid):
            with contextlib.suppress(OSError):
                folder.rmdir()
