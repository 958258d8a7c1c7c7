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
from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Iterator
import typing as ty

from vifguard.audit import host as host_view
from vifguard.audit import model
from vifguard.audit import neutron

# These reach the guest as a <hostdev>, which is no NIC to libvirt.
_WHOLE_DEVICE_TYPES = ('direct-physical', 'accelerator-direct-physical')
# Nova takes these from a guest while it is suspended.
_DETACHED_TYPES = ('direct', 'vdpa', 'accelerator-direct')


class _Attachment(ty.NamedTuple):
    guest: model.Guest
    nic: model.Nic
    port_id: str

    def finding(
        self, problem: model.Problem, detail: str, revision: int | None = None,
    ) -> model.Finding:
        return model.Finding(
            problem, self.guest.uuid, self.port_id, self.nic.mac,
            self.nic.device, self.guest.name, detail, revision)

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
    ) -> None:
        self._host = host
        self._api = api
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

    def _identify_nics(self) -> list[_Attachment]:
        named, nameless = [], []
        for guest in self.guests:
            for nic in guest.nics:
                port_id = self._host.port_of(
                    guest, nic, self._owned[guest.uuid])
                if port_id:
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

    def is_believable(self, network_ids: Callable[[], Iterable[str]]) -> bool:
        """Tell whether this is the host's Neutron, seen as an admin.

        :param network_ids: gives networks that the host knows
        """
        if not (self._attachments or self._plugs or self.ports):
            return True  # There is nothing to be wrong about.
        if _shows_binding([*self.ports, *self._others.values()]):
            return True
        rest = set(self._host.guests) - {guest.uuid for guest in self.guests}
        if rest and _shows_binding(self._api.ports_of(rest)):
            return True
        return any(map(self._api.shows_provider, network_ids()))

    def duplicate_macs(self) -> Iterator[model.Finding]:
        # Within one guest only: a MAC is unique per network, not per host.
        groups = collections.defaultdict(list)
        for each in self._attachments:
            groups[each.guest.uuid, each.nic.mac].append(each)
        for group in groups.values():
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
                    port.get('revision_number'))
            elif port['device_id'] != each.guest.uuid:
                yield each.finding(
                    model.Problem.PORT_FOREIGN,
                    f'{nic} of a port of {port["device_id"]}.')

    def leftover_plugs(self) -> Iterator[model.Finding]:
        for plug in self._plugs:
            if (plug.port_id not in self._others and
                    self._api.confirm(plug.port_id) is None):
                guest = self._host.guests.get(plug.server)
                yield model.Finding(
                    model.Problem.OVS_LEFTOVER, plug.server, plug.port_id,
                    plug.mac, plug.name, guest.name if guest else '',
                    'Unused OVS port of a deleted port.')

    def missing_nics(self, host_name: str) -> Iterator[model.Finding]:
        present = {
            (each.guest.uuid, each.port_id) for each in self._attachments
            if each.nic.live or not each.guest.running}
        here = self._local_names(host_name)
        for guest in self.guests:
            for port in self._owned[guest.uuid]:
                if ((guest.uuid, port['id']) not in present and
                        _needs_nic(port, guest, here)):
                    yield model.Finding(
                        model.Problem.NIC_MISSING, guest.uuid, port['id'],
                        port['mac_address'], '', guest.name,
                        'Attached port with no NIC in the guest.')

    def _local_names(self, host_name: str) -> set[str]:
        """Return what Neutron calls this host.

        Without nova.conf our name for it is a guess. If no port bears the
        guess out, go by where the ports of running guests are bound.
        """
        if any(port.get('binding:host_id') == host_name
               for port in self.ports):
            return {host_name}
        running = {each.port_id for each in self._attachments if each.nic.live}
        return {port.get('binding:host_id', '')
                for port in self.ports if port['id'] in running}


def _shows_binding(ports: Iterable[neutron.Port]) -> bool:
    return any(port.get('binding:host_id') for port in ports)


def _needs_nic(port: neutron.Port, guest: model.Guest, here: set[str]) -> bool:
    bound_to = port.get('binding:host_id')
    if bound_to and bound_to not in here:
        return False  # The server has moved and left its domain behind.
    if (port.get('binding:profile') or {}).get('migrating_to'):
        return False  # A live migration unplugs VFs for as long as it runs.
    if port.get('device_owner', '').startswith(('trunk:', 'network:')):
        return False
    vnic_type = port.get('binding:vnic_type')
    if vnic_type in _DETACHED_TYPES:
        return guest.running
    return vnic_type not in _WHOLE_DEVICE_TYPES


def _group(
    ports: Iterable[neutron.Port], field: str,
) -> dict[str, list[neutron.Port]]:
    groups = collections.defaultdict(list)
    for port in ports:
        groups[port[field].lower()].append(port)
    return groups
