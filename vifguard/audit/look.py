# SPDX-License-Identifier: Apache-2.0

"""Take one look at a host: pair each NIC with what Neutron says of its port.

The checks read a look and yield findings. Those are only suspects, since a
healthy attach or detach passes through several of the same states.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
import typing as ty

from vifguard.audit import collector as collector_view
from vifguard.audit import host as host_view
from vifguard.audit import identity
from vifguard.audit import model
from vifguard.audit import neutron


class Attachment(ty.NamedTuple):
    """A guest's NIC and its port's id, which is '' if nothing names it."""

    guest: model.Guest
    nic: model.Nic
    port_id: str

    def finding(
        self, problem: model.Problem, detail: str, advice: str = '', *,
        revision: int | None = None, slow: bool = False, fragile: bool = False,
    ) -> model.Finding:
        return model.Finding(
            problem, server=self.guest.uuid, name=self.guest.name,
            port=self.port_id, mac=self.nic.mac, device=self.nic.device,
            detail=detail, advice=advice, revision=revision, slow=slow,
            fragile=fragile)

    def describe(self) -> str:
        if self.nic.live and self.nic.persistent:
            return 'Live and persistent NIC'
        return 'Live-only NIC' if self.nic.live else 'Persistent-only NIC'


class Look:
    """Some of a host's servers, beside Neutron's view of their ports."""

    def __init__(
        self, host: host_view.Host, servers: set[str], api: neutron.Neutron,
        me: identity.Identity, collector: collector_view.Collector,
    ) -> None:
        self.host = host
        self.api = api
        self.me = me
        self.collector = collector
        self.guests = [
            guest for guest in host.guests.values() if guest.uuid in servers]
        self.unused_plugs = [
            plug for plug in host.unused_plugs() if plug.server in servers]
        #: The ports that Neutron gives to these guests, and the same by guest.
        self.ports = api.ports_of(guest.uuid for guest in self.guests)
        self.owned = _by_server(self.ports)
        self.attachments = self._identify_nics()
        #: The NICs that match none of their server's ports in Neutron.
        self.strays = [
            each for each in self.attachments if self.own_port(each) is None]
        #: By id, the ports of strays and unused OVS ports that Neutron lists.
        self.other_ports = api.ports_by_id(
            {each.port_id for each in self.strays if each.port_id} |
            {plug.port_id for plug in self.unused_plugs})
        listed = [*self.ports, *self.other_ports.values()]
        #: Whether Neutron knows our name for this host. If not, every port
        #: would seem to be bound to another host.
        self.knows_host = not listed or me.confirm(listed)

    def own_port(self, attachment: Attachment) -> neutron.Port | None:
        """Return the NIC's port, if Neutron gives it to the NIC's server."""
        for port in self.owned[attachment.guest.uuid]:
            if port['id'] == attachment.port_id:
                return port
        return None

    def ports_of_other_guests(self) -> list[neutron.Port]:
        """Ask Neutron about the host's guests that this look leaves out."""
        others = set(self.host.guests) - {guest.uuid for guest in self.guests}
        return self.api.ports_of(others) if others else []

    def plug_of(self, attachment: Attachment) -> model.Plug | None:
        plug = self.host.plug_of(attachment.port_id)
        if plug and plug.server == attachment.guest.uuid:
            return plug
        return None

    def wiring(self, attachment: Attachment) -> model.Wiring:
        """Return what the switch shows of the state of a NIC's port."""
        plug = self.plug_of(attachment)
        if plug is None:
            return model.Wiring.UNKNOWN
        # The switch may cut off a stopped guest's healthy port too, so only
        # CONNECTED says anything about a NIC that is not live.
        if attachment.nic.live or plug.wiring is model.Wiring.CONNECTED:
            return plug.wiring
        return model.Wiring.UNKNOWN

    def local_ports(self) -> list[neutron.Port]:
        """Return the guests' ports, less those bound to another host."""
        if self.knows_host:
            here = [port for port in self.ports if self.me.holds(port)]
        else:
            # Take the host's name from the bindings of its live NICs' ports.
            live = {each.port_id for each in self.attachments if each.nic.live}
            here = [port for port in self.ports if port['id'] in live]
        our_names = {neutron.bound_host(port) for port in here}
        return [
            port for port in self.ports
            if not neutron.bound_host(port) or
            neutron.bound_host(port) in our_names]

    def _identify_nics(self) -> list[Attachment]:
        named, nameless = [], []
        for guest in self.guests:
            ports = list(self.owned[guest.uuid])
            for nic in guest.nics:
                port_id = self.host.port_of(guest, nic, ports)
                if port_id:
                    # Bonded VFs share a MAC. Move this port to the end, so
                    # that the next VF matches a different one.
                    ports.sort(key=lambda port: port['id'] == port_id)
                    named.append(Attachment(guest, nic, port_id))
                elif nic.stem or nic.passthrough:
                    nameless.append((guest, nic))
                # Any other NIC was not added by Nova.

        same_mac = self.api.ports_with({nic.mac for _, nic in nameless})
        for guest, nic in nameless:
            candidates = [
                port for port in same_mac
                if port['mac_address'].lower() == nic.mac]
            port_id = (
                self.host.port_of(guest, nic, candidates) or
                self.collector.port_of(guest, nic))
            named.append(Attachment(guest, nic, port_id))
        return named


def _by_server(ports: Iterable[neutron.Port]) -> dict[str, list[neutron.Port]]:
    groups = collections.defaultdict(list)
    for port in ports:
        groups[port['device_id'].lower()].append(port)
    return groups
