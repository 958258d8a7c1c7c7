# SPDX-License-Identifier: Apache-2.0

"""Find the NICs that disagree with Neutron, and the ports that lack one."""

from __future__ import annotations

import collections
from collections.abc import Iterator
import shlex

from vifguard.audit import look as looks
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import port_types

# Nova cannot start a guest with an unbound port, so a reboot could lose it.
_FREE_PORT = (
    "The port is not bound, so do not reboot. Clear its device_id and "
    "device_owner, then attach it.")
_CHECK_OWNER = (
    'The NIC still works. Unless Neutron is wrong, as after a restore from a '
    'backup, hard-reboot this server.')
_RESTORE_PORT = (
    'Do not reboot, start or move the server. Restore the port from a newer '
    'backup of Neutron, or attach a new port to take over its traffic.')


def duplicate_macs(look: looks.Look) -> Iterator[model.Finding]:
    # Within one guest only: a MAC is unique per network, not per host.
    groups = collections.defaultdict(list)
    for each in look.attachments:
        groups[each.guest.uuid, each.nic.mac].append(each)
    for group in groups.values():
        own_ports = {each.port_id for each in group if look.own_port(each)}
        if len(own_ports) == len(group):
            continue  # Each NIC has a port of its own.
        live = [each for each in group if each.nic.live]
        persistent = [each for each in group if each.nic.persistent]
        if len(live) > 1 or len(persistent) > 1:
            for each in group:
                yield each.finding(
                    model.Problem.DUPLICATE_MAC,
                    f'{len(group)} NICs of this server have this MAC.')


def stray_nics(look: looks.Look) -> Iterator[model.Finding]:
    for stray in look.strays:
        if not stray.port_id:
            yield stray.finding(
                model.Problem.PORT_UNKNOWN,
                f'{stray.describe()} that matches no port.')
            continue
        port = look.api.confirm(stray.port_id)
        if port is None:
            yield _missing_port(look, stray)
        elif not port['device_id']:
            yield _disowned_port(look, stray, port)
        elif port['device_id'] != stray.guest.uuid:
            works = look.wiring(stray) is model.Wiring.CONNECTED
            yield stray.finding(
                model.Problem.PORT_FOREIGN,
                f'{stray.describe()} of a port of {port["device_id"]}.',
                _CHECK_OWNER if works else '', fragile=works)


def _missing_port(look: looks.Look, stray: looks.Attachment) -> model.Finding:
    """Tell a deleted port from one that Neutron's database has lost.

    On a delete, OVN or the OVS agent disconnects the OVS port. After a
    restore from a backup nobody tells them, so it stays connected.
    """
    nic, wiring = stray.describe(), look.wiring(stray)
    if wiring is model.Wiring.CONNECTED:
        state = 'working' if stray.nic.live else 'connected'
        return stray.finding(
            model.Problem.PORT_FORGOTTEN,
            f'{nic} of a forgotten port, still {state}: Neutron lacks the '
            f'port, but the switch has not seen it deleted.',
            _RESTORE_PORT, fragile=True)

    remedy = look.collector.how_to_remove(stray.port_id)
    if (wiring is model.Wiring.UNKNOWN and
            not look.collector.acts_on_proof(stray.port_id)):
        return stray.finding(
            model.Problem.PORT_GONE,
            f'{nic} of a port that Neutron lacks. If Neutron was restored '
            f'from a backup, the NIC may still be needed.',
            f'Only if the port was deleted: {remedy}')
    return stray.finding(
        model.Problem.PORT_GONE, f'{nic} of a deleted port.', remedy)


def _disowned_port(
    look: looks.Look, stray: looks.Attachment, port: neutron.Port,
) -> model.Finding:
    give_back = (
        f'openstack port set --device {stray.guest.uuid} --device-owner '
        f'compute:nova')
    if look.me.holds(port):
        command = f'{give_back} {port["id"]}'
    elif look.knows_host and not neutron.bound_host(port):
        # As after a restore to a time before the attach.
        command = (
            f'{give_back} --host {shlex.quote(look.me.name)} {port["id"]}')
    else:
        command = ''  # The port is another host's by now.

    advice, fragile = '', False
    if command:
        advice = (
            f'To keep the NIC: {command}. To drop it, hard-reboot the server.')
        fragile = look.wiring(stray) is model.Wiring.CONNECTED
    return stray.finding(
        model.Problem.PORT_DISOWNED,
        f'{stray.describe()} of a port with no device_id.', advice,
        revision=port.get('revision_number'), fragile=fragile)


def mismatches(look: looks.Look) -> Iterator[model.Finding]:
    for each in look.attachments:
        port = look.own_port(each)
        if port is None:
            continue
        if port['mac_address'].lower() != each.nic.mac:
            yield each.finding(
                model.Problem.MAC_DIFFERS,
                f'{each.describe()} whose port has the MAC '
                f'{port["mac_address"]}.')
        if not port_types.fits(port, each.nic):
            host = neutron.bound_host(port) or look.me.name
            yield each.finding(
                model.Problem.VNIC_TYPE_DIFFERS,
                f'{each.describe()} of type {each.nic.kind}, whose port has '
                f'the vnic_type {port["binding:vnic_type"]}.',
                # Neutron will not change the vnic_type of a bound port.
                f'Do not reboot. Run openstack port unset --host '
                f'{port["id"]}, then openstack port set --vnic-type '
                f'{port_types.usual_vnic_type(each.nic)} --host '
                f'{shlex.quote(host)} {port["id"]}')


def missing_nics(look: looks.Look) -> Iterator[model.Finding]:
    present = {
        (each.guest.uuid, each.port_id) for each in look.attachments
        if each.nic.live or not each.guest.running}
    for port in look.local_ports():
        guest = look.host.guests[port['device_id'].lower()]
        if (guest.uuid, port['id']) in present:
            continue
        if port_types.needs_nic(port, guest):
            yield model.Finding(
                model.Problem.NIC_MISSING, server=guest.uuid, name=guest.name,
                port=port['id'], mac=port['mac_address'], device='',
                detail='Attached port with no NIC in the guest.',
                advice=_FREE_PORT if port_types.is_unbound(port) else '',
                slow=True)
