# SPDX-License-Identifier: Apache-2.0

"""Read, cut off and remove guests' ports in OVSDB."""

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
_EMPTY: list[object] = ['set', []]
_TRUNK_BRIDGE_PREFIX = 'tbr-'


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
        results = self._transact(
            _select('Interface', ['name', 'external_ids', 'ofport'],
                    ['type', '!=', 'internal'], ['type', '!=', 'patch']),
            _select('Port', ['_uuid', 'name', 'tag', 'trunks',
                             'other_config']),
            _select('Bridge', ['name', 'ports']))
        interfaces, ports, bridges = (result['rows'] for result in results)
        if self._uses_ovn():
            wirings = _ovn_wiring(interfaces)
        else:
            wirings = _agent_wiring(ports, bridges)

        plugs = []
        for row in interfaces:
            ids = _map(row, 'external_ids')
            # os-vif stamps its ports with vm-uuid and libvirt with vm-id.
            # Neutron's agents set neither; Kuryr adds an owner.
            server = ids.get('vm-uuid') or ids.get('vm-id')
            if not server or not ids.get('iface-id') or 'owner' in ids:
                continue
            wiring = wirings.get(row['name'], model.Wiring.UNKNOWN)
            if row['ofport'] == _NO_DEVICE:
                # The OVS agent ignores a port with no device, so its VLAN does
                # not show whether Neutron has deleted it.
                wiring = model.Wiring.UNKNOWN
            plugs.append(model.Plug(
                name=row['name'], port_id=ids['iface-id'],
                mac=ids.get('attached-mac', '').lower(), server=server,
                wiring=wiring))
        return plugs

    def has_port(self, port_id: str) -> bool:
        """Look among all interfaces, such as those of a per-port bridge."""
        [result] = self._transact(
            _select('Interface', ['name'], _serves(port_id)))
        return bool(result['rows'])

    def _uses_ovn(self) -> bool:
        return 'ovn-remote' in self._external_ids()

    def chassis(self) -> str:
        """Return the host's id in OVN, or '' if it does not use OVN."""
        if not self._uses_ovn():
            return ''
        return self._external_ids().get('system-id', '')

    def hostname(self) -> str:
        """Return the name that OVS's start-up script noted, if it did."""
        return self._external_ids().get('hostname', '')

    def _external_ids(self) -> dict[str, str]:
        [result] = self._transact(_select('Open_vSwitch', ['external_ids']))
        rows = result['rows']
        return _map(rows[0], 'external_ids') if rows else {}

    def network_ids(self) -> set[str]:
        """Return the networks that Neutron's OVS agent has noted on ports."""
        [result] = self._transact(_select('Port', ['other_config']))
        configs = (_map(row, 'other_config') for row in result['rows'])
        return {each['net_uuid'] for each in configs if 'net_uuid' in each}

    def cut_off(self, plug: model.Plug) -> bool:
        """Put an untagged port on the dead VLAN, as isolate_vif would.

        :returns: False if the OVS agent has given it a VLAN meanwhile
        """
        still_untagged = [
            ['name', '==', plug.name], ['tag', '==', _EMPTY],
            ['trunks', '==', _EMPTY]]
        _, update = self._transact(
            _abort_if_plugged_again(plug),
            {'op': 'update', 'table': 'Port', 'where': still_untagged,
             'row': {'tag': DEAD_VLAN, 'vlan_mode': 'trunk',
                     'trunks': DEAD_VLAN}})
        return update['count'] > 0

    def remove(self, plug: model.Plug) -> None:
        [result] = self._transact(
            _select('Port', ['_uuid'], ['name', '==', plug.name]))
        for row in result['rows']:
            self._transact(
                _abort_if_plugged_again(plug),
                # OVSDB drops a port and its interface with the last reference.
                {'op': 'mutate', 'table': 'Bridge',
                 'where': [['ports', 'includes', row['_uuid']]],
                 'mutations': [['ports', 'delete', row['_uuid']]]})

    def _transact(self, *operations: ovsdb.Operation) -> list[ovsdb.Result]:
        for address in self._addresses:
            try:
                return ovsdb.transact(
                    address, operations, self._timeout, self._tls)
            except (FileNotFoundError, ConnectionRefusedError):
                continue
        raise Absent(
            f'No OVSDB at {text.cause(" or ".join(self._addresses))}.')


def _ovn_wiring(interfaces: list[ovsdb.Row]) -> dict[str, model.Wiring]:
    installed = {
        row['name'] for row in interfaces
        if _map(row, 'external_ids').get('ovn-installed') == 'true'}
    if not installed:
        return {}  # This OVN may be too old to mark ports.
    return {
        row['name']: model.Wiring.CONNECTED if row['name'] in installed
        else model.Wiring.CUT_OFF for row in interfaces}


def _agent_wiring(
    ports: list[ovsdb.Row], bridges: list[ovsdb.Row],
) -> dict[str, model.Wiring]:
    """Read the VLANs of the ports of the OVS agent's integration bridge."""
    port_by_uuid = {row['_uuid'][1]: row for row in ports}
    wiring = {}
    for bridge in bridges:
        members = [port_by_uuid[uuid] for _, uuid in _set(bridge, 'ports')]
        if not _is_integration_bridge(bridge['name'], members):
            continue
        for row in members:
            tags = _set(row, 'tag')
            if tags == [DEAD_VLAN]:
                wiring[row['name']] = model.Wiring.CUT_OFF
            elif tags:
                wiring[row['name']] = model.Wiring.CONNECTED
            elif not _set(row, 'trunks'):
                wiring[row['name']] = model.Wiring.UNTAGGED
    return wiring


def _is_integration_bridge(name: str, members: list[ovsdb.Row]) -> bool:
    """Know br-int, by any name, from the marks that the OVS agent leaves.

    It notes a network on each port that it wires. Before it has wired any,
    there are its patch ports to the tunnel bridge and to physical bridges.
    """
    if name.startswith(_TRUNK_BRIDGE_PREFIX):
        return False  # A trunk's healthy parent port has no tag.
    return any(
        'net_uuid' in _map(row, 'other_config') or
        row['name'] == 'patch-tun' or row['name'].startswith('int-')
        for row in members)


def _map(row: ovsdb.Row, column: str) -> dict[str, str]:
    _, pairs = row[column]
    return dict(pairs)


def _set(row: ovsdb.Row, column: str) -> list[ty.Any]:
    """Read a set. OVSDB writes one of a single member as that member."""
    value = row[column]
    if isinstance(value, list) and value[0] == 'set':
        return list(value[1])
    return [value]


def _serves(port_id: str) -> list[object]:
    return ['external_ids', 'includes', ['map', [['iface-id', port_id]]]]


def _abort_if_plugged_again(plug: model.Plug) -> ovsdb.Operation:
    # A VF's representor keeps its name from one port to the next.
    return {
        'op': 'wait', 'table': 'Interface', 'timeout': 0,
        'where': [['name', '==', plug.name], _serves(plug.port_id)],
        'columns': ['name'], 'until': '==', 'rows': [{'name': plug.name}]}


def _select(
    table: str, columns: list[str], *where: Sequence[object],
) -> ovsdb.Operation:
    return {'op': 'select', 'table': table, 'columns': columns,
            'where': list(where)}
