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

"""Remove the Linux bridge and veth pair of a hybrid plug."""

import typing as ty

from vifguard.audit import model
from vifguard.audit import text
from vifguard import errors


def remove(plug: model.Plug) -> None:
    """Remove what is left of them. Other kinds of plug have none."""
    stem = model.port_stem(plug.port_id)
    if plug.name != 'qvo' + stem:
        return

    import pyroute2

    try:
        with pyroute2.IPRoute() as netlink:
            _remove(netlink, stem)
    except (pyroute2.NetlinkError, OSError) as exc:
        raise errors.Error(
            f'Cannot remove qbr{stem} and its veth pair: {text.cause(exc)}')


def _remove(netlink: ty.Any, stem: str) -> None:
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
