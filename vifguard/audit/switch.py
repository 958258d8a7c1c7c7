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

"""Read and remove guests' ports in OVSDB."""

from __future__ import annotations

from collections.abc import Sequence
import ssl
import typing as ty

from vifguard.audit import model
from vifguard.audit import ovsdb
from vifguard.audit import text
from vifguard import errors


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
        [result] = self._transact(
            _select('Interface', ['name', 'external_ids'],
                    ['type', '!=', 'internal'], ['type', '!=', 'patch']))
        plugs = []
        for row in result['rows']:
            ids = dict(row['external_ids'][1])
            # os-vif stamps its ports with vm-uuid and libvirt with vm-id.
            # Neutron's agents set neither; Kuryr adds an owner.
            server = ids.get('vm-uuid') or ids.get('vm-id')
            if server and ids.get('iface-id') and 'owner' not in ids:
                plugs.append(model.Plug(
                    row['name'], ids['iface-id'],
                    ids.get('attached-mac', '').lower(), server))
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


def _serves(port_id: str) -> list[ty.Any]:
    return ['external_ids', 'includes', ['map', [['iface-id', port_id]]]]


def _select(
    table: str, columns: list[str], *where: list[str],
) -> ovsdb.Operation:
    return {'op': 'select', 'table': table, 'columns': columns,
            'where': list(where)}
