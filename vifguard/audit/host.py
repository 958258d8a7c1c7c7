# SPDX-License-Identifier: Apache-2.0

"""Match a host's NICs, OVS ports and Neutron ports with each other."""

from __future__ import annotations

from collections.abc import Iterable

from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import text
from vifguard import errors


class Host:
    """The domains and OVS ports of a host at one moment."""

    def __init__(
        self, guests: Iterable[model.Guest], plugs: Iterable[model.Plug],
    ) -> None:
        self._domains = list(guests)
        self.guests = {
            guest.uuid: guest for guest in self._domains if guest.is_nova}
        self.plugs = list(plugs)
        self._plugged: dict[object, str] = {}
        self._by_port = {plug.port_id: plug for plug in self.plugs}
        for plug in self.plugs:
            self._plugged[model.port_stem(plug.port_id)] = plug.port_id
            self._plugged[plug.server, plug.mac] = plug.port_id

    def select(self, names: Iterable[str]) -> set[str]:
        """Turn ids, server names and domain names into servers' ids."""
        servers = set()
        for name in names:
            found = {
                guest.uuid for guest in self.guests.values()
                if name in (guest.name, guest.domain)}
            found |= {name.lower()} & self.servers()
            if not found:
                raise errors.Error(
                    f'No server {text.cause(name)} is on this host.')
            servers |= found
        return servers

    def servers(self) -> set[str]:
        """Return the servers that have a domain or an OVS port here."""
        return {*self.guests, *(plug.server for plug in self.plugs)}

    def plug_of(self, port_id: str) -> model.Plug | None:
        return self._by_port.get(port_id)

    def unused_plugs(self) -> list[model.Plug]:
        """Return the OVS ports that no domain, Nova's or not, refers to."""
        used: set[object] = set()
        for guest in self._domains:
            for nic in guest.nics:
                used.update((nic.device, nic.stem, nic.port_id))
                if not nic.stem:
                    used.add((guest.uuid, nic.mac))
        return [
            plug for plug in self.plugs
            if used.isdisjoint((
                plug.name, plug.port_id, model.port_stem(plug.port_id),
                (plug.server, plug.mac)))]

    def port_of(
        self, guest: model.Guest, nic: model.Nic, ports: list[neutron.Port],
    ) -> str:
        """Return the id of a NIC's port, or '' if nothing names it.

        The MAC is tried last, since a new port may reuse a deleted one's.

        :param ports: Neutron ports that may be this NIC's
        """
        if nic.port_id:
            return nic.port_id
        if nic.stem:
            for port_id in (*(port['id'] for port in ports), *guest.port_ids):
                if model.port_stem(port_id) == nic.stem:
                    return str(port_id)
            return self._plugged.get(nic.stem, '')
        for port in ports:
            if port['mac_address'].lower() == nic.mac:
                return str(port['id'])
        return self._plugged.get((guest.uuid, nic.mac), '')
