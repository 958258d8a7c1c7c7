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

"""Release the PCI device and the placement allocation of a deleted port.

What a port asked for is lost with it. So instead of subtracting, this works
out what the remaining ports need and releases the rest, which is safe to
repeat. The caller makes sure that no attach or detach is in flight.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
import typing as ty

from oslo_log import log as logging

from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import constants
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import nics as virt_nics

LOG = logging.getLogger(__name__)

# Bandwidth and packet rate.
PORT_RESOURCE_PREFIXES = ('NET_BW_', 'NET_PACKET_RATE_')


def release(
    compute: ty.Any, nics: virt_nics.NICs,
    context: nova_context.RequestContext, instance: objects.Instance,
    port_id: str, other_rows: list[objects.VirtualInterface],
) -> None:
    """Release what a port held. Its NIC must have left the guest."""
    _release_pci(compute, nics, context, instance, port_id)

    records = nics.records.of(instance.uuid)
    neighbours = (
        {row.uuid for row in other_rows} |
        {vif['id'] for vif in instance.get_network_info()} |
        {record.port_id for record in records if record.vif}
    ) - {record.port_id for record in records if record.gone}
    vif = nics.records.get_vif(instance.uuid, port_id)
    _release_allocation(compute.reportclient, context, instance, port_id,
                        vif and vif['network']['id'], neighbours)


def _release_pci(
    compute: ty.Any, nics: virt_nics.NICs,
    context: nova_context.RequestContext, instance: objects.Instance,
    port_id: str,
) -> None:
    vifs = [record.vif for record in nics.records.of(instance.uuid)]
    slots = {vif['id']: (vif['profile'] or {}).get('pci_slot')
             for vif in [*instance.get_network_info(), *vifs] if vif}
    own_slot = slots.pop(port_id, None)
    addresses = {dev.request_id: dev.address for dev in instance.pci_devices}

    def is_own(request: objects.InstancePCIRequest) -> bool:
        if request.requester_id or request.alias_name:
            return request.requester_id == port_id
        # It was made before requests named their port.
        return (own_slot not in (None, *slots.values()) and
                addresses.get(request.request_id) == own_slot)

    requests = instance.pci_requests.requests if instance.pci_requests else []
    kept = [request for request in requests if not is_own(request)]
    if len(kept) != len(requests):
        instance.pci_requests.requests = kept
        instance.save()

    # Not just that request's device: an attach that failed early has claimed
    # one without ever saving its request.
    wanted = {request.request_id for request in kept}
    for device in instance.pci_devices:
        if (device.request_id not in wanted and
                device.address not in slots.values() and
                device.address not in nics.pci_addresses(instance)):
            LOG.info('Releasing PCI device %(address)s of deleted port '
                     '%(port)s', {'address': device.address, 'port': port_id},
                     instance=instance)
            compute.rt.unclaim_pci_devices(context, device, instance)


def _release_allocation(
    placement: ty.Any, context: nova_context.RequestContext,
    instance: objects.Instance, port_id: str, network_id: str | None,
    neighbours: set[str],
) -> None:
    consumer = placement.get_allocs_for_consumer(context, instance.uuid)
    allocations = consumer['allocations']
    held = [
        (provider, rc) for provider, allocation in allocations.items()
        for rc in allocation['resources']
        if rc.startswith(PORT_RESOURCE_PREFIXES) and
        not any(key.endswith(':' + rc) for key in instance.flavor.extra_specs)]
    if not held:
        return

    needed: collections.Counter = collections.Counter()
    for port in _living_ports(context, instance, neighbours, network_id):
        for provider, resources in _needs(port):
            # The port can name the source of a move that has just begun.
            provider = provider if provider in allocations else None
            for rc, amount in resources.items():
                needed[provider, rc] += amount

    surplus = {}
    for provider, rc in held:
        # A need whose provider is not known is kept on each of them.
        keep = needed[provider, rc] + needed[None, rc]
        resources = allocations[provider]['resources']
        if resources[rc] > keep:
            surplus[provider, rc] = resources.pop(rc) - keep
            if keep:
                resources[rc] = keep
    if not surplus:
        return

    LOG.info('Releasing the allocation of deleted port %(port)s: %(surplus)s',
             {'port': port_id, 'surplus': surplus}, instance=instance)
    consumer['allocations'] = {
        provider: allocation for provider, allocation in allocations.items()
        if allocation['resources']}
    # The consumer generation makes this fail if anyone else wrote meanwhile.
    if not placement.put_allocations(context, instance.uuid, consumer):
        raise exception.AllocationUpdateFailed(
            consumer_uuid=instance.uuid, error=_('Placement refused it.'))


def _living_ports(
    context: nova_context.RequestContext, instance: objects.Instance,
    port_ids: set[str], network_id: str | None,
) -> list[port_presence.Port]:
    """Fetch the ports that exist, or raise if any answer is in doubt."""
    client = neutron.get_client(context, admin=True)
    answers = [port_presence.check(client, port_id, instance.uuid)
               for port_id in sorted(port_ids)]
    seen = {presence for presence, _port in answers}
    ports = [port for _presence, port in answers if port]
    if (port_presence.Presence.UNKNOWN in seen or
            # Without admin rights, resource_request is hidden along with it.
            any(constants.BINDING_HOST_ID not in port for port in ports) or
            (port_presence.Presence.GONE in seen and
             not port_presence.has_witness(client, ports, network_id))):
        raise exception.AllocationUpdateFailed(
            consumer_uuid=instance.uuid,
            error=_('Neutron did not say what the other ports need.'))
    return ports


def _needs(
    port: port_presence.Port,
) -> Iterator[tuple[str | None, dict[str, int]]]:
    """Yield the provider and the resources of each of a port's groups."""
    request = port.get(constants.RESOURCE_REQUEST) or {}
    placed = neutron.get_binding_profile(port).get(constants.ALLOCATION)
    if constants.REQUEST_GROUPS in request:
        providers = placed if isinstance(placed, dict) else {}
        for group in request[constants.REQUEST_GROUPS]:
            yield providers.get(group['id']), group['resources']
    elif request:
        yield placed if isinstance(placed, str) else None, request['resources']
