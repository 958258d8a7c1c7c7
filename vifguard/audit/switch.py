# SPDX-License-Identifier: Apache-2.0

"""Read and remove guests' ports in OVSDB."""

from __future__ import annotations

from collections.abc import Sequence
import ssl
import typing as ty

from vifguard.audit import model
from vifguard.audit import ovsdb
from vifguard.audit import text
from vifguard import errors

# Where Neutron's OVS agent puts a port that must pass no traffic.
DEAD_VLAN = 4095
_NO_DEVICE = -1

_Row = ty.Dict[str, ty.Any]


class Absent(errors.Error):
    """Nothing listens where OVSDB would."""


class Switch:
    def __init__(
        self, addresses: Sequence[str], timeout: float,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Use the first of the addresses at which something listens."""
        self._addresses = addresses
        self._timeout = timeout
        self._tls = tls

    def plugs(self) -> list[model.Plug]:
        interfaces, ports, bridges = (
            result['rows'] for result in self._transact(
                _select('Interface', ['name', 'external_ids', 'ofport'],
                        ['type', '!=', 'internal'], ['type', '!=', 'patch']),
                _select('Port', [
                    '_uuid', 'name', 'tag', 'trunks', 'other_config']),
                _select('Bridge', ['ports'])))
        wiring = (
            _ovn_wiring(interfaces) if self.chassis()
            else _agent_wiring(ports, bridges))
        plugs = []
        for row in interfaces:
            if row['ofport'] == _NO_DEVICE:
                # The OVS agent ignores a port with no device, so its VLAN does
                # not show whether Neutron has deleted it.
                wiring.pop(row['name'], None)
            ids = dict(row['external_ids'][1])
            # os-vif stamps its ports with vm-uuid and libvirt with vm-id.
            # Neutron's agents set neither; Kuryr adds an owner.
            server = ids.get('vm-uuid') or ids.get('vm-id')
            if server and ids.get('iface-id') and 'owner' not in ids:
                plugs.append(model.Plug(
                    row['name'], ids['iface-id'],
                    ids.get('attached-mac', '').lower(), server,
                    wiring.get(row['name'], model.Wiring.UNKNOWN)))
        return plugs

    def has_port(self, port_id: str) -> bool:
        """Look among all interfaces, such as those of a per-port bridge."""
        [result] = self._transact(
            _select('Interface', ['name'], _serves(port_id)))
        return bool(result['rows'])

    def chassis(self) -> str:
        """Return the host's id in OVN, or '' if it does not use OVN."""
        ids = self._external_ids()
        return ids.get('system-id', '') if 'ovn-remote' in ids else ''

    def hostname(self) -> str:
        """Return the name that OVS's start-up script noted, if it did."""
        return self._external_ids().get('hostname', '')

    def _external_ids(self) -> dict[str, str]:
        [result] = self._transact(_select('Open_vSwitch', ['external_ids']))
        return dict(
            pair for row in result['rows'] for pair in row['external_ids'][1])

    def network_ids(self) -> set[str]:
        """Return the networks that Neutron's OVS agent has noted on ports."""
        [result] = self._transact(_select('Port', ['other_config']))
        configs = (dict(row['other_config'][1]) for row in result['rows'])
        return {each['net_uuid'] for each in configs if 'net_uuid' in each}

    def remove(self, plug: model.Plug) -> None:
        named = ['name', '==', plug.name]
        [result] = self._transact(_select('Port', ['_uuid'], named))
        for row in result['rows']:
            self._transact(
                # A VF's representor keeps its name from one port to the
                # next, so abort if it has been plugged again.
                {'op': 'wait', 'table': 'Interface', 'timeout': 0,
                 'where': [named, _serves(plug.port_id)],
                 'columns': ['name'], 'until': '==',
                 'rows': [{'name': plug.name}]},
                # OVSDB drops a port and its interface with the last reference.
                {'op': 'mutate', 'table': 'Bridge',
                 'where': [['ports', 'includes', row['_uuid']]],
                 'mutations': [['ports', 'delete', row['_uuid']]]})

    def _transact(self, *operations: ovsdb.Operation) -> list[ty.Any]:
        for address in self._addresses:
            try:
                return ovsdb.transact(
                    address, operations, self._timeout, self._tls)
            except (FileNotFoundError, ConnectionRefusedError):
                continue
        raise Absent(
            f'No OVSDB at {text.cause(" or ".join(self._addresses))}.')


def _ovn_wiring(interfaces: list[_Row]) -> dict[str, model.Wiring]:
    installed = {
        row['name'] for row in interfaces
        if ['ovn-installed', 'true'] in row['external_ids'][1]}
    if not installed:
        return {}  # This OVN may be too old to mark ports.
    return {
        row['name']: model.Wiring.CONNECTED if row['name'] in installed
        else model.Wiring.CUT_OFF for row in interfaces}


def _agent_wiring(
    ports: list[_Row], bridges: list[_Row],
) -> dict[str, model.Wiring]:
    """Read the VLANs on the bridge where the agent has noted networks.

    That is br-int, by any name. On a trunk's bridge, no tag is needed.
    """
    by_id = {row['_uuid'][1]: row for row in ports}
    wiring = {}
    for bridge in bridges:
        members = [by_id[key] for _, key in _members(bridge['ports'])]
        if not any('net_uuid' in dict(row['other_config'][1])
                   for row in members):
            continue
        for row in members:
            tags = _members(row['tag'])
            if tags == [DEAD_VLAN]:
                wiring[row['name']] = model.Wiring.CUT_OFF
            elif tags:
                wiring[row['name']] = model.Wiring.CONNECTED
            elif not _members(row['trunks']):
                wiring[row['name']] = model.Wiring.UNTAGGED
    return wiring


def _members(value: ty.Any) -> list[ty.Any]:
    """Read a set. OVSDB writes one of a single member as that member."""
    is_set = isinstance(value, list) and value[0] == 'set'
    return list(value[1]) if is_set else [value]


def _serves(port_id: str) -> list[ty.Any]:
    return ['external_ids', 'includes', ['map', [['iface-id', port_id]]]]


def _select(
    table: str, columns: list[str], *where: list[str],
) -> ovsdb.Operation:
    return {'op': 'select', 'table': table, 'columns': columns,
            'where': list(where)}
