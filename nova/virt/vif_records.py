# SPDX-License-Identifier: Apache-2.0

"""This host's record of each VIF that it has plugged for an instance.

Unplugging needs the VIF model. Once a port is deleted Neutron cannot supply
it, and any refresh drops it from the info cache, so the host keeps a copy.
"""

from __future__ import annotations

from collections.abc import Mapping
import contextlib
import dataclasses
import os
import pathlib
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


# An instance's UUID and a port's id. Two instances can have records of a port.
Key = ty.Tuple[str, str]

NO_VIF = 'null'


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    instance_uuid: str
    port_id: str
    # Kept as text, which takes a fraction of the model's memory.
    vif_json: str = NO_VIF
    # Why the port counts as deleted if Neutron lacks it.
    proof: str | None = None
    # Set by an older release for an unfinished attach or detach. Only shown.
    stage: str | None = None

    # The rest is in memory only, and its times are time.monotonic().
    # None if this process has neither plugged nor unplugged the port. A guest
    # may keep its NIC after an unplug.
    unplugged: bool | None = None
    # Since when Neutron has been found to lack the port.
    missing_since: float | None = None
    # When Neutron showed the port in spite of its proof.
    shown_at: float | None = None

    @property
    def key(self) -> Key:
        return self.instance_uuid, self.port_id

    @property
    def vif(self) -> network_model.VIF | None:
        if not self.has_vif:
            return None
        return network_model.VIF.hydrate(jsonutils.loads(self.vif_json))

    @property
    def has_vif(self) -> bool:
        return self.vif_json != NO_VIF

    @property
    def stored_fields(self) -> tuple[str, str | None, str | None]:
        return self.vif_json, self.proof, self.stage

    @property
    def is_blank(self) -> bool:
        """Tell whether the record says no more than the port's row does."""
        return not (self.has_vif or self.proof or self.stage)

    @property
    def is_missing(self) -> bool:
        return self.missing_since is not None

    @property
    def may_be_dead(self) -> bool:
        return bool(self.proof) or self.is_missing

    @property
    def is_pending(self) -> bool:
        return self.may_be_dead or bool(self.stage)

    def was_present_at(self, moment: float) -> bool:
        return self.missing_since is None or self.missing_since >= moment


def directory(host: str) -> pathlib.Path:
    # Not under instances_path, which several hosts may share.
    return pathlib.Path(CONF.state_path, 'vifs', host)


def read_json(path: pathlib.Path,
              limit: int = MAX_FILE_SIZE) -> dict[str, ty.Any]:
    """Read a file of this host's folder, or raise one of BAD_FILE."""
    if path.stat().st_size > limit:
        raise ValueError('it is larger than %d bytes' % limit)
    data = jsonutils.loads(path.read_text(encoding='utf-8-sig'))
    if data['version'] != VERSION:
        raise ValueError('its version, %r, is unknown' % data['version'])
    return data


def write_json(path: pathlib.Path, data: Mapping[str, object]) -> None:
    """Replace a file in one step. The data may hold dataclasses."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix('.partial')
    text = jsonutils.dumps({'version': VERSION, **data}, default=vars)
    partial.write_text(text, encoding='utf-8')
    partial.chmod(0o644)
    os.replace(partial, path)


def plug_lock(port_id: str, blocking: bool = True) -> ty.ContextManager:
    """Stop the collector unplugging a port that Nova is plugging again."""
    return lockutils.lock('vif-plug-%s' % port_id, blocking=blocking)


def _read(path: pathlib.Path) -> Record:
    # The key "gone" is not read: older releases set it with no proof.
    data = read_json(path)
    record = Record(
        instance_uuid=path.parent.name, port_id=parse.unquote(path.stem),
        vif_json=jsonutils.dumps(data['vif']), proof=data.get('proof'),
        stage=data.get('stage'))
    vif = record.vif
    if vif and (vif['id'] != record.port_id or not vif['network']):
        raise ValueError('it has no whole VIF of this port')
    return record


def load(host: str) -> list[Record]:
    """Read the host's records, and warn of each that is damaged."""
    records = []
    for path in directory(host).glob('*/*.json'):
        try:
            records.append(_read(path))
        except BAD_FILE as exc:
            LOG.warning('Ignoring the VIF record %s: %r', path, exc)
    return records


def save(host: str, key: Key, record: Record | None) -> None:
    """Write a record's file, or remove it if there is nothing to keep."""
    instance_uuid, port_id = key
    path = directory(host).joinpath(
        instance_uuid, parse.quote(port_id, safe='') + '.json')
    if record is None or record.is_blank:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # The folder has other records.
            path.parent.rmdir()
        return

    data = {'vif': jsonutils.loads(record.vif_json),
            'gone': bool(record.proof)}
    if record.proof:
        data['proof'] = record.proof
    if record.stage:
        data['stage'] = record.stage
    write_json(path, data)
