# SPDX-License-Identifier: Apache-2.0

"""Find the OVS ports that are untagged, unused or missing."""

from __future__ import annotations

from collections.abc import Iterator
import shlex

from vifguard.audit import look as looks
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import port_types
from vifguard.audit import switch


def untagged_plugs(look: looks.Look) -> Iterator[model.Finding]:
    for each in look.attachments:
        plug = look.plug_of(each)
        if plug is None or plug.wiring is not model.Wiring.UNTAGGED:
            continue
        advice = (
            f'Cut it off now: ovs-vsctl set Port {shlex.quote(plug.name)} '
            f'tag={switch.DEAD_VLAN} vlan_mode=trunk '
            f'trunks={switch.DEAD_VLAN}.')
        if not look.own_port(each) and each.port_id not in look.other_ports:
            # Nothing will ever tag it, so even a guest that is not running
            # would hear other networks once it resumes.
            yield each.finding(
                model.Problem.OVS_UNTAGGED,
                f'{each.describe()} with no VLAN, whose port Neutron does not '
                f"show. It receives other networks' frames.",
                f'{advice} On the host, vifguard audit --delete does that.')
        elif each.nic.live and not each.guest.held:
            yield each.finding(
                model.Problem.OVS_UNTAGGED,
                "Live NIC with no VLAN. It receives other networks' frames.",
                f"{advice} Then check Neutron's OVS agent.",
                # The agent may be about to tag it.
                slow=look.own_port(each) is not None)


def unused_plugs(look: looks.Look) -> Iterator[model.Finding]:
    for plug in look.unused_plugs:
        port = (
            look.other_ports.get(plug.port_id) or
            look.api.confirm(plug.port_id))
        guest = look.host.guests.get(plug.server)
        if port is None:
            problem = model.Problem.OVS_LEFTOVER
            detail = 'Unused OVS port of a port that Neutron lacks. '
            if guest:
                detail += (
                    'Nothing here proves that the port was deleted: with '
                    '--delete, you are the proof.')
            else:
                detail += 'Its guest has left this host.'
        elif look.knows_host and look.me.has_left(port):
            problem = model.Problem.OVS_STALE
            detail = (
                f'Unused OVS port of a port on {neutron.bound_host(port)}.')
        else:
            continue
        yield model.Finding(
            problem, server=plug.server, name=guest.name if guest else '',
            port=plug.port_id, mac=plug.mac, device=plug.name, detail=detail)


def missing_plugs(
    look: looks.Look, ovsdb: switch.Switch,
) -> Iterator[model.Finding]:
    local = {port['id'] for port in look.local_ports()}
    for each in look.attachments:
        port = look.own_port(each)
        if port is None or port['id'] not in local or not each.nic.live:
            continue
        if (port_types.needs_ovs_port(port) and
                look.host.plug_of(port['id']) is None and
                not ovsdb.has_port(port['id'])):
            yield each.finding(
                model.Problem.OVS_MISSING,
                'Live NIC with no OVS port, and so no traffic.')
