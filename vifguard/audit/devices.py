# SPDX-License-Identifier: Apache-2.0

"""Remove the kernel devices that os-vif made for an OVS port."""

from __future__ import annotations

import typing as ty

from vifguard.audit import model
from vifguard.audit import text
from vifguard import errors

if ty.TYPE_CHECKING:
    import pyroute2 as pyroute2_types


def remove(plug: model.Plug) -> None:
    """Remove an OVS port's tap or hybrid plug, if it has either."""
    stem = model.port_stem(plug.port_id)
    if plug.name == 'qvo' + stem:
        remover = _remove_hybrid
    elif plug.name == 'tap' + stem:
        remover = _remove_tap
    else:
        return

    try:
        import pyroute2
    except ImportError as exc:
        raise errors.Error(text.missing_library(exc))
    try:
        with pyroute2.IPRoute() as netlink:
            remover(netlink, stem)
    except (pyroute2.NetlinkError, OSError) as exc:
        raise errors.Error(f'Cannot remove its devices: {text.cause(exc)}')


def _remove_tap(netlink: pyroute2_types.IPRoute, stem: str) -> None:
    for tap in netlink.link_lookup(ifname='tap' + stem):
        # A tap has a carrier for as long as a process has it open.
        if netlink.get_links(tap)[0].get_attr('IFLA_CARRIER'):
            raise errors.Error(f'tap{stem} is in use.')
        netlink.link('del', index=tap)


def _remove_hybrid(netlink: pyroute2_types.IPRoute, stem: str) -> None:
    for bridge in netlink.link_lookup(ifname='qbr' + stem):
        members = {
            link.get_attr('IFLA_IFNAME') for link in netlink.get_links()
            if link.get_attr('IFLA_MASTER') == bridge}
        strangers = members - {'qvb' + stem}
        if strangers:
            raise errors.Error(
                f'qbr{stem} still holds '
                f'{text.cause(", ".join(sorted(strangers)))}.')
        netlink.link('del', index=bridge)
    # Deleting one end of a veth pair deletes the other.
    for veth in netlink.link_lookup(ifname='qvo' + stem):
        netlink.link('del', index=veth)
