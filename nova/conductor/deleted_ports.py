# SPDX-License-Identifier: Apache-2.0

"""Forget the deleted ports of an instance that is on no compute host.

nova-api drops the events of such an instance, so its deleted port stays in
the info cache. The scheduler asks Neutron about each cached port, and would
refuse to unshelve the instance for good.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
import typing as ty

from oslo_log import log as logging

from nova.compute.interfaces import activity
from nova.compute.interfaces import leftovers
from nova.compute.interfaces import proof
from nova.network import neutron
from nova.network import port_presence
from nova import objects

LOG = logging.getLogger(__name__)


def forget_on_event(instances: Mapping[str, objects.Instance],
                    events: Iterable[Mapping[str, ty.Any]]) -> None:
    """In nova-api, handle the port deletes that no host will hear of."""
    ports = port_presence.Ports()
    for event in events:
        instance = instances.get(event['server_uuid'])
        if instance and event['name'] == 'network-vif-deleted':
            with activity.swallow_errors():
                _forget(ports, instance, event.get('tag', ''))


def _can_forget(instance: objects.Instance, port_id: str) -> bool:
    # A host writes the cache under a lock that we cannot take from here. One
    # that is down still needs the VIF, to take the NIC out when it is back.
    if instance.host or instance.task_state:
        return False
    return any(vif['id'] == port_id for vif in instance.get_network_info())


def _forget(ports: port_presence.Ports, instance: objects.Instance,
            port_id: str) -> None:
    if not _can_forget(instance, port_id):
        return
    # One request for each port is enough: few events get this far, and only
    # a 404 for the port itself says that it is gone.
    dead = proof.judge(ports, port_id, proof.Proof.EVENT)
    if not dead:
        return

    # An unshelve may have begun while Neutron answered.
    context = instance._context
    instance = objects.Instance.get_by_uuid(
        context, instance.uuid, expected_attrs=['info_cache'])
    if not _can_forget(instance, port_id):
        return

    LOG.info('Forgetting deleted port %s', port_id, instance=instance)
    neutron.API().remove_cached_vif(context, instance, port_id)
    leftovers.drop_device_metadata(dead, instance)
    leftovers.drop_pci_requests(dead, instance)
    row = objects.VirtualInterface.get_by_uuid(context, port_id)
    if row and row.instance_uuid == instance.uuid:
        row.destroy()
