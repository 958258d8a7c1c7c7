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
        self._plug_by_port = {plug.port_id: plug for plug in self.plugs}
        self._port_by_stem = {
            model.port_stem(plug.port_id): plug.port_id for plug in self.plugs}
        self._port_by_server_and_mac = {
            (plug.server, plug.mac): plug.port_id for plug in self.plugs}

    def select(self, names: Iterable[str]) -> set[str]:
        """Turn ids, server names and domain names into servers' ids."""
        servers = set()
        for name in names:
            found = {
                guest.uuid for guest in self.guests.values()
                if name in (guest.name, guest.domain)}
            if name.lower() in self.servers():
                found.add(name.lower())
            if not found:
                raise errors.Error(
                    f'No server {text.cause(name)} is on this host.')
            servers |= found
        return servers

    def servers(self) -> set[str]:
        """Return the servers that have a domain or an OVS port here."""
        return {*self.guests, *(plug.server for plug in self.plugs)}

    def plug_of(self, port_id: str) -> model.Plug | None:
        return self._plug_by_port.get(port_id)

    def domain_with(self, port: neutron.Port) -> model.Guest | None:
        """Return the domain of a port's server, or one with the port's NIC."""
        stem = model.port_stem(port['id'])
        for guest in self._domains:
            if guest.uuid == port['device_id'].lower() or any(
                    nic.stem == stem or nic.port_id == port['id']
                    for nic in guest.nics):
                return guest
        return None

    def unused_plugs(self) -> list[model.Plug]:
        """Return the OVS ports that no domain, Nova's or not, refers to."""
        names: set[str] = set()
        # A NIC that is not named after its port is known only by its MAC.
        macs: set[tuple[str, str]] = set()
        for guest in self._domains:
            for nic in guest.nics:
                names.update((nic.device, nic.stem, nic.port_id))
                if not nic.stem:
                    macs.add((guest.uuid, nic.mac))

        def is_used(plug: model.Plug) -> bool:
            return (
                plug.name in names or plug.port_id in names or
                model.port_stem(plug.port_id) in names or
                (plug.server, plug.mac) in macs)

        return [plug for plug in self.plugs if not is_used(plug)]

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
                    return port_id
            return self._port_by_stem.get(nic.stem, '')
        for port in ports:
            if port['mac_address'].lower() == nic.mac:
                return port['id']
        return self._port_by_server_and_mac.get((guest.uuid, nic.mac), '')
