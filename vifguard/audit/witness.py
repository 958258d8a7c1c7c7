# SPDX-License-Identifier: Apache-2.0

"""Decide whether a port that Neutron does not show is really missing.

Another cloud's Neutron, or an account that is no admin, would hide healthy
ports too. So the audit requires a witness: admin-only data about this host.
"""

from __future__ import annotations

from collections.abc import Iterable

from vifguard.audit import look as looks
from vifguard.audit import neutron
from vifguard.audit import switch

MISSING = (
    'Cannot tell which ports are gone: Neutron shows no admin-only field of '
    'any port or network of this host, and no agent that vouches for it. It '
    'may be the wrong Neutron, or the account may lack admin rights.')


def is_believable(look: looks.Look, ovsdb: switch.Switch | None) -> bool:
    if not (look.attachments or look.unused_plugs or look.ports):
        return True  # There is no NIC or port to report.
    if _shows_binding([*look.ports, *look.other_ports.values()]):
        return True
    if _shows_binding(look.ports_of_other_guests()):
        return True
    if ovsdb and any(map(look.api.shows_provider, ovsdb.network_ids())):
        return True
    return _shows_agent(look, ovsdb)


def _shows_binding(ports: Iterable[neutron.Port]) -> bool:
    return any(neutron.bound_host(port) for port in ports)


def _shows_agent(look: looks.Look, ovsdb: switch.Switch | None) -> bool:
    # Another cloud may have an agent on a host of the same name. So trust an
    # agent only if this cloud's Nova lists the host, or the host has no NICs.
    has_nics = any(guest.nics for guest in look.host.guests.values())
    if has_nics and not look.me.listed:
        return False
    chassis = ovsdb.chassis() if ovsdb else ''
    agents = look.me.agents()
    return chassis in agents if chassis else bool(agents)
