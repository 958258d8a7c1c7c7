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

from collections.abc import Iterator
import typing as ty

from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import model as network_model
from nova import objects
from nova.virt import vif_records

HYBRID = network_model.VIF_DETAILS_OVS_HYBRID_PLUG
# A trunk's parent port is plugged into a bridge of its own.
TRUNK_BRIDGE_PREFIX = 'tbr-'


def _guesses(
    records: vif_records.VIFRecords, row: objects.VirtualInterface,
) -> Iterator[network_model.VIF]:
    """Model the VIF on another OVS port of this host, likeliest first."""
    name = ('tap' + row.uuid)[:network_model.NIC_NAME_LEN]
    others = [record for record in records.all() if record.port_id != row.uuid]
    if any(name == ('tap' + other.port_id)[:len(name)] for other in others):
        return
    for other in others:
        model = other.vif
        if (model is not None and
                model['type'] == network_model.VIF_TYPE_OVS and
                model['vnic_type'] == network_model.VNIC_TYPE_NORMAL and
                not (model['network']['bridge'] or '').startswith(
                    TRUNK_BRIDGE_PREFIX)):
            hybrid = model.is_hybrid_plug_enabled()
            for plug in (hybrid, not hybrid):
                yield network_model.VIF(**dict(
                    model, id=row.uuid, ovs_interfaceid=row.uuid,
                    address=row.address, devname=name, profile={},
                    details={**model['details'], HYBRID: plug}))
            return


def _has_unexplained_nic(
    nics: ty.Any, instance: objects.Instance, row: objects.VirtualInterface,
) -> bool:
    if nics.has_stray_mac(instance, row.uuid, row.address):
        return True
    # A PF is passed through with no MAC.
    requests = {
        request.request_id for request in instance.pci_requests.requests
        if request.requester_id == row.uuid}
    return any(device.request_id in requests and
               device.address in nics.pci_addresses(instance)
               for device in instance.pci_devices)


def adopt(
    nics: ty.Any, context: nova_context.RequestContext,
    instance: objects.Instance, port_id: str,
) -> None:
    """Record the port's VIF, if it has none and can have left anything.

    :raises: DeviceDetachFailed if the guest has a NIC that may be the port's
        but cannot be proved to be
    """
    if nics.records.get_vif(instance.uuid, port_id) is not None:
        return
    row = objects.VirtualInterface.get_by_uuid(context, port_id)
    if row is None or row.instance_uuid != instance.uuid:
        return
    guesses = list(_guesses(nics.records, row))
    proved = [vif for vif in guesses if nics.in_guest(instance, vif)]
    if not proved and _has_unexplained_nic(nics, instance, row):
        raise exception.DeviceDetachFailed(
            device=row.address,
            reason=_('Its VIF type cannot be identified. Hard reboot the '
                     'instance to remove it, then check the host for '
                     'devices that are named after the port.'))
    # A hard reboot drops the NIC but keeps the OVS port, so unplug even if
    # the guest has nothing. That does no harm if there is no such port.
    if guesses:
        nics.records.save(instance.uuid, port_id, (proved or guesses)[0])
