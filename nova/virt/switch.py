# SPDX-License-Identifier: Apache-2.0

"""Find guests' ports in Open vSwitch, and cut one off.

os-vif can only plug or unplug a whole VIF, with its tap and its bridges.
"""

from __future__ import annotations

from collections.abc import Callable
import dataclasses
import functools
import typing as ty

import os_vif

from nova.network import model as network_model
from nova.virt import vif_records

if ty.TYPE_CHECKING:
    from ovsdbapp.schema.open_vswitch.api import API as OVSDB  # noqa: H301

# Where Neutron's OVS agent puts a port that must pass no traffic.
DEAD_VLAN = 4095
# A trunk's parent port is plugged into a bridge of its own.
TRUNK_BRIDGE_PREFIX = 'tbr-'

# A row of OVSDB, by column.
Row = ty.Dict[str, ty.Any]


def connect() -> OVSDB | None:
    """Return os-vif's own connection, which has the operator's settings."""
    plugins = os_vif._EXT_MANAGER
    if plugins is None or 'ovs' not in plugins:
        return None
    return plugins['ovs'].obj.ovsdb.ovsdb


def has_port_for(vif: network_model.VIF) -> bool:
    """Tell whether plugging the VIF adds a port to Open vSwitch."""
    if vif['type'] == network_model.VIF_TYPE_VHOSTUSER:
        details = vif['details'] or {}
        return bool(details.get(network_model.VIF_DETAILS_VHOSTUSER_OVS_PLUG))
    return (vif['type'] == network_model.VIF_TYPE_OVS and
            vif['vnic_type'] != network_model.VNIC_TYPE_REMOTE_MANAGED)


def is_ordinary_port(vif: network_model.VIF) -> bool:
    """Tell whether the VIF is a tap on the integration bridge."""
    if (vif['type'] != network_model.VIF_TYPE_OVS or
            vif['vnic_type'] != network_model.VNIC_TYPE_NORMAL):
        return False
    return not (vif['network']['bridge'] or '').startswith(TRUNK_BRIDGE_PREFIX)


@dataclasses.dataclass(frozen=True)
class Port:
    name: str
    key: vif_records.Key
    # It has no VLAN on ML2/OVS's integration bridge, and so hears them all.
    is_untagged: bool
    is_on_dead_vlan: bool
    # A vhost-user guest cannot start unless the switch answers on its socket.
    is_removable: bool


def _key(interface: Row) -> vif_records.Key | None:
    ids = interface['external_ids']
    # os-vif stamps its ports with vm-uuid, and libvirt with vm-id.
    instance_uuid = ids.get('vm-uuid') or ids.get('vm-id')
    if instance_uuid and ids.get('iface-id'):
        return instance_uuid, ids['iface-id']
    return None


def _has_no_vlan(port: Row) -> bool:
    # An optional column that is not set reads as an empty list.
    return port['tag'] == [] and port['trunks'] == []


def _is_the_agents(port: Row) -> bool:
    """Tell whether the OVS agent has wired the port, or made it as a patch."""
    return ('net_uuid' in port['other_config'] or
            port['name'] == 'patch-tun' or port['name'].startswith('int-'))


class Switch:
    """:param get_ovsdb: returns the connection, or None if there is none"""

    def __init__(self, get_ovsdb: Callable[[], OVSDB | None]) -> None:
        self._get_ovsdb = get_ovsdb

    @functools.cached_property
    def _ovsdb(self) -> OVSDB:
        return self._get_ovsdb()

    def guest_ports(self) -> dict[vif_records.Key, Port]:
        """Return the ports of guests, by instance and Neutron port."""
        if self._ovsdb is None:
            return {}
        rows = {row['name']: row for row in self._list(
            'Port', ['name', 'tag', 'trunks', 'other_config'])}
        needing_vlans = self._integration_ports(rows)

        ports = {}
        for interface in self._list(
                'Interface', ['name', 'type', 'external_ids']):
            name, key = interface['name'], _key(interface)
            if key and name in rows:
                ports[key] = Port(
                    name, key,
                    is_untagged=(
                        name in needing_vlans and _has_no_vlan(rows[name])),
                    is_on_dead_vlan=rows[name]['tag'] == DEAD_VLAN,
                    is_removable='vhostuser' not in interface['type'])
        return ports

    def remove(self, port: Port) -> bool:
        """Take a port off its bridge. Return False if it has changed."""
        if not self._is_unchanged(port):
            return False
        self._ovsdb.del_port(port.name, if_exists=True).execute(
            check_error=True)
        return True

    def put_on_dead_vlan(self, port: Port) -> bool:
        """Do what os-vif's isolate_vif does. Return False if it changed."""
        rows = self._list('Port', ['tag', 'trunks'], port.name)
        if not (self._is_unchanged(port) and any(map(_has_no_vlan, rows))):
            return False
        self._ovsdb.db_set(
            'Port', port.name, ('tag', DEAD_VLAN), ('vlan_mode', 'trunk'),
            ('trunks', DEAD_VLAN)).execute(check_error=True)
        return True

    def _integration_ports(self, rows: dict[str, Row]) -> set[str]:
        """Name the ports of the bridge on which the OVS agent gives VLANs.

        OVN, other controllers and a trunk's own bridge need no VLAN.
        """
        if any('ovn-remote' in row['external_ids']
               for row in self._list('Open_vSwitch', ['external_ids'])):
            return set()
        names: set[str] = set()
        for bridge in self._ovsdb.list_br().execute(check_error=True):
            if bridge.startswith(TRUNK_BRIDGE_PREFIX):
                continue
            members = self._ovsdb.list_ports(bridge).execute(check_error=True)
            if any(_is_the_agents(rows[name])
                   for name in members if name in rows):
                names.update(members)
        return names

    def _is_unchanged(self, port: Port) -> bool:
        # A VF's representor keeps its name from one Neutron port to the next.
        interfaces = self._list('Interface', ['external_ids'], port.name)
        return any(_key(interface) == port.key for interface in interfaces)

    def _list(self, table: str, columns: list[str],
              name: str | None = None) -> list[Row]:
        command = self._ovsdb.db_list(
            table, [name] if name else None, columns=columns, if_exists=True)
        return command.execute(check_error=True) or []
