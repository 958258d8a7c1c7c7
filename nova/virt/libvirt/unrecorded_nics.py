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

"""Work out the VIF of a deleted port that this host has no record of.

All that is left of it is its virtual_interfaces row: an id and a MAC. That
is enough for plain and hybrid OVS, whose devices are named after the port.
"""

from __future__ import annotations

from collections.abc import Iterable

from nova.network import model as network_model
from nova import objects

# A trunk's parent port is plugged into a bridge of its own.
TRUNK_BRIDGE_PREFIX = 'tbr-'


def guess(
    row: objects.VirtualInterface, known: Iterable[network_model.VIF],
) -> network_model.VIF | None:
    """Model the VIF on another OVS port of this host, if there is one."""
    name = ('tap' + row.uuid)[:network_model.NIC_NAME_LEN]
    model = None
    for vif in known:
        if name == ('tap' + vif['id'])[:len(name)]:
            # The ids begin alike, so the devices may be that port's.
            return None
        if (vif['type'] == network_model.VIF_TYPE_OVS and
                vif['vnic_type'] == network_model.VNIC_TYPE_NORMAL and
                not (vif['network']['bridge'] or '').startswith(
                    TRUNK_BRIDGE_PREFIX)):
            model = vif
    if model is None:
        return None
    return network_model.VIF(**dict(
        model, id=row.uuid, ovs_interfaceid=row.uuid, address=row.address,
        devname=name, profile={}))
