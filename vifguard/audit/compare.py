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

"""Take one look at a host: list where it and Neutron disagree."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from collections.abc import Iterator
import shlex
import typing as ty

from vifguard.audit import host as host_view
from vifguard.audit import identity
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import port_types
from vifguard.audit import switch

# Nova cannot start a guest with an unbound port, so a reboot could lose it.
_FREE_PORT = (
    "The port is not bound, so do not reboot. Clear its device_id and "
    "device_owner, then attach it.")


class _Attachment(ty.NamedTuple):
    guest: model.Guest
    nic: model.Nic
    port_id: str

    def finding(
        self, problem: model.Problem, detail: str, revision: int | None = None,
        advice: str = '',
    ) -> model.Finding:
        return model.Finding(
            problem, self.guest.uuid, self.port_id, self.nic.mac,
            self.nic.device, self.guest.name, detail, revision, advice=advice)

    def describe(self) -> str:
        if self.nic.live and self.nic.persistent:
            return 'Live and persistent NIC'
        return 'Live-only NIC' if self.nic.live else 'Persistent-only NIC'


class Look:
    """A comparison of some servers with Neutron.

    Its findings are only suspects: an attach or detach passes through
    several of these states.
    """

    def __init__(
        self, host: host_view.Host, servers: set[str], api: neutron.Neutron,
        me: identity.Identity,
    ) -> None:
        self._host = host
        self._api = api
        self._me = me
        self.guests = [
            guest for guest in host.guests.values() if guest.uuid in servers]
        self._plugs = [
            plug for plug in host.unused_plugs() if plug.server in servers]
        self.ports = api.ports_of(guest.uuid for guest in self.guests)
        self._owned = _group(self.ports, 'device_id')
        self._attachments = self._identify_nics()
        self._strays = [
            each for each in self._attachments
            if not any(port['id'] == each.port_id
                       for port in self._owned[each.guest.uuid])]
        self._others = api.ports_by_id(
            {each.port_id for each in self._strays if each.port_id} |
            {plug.port_id for plug in self._plugs})
        # Without the host's name, "on another host" means nothing.
        self.knows_host = not (self.ports or self._others) or me.confirm(
            [*self.ports, *self._others.values()])

    def _identify_nics(self) -> list[_Attachment]:
        named, nameless = [], []
        for guest in self.guests:
            ports = list(self._owned[guest.uuid])
            for nic in guest.nics:
                port_id = self._host.port_of(guest, nic, ports)
                if port_id:
                    # Bonded VFs share a MAC: offer the next one another port.
                    ports.sort(key=lambda port: port['id'] == port_id)
                    named.append(_Attachment(guest, nic, port_id))
                elif nic.stem or nic.passthrough:
                    nameless.append((guest, nic))
                # Any other NIC was not added by Nova.
        by_mac = _group(
            self._api.ports_with({nic.mac for _, nic in nameless}),
            'mac_address')
        return named + [
            _Attachment(
                guest, nic, self._host.port_of(guest, nic, by_mac[nic.mac]))
            for guest, nic in nameless]

    def is_believable(self, ovsdb: switch.Switch | None) -> bool:
        """Tell whether this is the host's Neutron, seen as an admin."""
        if not (self._attachments or self._plugs or self.ports):
            return True  # There is nothing to be wrong about.
        if _shows_binding([*self.ports, *self._others.values()]):
            return True
        rest = set(self._host.guests) - {guest.uuid for guest in self.guests}
        if rest and _shows_binding(self._api.ports_of(rest)):
            return True
        if ovsdb and any(map(self._api.shows_provider, ovsdb.network_ids())):
            return True
        return self._has_agent_witness(ovsdb)

    def _has_agent_witness(self, ovsdb: switch.Switch | None) -> bool:
        # Another cloud may have a host of this name. So unless this cloud's
        # Nova gave us the name, an agent vouches only for a drained host.
        if not self._me.listed and any(
                guest.nics for guest in self._host.guests.values()):
            return False
        chassis = ovsdb.chassis() if ovsdb else ''
        agents = self._me.agents()
        return chassis in agents if chassis else bool(agents)

    def duplicate_macs(self) -> Iterator[model.Finding]:
        # Within one guest only: a MAC is unique per network, not per host.
        groups = collections.defaultdict(list)
        for each in self._attachments:
            groups[each.guest.uuid, each.nic.mac].append(each)
        for group in groups.values():
            if (not any(each in self._strays for each in group) and
                    len({each.port_id for each in group}) == len(group)):
                continue  # Each NIC has a port of its own.
            if (sum(each.nic.live for each in group) > 1 or
                    sum(each.nic.persistent for each in group) > 1):
                for each in group:
                    yield each.finding(
                        model.Problem.DUPLICATE_MAC,
                        f'{len(group)} NICs of this server have this MAC.')

    def stray_nics(self) -> Iterator[model.Finding]:
        for each in self._strays:
            nic = each.describe()
            if not each.port_id:
                yield each.finding(
                    model.Problem.PORT_UNKNOWN, f'{nic} that matches no port.')
                continue
            port = self._api.confirm(each.port_id)
            if port is None:
                yield each.finding(
                    model.Problem.PORT_GONE, f'{nic} of a deleted port.')
            elif not port['device_id']:
                yield each.finding(
                    model.Problem.PORT_DISOWNED,
                    f'{nic} of a port with no device_id.',
                    port.get('revision_number'), self._give_back(each, port))
            elif port['device_id'] != each.guest.uuid:
                yield each.finding(
                    model.Problem.PORT_FOREIGN,
                    f'{nic} of a port of {port["device_id"]}.')

    def _give_back(self, stray: _Attachment, port: neutron.Port) -> str:
        if not self._me.holds(port):
            return ''  # With no binding, it would come back dead.
        return (
            f'Hard-reboot the server to drop the NIC. To keep it: openstack '
            f'port set --device {stray.guest.uuid} --device-owner '
            f'compute:nova {port["id"]}')

    def unused_plugs(self) -> Iterator[model.Finding]:
        for plug in self._plugs:
            port = (
                self._others.get(plug.port_id) or
                self._api.confirm(plug.port_id))
            if port is None:
                problem, whose = model.Problem.OVS_LEFTOVER, 'a deleted port'
            elif self.knows_host and self._me.has_left(port):
                problem = model.Problem.OVS_STALE
                whose = f'a port on {port["binding:host_id"]}'
            else:
                continue
            guest = self._host.guests.get(plug.server)
            yield model.Finding(
                problem, plug.server, plug.port_id, plug.mac, plug.name,
                guest.name if guest else '', f'Unused OVS port of {whose}.')

    def missing_plugs(self, ovsdb: switch.Switch) -> Iterator[model.Finding]:
        plugged = {plug.port_id for plug in self._host.plugs}
        wanted = {
            (port['device_id'], port['id']) for port in self._local_ports()
            if port['id'] not in plugged and port_types.needs_ovs_port(port)}
        for each in self._attachments:
            if (each.nic.live and (each.guest.uuid, each.port_id) in wanted and
                    not ovsdb.has_port(each.port_id)):
                yield each.finding(
                    model.Problem.OVS_MISSING,
                    'Live NIC with no OVS port, and so no traffic.')

    def missing_nics(self) -> Iterator[model.Finding]:
        present = {
            (each.guest.uuid, each.port_id) for each in self._attachments
            if each.nic.live or not each.guest.running}
        for port in self._local_ports():
            guest = self._host.guests[port['device_id'].lower()]
            if ((guest.uuid, port['id']) not in present and
                    port_types.needs_nic(port, guest)):
                yield model.Finding(
                    model.Problem.NIC_MISSING, guest.uuid, port['id'],
                    port['mac_address'], '', guest.name,
                    'Attached port with no NIC in the guest.',
                    advice=_FREE_PORT if port_types.is_unbound(port) else '')

    def guests_elsewhere(self) -> Iterator[model.Finding]:
        for guest in self.guests:
            ports = [
                port for port in self._owned[guest.uuid]
                if port.get('binding:host_id')]
            if (guest.running and not guest.held and ports and
                    self.knows_host and all(map(self._me.has_left, ports))):
                other = ports[0]['binding:host_id']
                domain = shlex.quote(guest.domain)
                yield model.Finding(
                    model.Problem.GUEST_ELSEWHERE, guest.uuid, '', '',
                    guest.domain, guest.name,
                    f'Running guest whose ports are on {other}.',
                    # If a move failed half-way, this may be the only copy.
                    # Nova finds an evacuated guest's files by its definition.
                    advice=(
                        f'Only if it also runs on {other}, end this copy: '
                        f'virsh destroy {domain}. After an evacuation, '
                        'nova-compute removes the rest when it starts.'))

    def _local_ports(self) -> list[neutron.Port]:
        """Return the guests' ports, less those bound to another host."""
        if self.knows_host:
            here = [port for port in self.ports if self._me.holds(port)]
        else:
            # Go by where the ports of running guests are bound.
            live = {
                each.port_id for each in self._attachments if each.nic.live}
            here = [port for port in self.ports if port['id'] in live]
        names = {None, '', *(port.get('binding:host_id') for port in here)}
        return [
            port for port in self.ports
            if port.get('binding:host_id') in names]


def _shows_binding(ports: Iterable[neutron.Port]) -> bool:
    return any(port.get('binding:host_id') for port in ports)


def _group(
    ports: Iterable[neutron.Port], field: str,
) -> dict[str, list[neutron.Port]]:
    groups = collections.defaultdict(list)
    for port in ports:
        groups[port[field].lower()].append(port)
    return groups
