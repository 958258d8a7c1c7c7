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
"""

from __future__ import annotations

from collections.abc import Callable
import contextlib
import dataclasses
import functools
import os
import pathlib
import threading
import typing as ty
from urllib import parse

from oslo_log import log as logging
from oslo_serialization import jsonutils

import nova.conf
from nova.network import model as network_model

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

VERSION = 1
MAX_FILE_SIZE = 1024 * 1024
NOT_BOUND = (None, network_model.VIF_TYPE_UNBOUND,
             network_model.VIF_TYPE_BINDING_FAILED)


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """What is known of one port. Every change makes a new Record."""

    instance_uuid: str
    port_id: str
    # Kept as text, which takes a fraction of the model's memory. It is 'null'
    # if nothing is known to have been plugged.
    vif_json: str
    # The port was deleted, and its teardown has not finished.
    gone: bool

    @property
    def vif(self) -> network_model.VIF | None:
        vif = jsonutils.loads(self.vif_json)
        return None if vif is None else network_model.VIF.hydrate(vif)


def _read(path: pathlib.Path) -> Record:
    if path.stat().st_size > MAX_FILE_SIZE:
        raise ValueError('it is larger than %d bytes' % MAX_FILE_SIZE)
    data = jsonutils.loads(path.read_text(encoding='utf-8-sig'))
    if data['version'] != VERSION:
        raise ValueError('its version, %r, is unknown' % data['version'])
    record = Record(path.parent.name, parse.unquote(path.stem),
                    jsonutils.dumps(data['vif']), data['gone'] is True)
    vif = record.vif
    if vif is not None and vif['id'] != record.port_id:
        raise ValueError('it describes another port')
    return record


class VIFRecords:
    """Records in memory, written through to disk once load() was called.

    Trouble with the disk is only logged: it must not fail a boot or an
    attach, and memory serves until the next restart.

    :param bound_only: whether to pass over the VIF of a port that is not
        bound, which does not say what to unplug
    """

    def __init__(self, bound_only: bool = True) -> None:
        self._bound_only = bound_only
        self._directory: pathlib.Path | None = None
        self._lock = threading.RLock()
        self._records: dict[str, dict[str, Record]] = {}
        # Instances whose virtual_interfaces rows the sweep has read. One is
        # taken out whenever it may have been left with an unrecorded row.
        self.rows_read: set[str] = set()

    def load(self, host: str) -> None:
        # Not under instances_path, which several hosts may share.
        self._directory = pathlib.Path(CONF.state_path, 'vifs', host)
        try:
            paths = [path for folder in self._directory.iterdir()
                     for path in folder.glob('*.json')]
        except FileNotFoundError:
            return
        except OSError as exc:
            LOG.warning('Ignoring the VIF records in %(path)s: %(error)r',
                        {'path': self._directory, 'error': exc})
            return
        for path in paths:
            try:
                record = _read(path)
            except Exception as exc:
                LOG.warning('Ignoring the VIF record %(path)s: %(error)r',
                            {'path': path, 'error': exc})
                continue
            ports = self._records.setdefault(record.instance_uuid, {})
            ports[record.port_id] = record

    def get(self, instance_uuid: str, port_id: str) -> Record | None:
        return self._records.get(instance_uuid, {}).get(port_id)

    def get_vif(
        self, instance_uuid: str, port_id: str,
    ) -> network_model.VIF | None:
        record = self.get(instance_uuid, port_id)
        return record.vif if record else None

    def is_gone(self, instance_uuid: str, port_id: str) -> bool:
        record = self.get(instance_uuid, port_id)
        return bool(record and record.gone)

    def of(self, instance_uuid: str) -> list[Record]:
        with self._lock:
            return list(self._records.get(instance_uuid, {}).values())

    def all(self) -> list[Record]:
        with self._lock:
            return [record for ports in self._records.values()
                    for record in ports.values()]

    def save(
        self, instance_uuid: str, port_id: str, vif: network_model.VIF | None,
    ) -> None:
        """Set a port's VIF, keeping its mark."""
        with self._lock:
            self._put(instance_uuid, port_id, vif,
                      self.is_gone(instance_uuid, port_id))

    def mark_gone(
        self, instance_uuid: str, port_id: str,
        vif: network_model.VIF | None = None,
    ) -> None:
        """Mark a port as deleted. The VIF is used if none is on record."""
        with self._lock:
            if not self.is_gone(instance_uuid, port_id):
                vif = self.get_vif(instance_uuid, port_id) or vif
                self._put(instance_uuid, port_id, vif, True)

    def plugging(self, instance_uuid: str, vif: network_model.VIF) -> None:
        with self._lock:
            # Host devices are named after the port, so unplugging it for a
            # former owner would now cut off this one.
            for other in [uuid for uuid, ports in self._records.items()
                          if vif['id'] in ports and uuid != instance_uuid]:
                self.unplugged(other, vif['id'])
            self.save(instance_uuid, vif['id'], vif)

    def unplugged(self, instance_uuid: str, port_id: str) -> None:
        with self._lock:
            self.rows_read.discard(instance_uuid)
            # A mark outlives the unplug, which the driver does even if the
            # guest refuses to give up the NIC.
            if not self.is_gone(instance_uuid, port_id):
                self.forget(instance_uuid, port_id)

    def forget(self, instance_uuid: str, port_id: str) -> None:
        with self._lock:
            ports = self._records.get(instance_uuid, {})
            ports.pop(port_id, None)
            if not ports:
                self._records.pop(instance_uuid, None)
            self._write(instance_uuid, port_id, None)

    @contextlib.contextmanager
    def unchanged(
        self, instance_uuid: str, port_id: str, record: Record | None,
    ) -> ty.Iterator[bool]:
        """Tell whether this is still the port's record, and keep it so."""
        with self._lock:
            yield self.get(instance_uuid, port_id) is record

    def _put(
        self, instance_uuid: str, port_id: str, vif: network_model.VIF | None,
        gone: bool,
    ) -> None:
        if vif and self._bound_only and vif['type'] in NOT_BOUND:
            vif = self.get_vif(instance_uuid, port_id)
        self._records.setdefault(instance_uuid, {})[port_id] = Record(
            instance_uuid, port_id, jsonutils.dumps(vif), gone)
        self._write(instance_uuid, port_id, jsonutils.dumps(
            {'version': VERSION, 'gone': gone, 'vif': vif}))

    def _write(
        self, instance_uuid: str, port_id: str, text: str | None,
    ) -> None:
        if self._directory is None:
            return
        folder = self._directory / instance_uuid
        # The id may be an event's tag, which can be any text.
        path = folder / (parse.quote(port_id, safe='') + '.json')
        partial = folder / 'partial'
        try:
            if text is None:
                path.unlink(missing_ok=True)
            else:
                # No fsync: after a power cut every VIF is plugged anew.
                folder.mkdir(parents=True, exist_ok=True)
                partial.write_text(text, encoding='utf-8')
                os.replace(partial, path)
        except OSError as exc:
            LOG.warning('Could not update the VIF record of port %(port)s: '
                        '%(error)s', {'port': port_id, 'error': exc},
                        instance_uuid=instance_uuid)
        with contextlib.suppress(OSError):
            partial.unlink(missing_ok=True)
            folder.rmdir()  # only if that was the last record


def forgets(unplug: Callable[..., None]) -> Callable[..., None]:
    """Decorate a VIF driver's unplug() to drop the record on success."""

    @functools.wraps(unplug)
    def wrapper(self: ty.Any, instance: ty.Any, vif: ty.Any) -> None:
        unplug(self, instance, vif)
        self.records.unplugged(instance.uuid, vif['id'])

    return wrapper
