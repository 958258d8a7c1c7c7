# SPDX-License-Identifier: Apache-2.0

"""Take one look at a host: list where it and Neutron disagree."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from collections.abc import Iterator
import dataclasses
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
_CHECK_OWNER = (
    'The NIC still works. Unless Neutron is wrong, as after a restore from a '
    'backup, hard-reboot this server.')


class _Attachment(ty.NamedTuple):
    """A guest's NIC and its port's id, which is '' if nothing names it."""

    guest: model.Guest
    nic: model.Nic
    port_id: str

    def finding(
        self, problem: model.Problem, detail: str, **more: ty.Any,
    ) -> model.Finding:
        return model.Finding(
            problem, self.guest.uuid, self.port_id, self.nic.mac,
            self.nic.device, self.guest.name, detail, **more)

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
        self.owned = _group(self.ports, 'device_id')
        self._attachments = self._identify_nics()
        # The NICs that match none of their server's ports in Neutron.
        self._strays = [
            each for each in self._attachments
            if not any(port['id'] == each.port_id
                       for port in self.owned[each.guest.uuid])]
        # The ports of those NICs and of unused OVS ports, if they exist.
        self._others = api.ports_by_id(
            {each.port_id for each in self._strays if each.port_id} |
            {plug.port_id for plug in self._plugs})
        # Unless Neutron knows our name for this host, every port would seem to
        # be bound to another host.
        self.knows_host = not (self.ports or self._others) or me.confirm(
            [*self.ports, *self._others.values()])

    def _identify_nics(self) -> list[_Attachment]:
        named, nameless = [], []
        for guest in self.guests:
            ports = list(self.owned[guest.uuid])
            for nic in guest.nics:
                port_id = self._host.port_of(guest, nic, ports)
                if port_id:
                    # Bonded VFs share a MAC. Move this port to the end, so
                    # that the next VF matches a different one.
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
        """Tell whether a port that Neutron does not show is really missing.

        Another cloud's Neutron, or an account that is no admin, would hide
        healthy ports too. So require admin-only data about this host.
        """
        if not (self._attachments or self._plugs or self.ports):
            return True  # There is no NIC or port to report.
        if _shows_binding([*self.ports, *self._others.values()]):
            return True
        rest = set(self._host.guests) - {guest.uuid for guest in self.guests}
        if rest and _shows_binding(self._api.ports_of(rest)):
            return True
        if ovsdb and any(map(self._api.shows_provider, ovsdb.network_ids())):
            return True
        return self._has_agent_witness(ovsdb)

    def _has_agent_witness(self, ovsdb: switch.Switch | None) -> bool:
        # Another cloud may have an agent on a host of the same name. So trust
        # an agent only if this cloud's Nova lists the host, or it has no NICs.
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

    def _wiring(self, each: _Attachment) -> model.Wiring:
        plug = self._host.plug_of(each.port_id)
        if plug is None or plug.server != each.guest.uuid:
            return model.Wiring.UNKNOWN
        # The switch may cut off a stopped guest's healthy port too, so only
        # CONNECTED says anything about a NIC that is not live.
        if each.nic.live or plug.wiring is model.Wiring.CONNECTED:
            return plug.wiring
        return model.Wiring.UNKNOWN

    def untagged_plugs(self) -> Iterator[model.Finding]:
        dead = switch.DEAD_VLAN
        for each in self._attachments:
            plug = self._host.plug_of(each.port_id)
            if (plug and not each.guest.held and
                    self._wiring(each) is model.Wiring.UNTAGGED):
                yield each.finding(
                    model.Problem.OVS_UNTAGGED,
                    "Live NIC with no VLAN. It receives other networks' "
                    "frames.",
                    advice=(
                        f'Cut it off now: ovs-vsctl set Port '
                        f'{shlex.quote(plug.name)} tag={dead} vlan_mode=trunk '
                        f'trunks={dead}. Then set [os_vif_ovs] isolate_vif.'),
                    # If the port exists, the OVS agent may be about to tag it.
                    slow=each not in self._strays)

    def stray_nics(self) -> Iterator[model.Finding]:
        for each in self._strays:
            nic = each.describe()
            if not each.port_id:
                yield each.finding(
                    model.Problem.PORT_UNKNOWN, f'{nic} that matches no port.')
                continue
            port = self._api.confirm(each.port_id)
            if port is None:
                yield self._missing_port(each)
            elif not port['device_id']:
                yield self._disowned_port(each, port)
            elif port['device_id'] != each.guest.uuid:
                works = self._wiring(each) is model.Wiring.CONNECTED
                yield each.finding(
                    model.Problem.PORT_FOREIGN,
                    f'{nic} of a port of {port["device_id"]}.',
                    advice=_CHECK_OWNER if works else '', fragile=works)

    def _missing_port(self, stray: _Attachment) -> model.Finding:
        """Tell a deleted port from one that Neutron's database has lost.

        On a delete, OVN or the OVS agent disconnects the OVS port. After a
        restore from a backup nobody tells them, so it stays connected.
        """
        nic, wiring = stray.describe(), self._wiring(stray)
        remove = (
            f'vifguard sweep --approve {stray.port_id} on a patched Nova, or '
            f'hard-reboot the server.')
        if wiring is model.Wiring.CONNECTED:
            state = 'working' if stray.nic.live else 'connected'
            return stray.finding(
                model.Problem.PORT_FORGOTTEN,
                f'{nic} of a forgotten port, still {state}: Neutron lacks '
                f'the port, but the switch has not seen it deleted.',
                advice=(
                    'Do not reboot, start or move the server. Restore the '
                    'port from a newer backup of Neutron, or attach a new '
                    'port to take over its traffic.'),
                fragile=True)
        if wiring is model.Wiring.UNKNOWN:
            return stray.finding(
                model.Problem.PORT_GONE,
                f'{nic} of a port that Neutron lacks. If Neutron was restored '
                f'from a backup, the NIC may still be needed.',
                advice=f'Only if the port was deleted: run {remove}')
        return stray.finding(
            model.Problem.PORT_GONE, f'{nic} of a deleted port.',
            advice=f'Run {remove}')

    def _disowned_port(
        self, stray: _Attachment, port: neutron.Port,
    ) -> model.Finding:
        finding = stray.finding(
            model.Problem.PORT_DISOWNED,
            f'{stray.describe()} of a port with no device_id.',
            revision=port.get('revision_number'))
        if self._me.holds(port):
            bind = ''
        elif self.knows_host and not port.get('binding:host_id'):
            # As after a restore to a time before the attach.
            bind = f'--host {shlex.quote(self._me.name)} '
        else:
            return finding
        return dataclasses.replace(
            finding,
            advice=(
                f'To keep the NIC: openstack port set --device '
                f'{stray.guest.uuid} --device-owner compute:nova {bind}'
                f'{port["id"]}. To drop it, hard-reboot the server.'),
            fragile=self._wiring(stray) is model.Wiring.CONNECTED)

    def mismatches(self) -> Iterator[model.Finding]:
        ports = {(port['device_id'], port['id']): port for port in self.ports}
        for each in self._attachments:
            port = ports.get((each.guest.uuid, each.port_id))
            if port is None:
                continue
            if port['mac_address'].lower() != each.nic.mac:
                yield each.finding(
                    model.Problem.MAC_DIFFERS,
                    f'{each.describe()} whose port has the MAC '
                    f'{port["mac_address"]}.')
            if not port_types.fits(port, each.nic):
                host = port.get('binding:host_id') or self._me.name
                yield each.finding(
                    model.Problem.VNIC_TYPE_DIFFERS,
                    f'{each.describe()} of type {each.nic.kind}, whose port '
                    f'has the vnic_type {port["binding:vnic_type"]}.',
                    # Neutron will not change the vnic_type of a bound port.
                    advice=(
                        f'Do not reboot. Run openstack port unset --host '
                        f'{port["id"]}, then openstack port set --vnic-type '
                        f'{port_types.usual_vnic_type(each.nic)} --host '
                        f'{shlex.quote(host)} {port["id"]}'))

    def unused_plugs(self) -> Iterator[model.Finding]:
        for plug in self._plugs:
            port = (
                self._others.get(plug.port_id) or
                self._api.confirm(plug.port_id))
            guest = self._host.guests.get(plug.server)
            if port is None:
                problem = model.Problem.OVS_LEFTOVER
                whose = 'a port that Neutron lacks. ' + (
                    'Nothing proves that the port was deleted: with --delete, '
                    'you are the proof.' if guest
                    else 'Its guest has left this host.')
            elif self.knows_host and self._me.has_left(port):
                problem = model.Problem.OVS_STALE
                whose = f'a port on {port["binding:host_id"]}.'
            else:
                continue
            yield model.Finding(
                problem, plug.server, plug.port_id, plug.mac, plug.name,
                guest.name if guest else '', f'Unused OVS port of {whose}')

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
                    advice=_FREE_PORT if port_types.is_unbound(port) else '',
                    slow=True)

    def _local_ports(self) -> list[neutron.Port]:
        """Return the guests' ports, less those bound to another host."""
        if self.knows_host:
            here = [port for port in self.ports if self._me.holds(port)]
        else:
            # Take the host's name from the bindings of its live NICs' ports.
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
