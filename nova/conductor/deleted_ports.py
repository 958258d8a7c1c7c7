# SPDX-License-Identifier: Apache-2.0

"""Forget the deleted ports of an instance that no compute host looks after.

The scheduler asks Neutron about each cached port, and fails on a deleted one.
An offloaded instance, or one whose host is down, would be refused for good.
"""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import typing as ty

from oslo_log import log as logging

from nova.compute.interfaces import activity
from nova.compute.interfaces import leftovers
from nova.compute.interfaces import proof
import nova.conf
from nova import exception
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova import servicegroup

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)


def _cached_vif(instance: objects.Instance, port_id: str | None) -> ty.Any:
    return {vif['id']: vif for vif in instance.get_network_info()}.get(port_id)


@activity.swallow_errors()
def forget_on_event(instances: dict[str, objects.Instance],
                    events: list[dict[str, ty.Any]]) -> None:
    """In nova-api, handle the port deletes that no host will hear of."""
    ports = port_presence.Ports()
    for event in events:
        instance = instances.get(event['server_uuid'])
        if not (event['name'] == 'network-vif-deleted' and instance and
                not instance.task_state and
                _cached_vif(instance, event.get('tag'))):
            continue
        # A host that is up writes the cache itself, under a lock of its own.
        if instance.host and servicegroup.API().service_is_up(
            objects.Service.get_by_compute_host(
                instance._context, instance.host)
        ):
            continue
        dead = proof.judge(ports, event['tag'], proof.Proof.EVENT)
        if dead:
            _forget(dead, instance.uuid, instance._context)


@contextlib.contextmanager
def scheduling(instance: objects.Instance) -> Iterator[None]:
    """Surround the scheduling of an unshelve or an evacuation.

    If it fails on a port that is proven deleted, the next try succeeds.
    """
    try:
        yield
    except exception.PortNotFound:
        if CONF.compute.orphaned_interface_action == 'reap':
            _forget_if_younger_port_survives(instance)
        raise


@activity.swallow_errors()
def _forget_if_younger_port_survives(instance: objects.Instance) -> None:
    ports = port_presence.Ports()
    cached = {vif['id'] for vif in instance.get_network_info()}
    rows = [row for row in objects.VirtualInterfaceList.get_by_instance_uuid(
        instance._context, instance.uuid) if row.uuid in cached]
    created = proof.creation_times(ports.among(row.uuid for row in rows))
    # A missing port has no creation time, so use its row's, which is later.
    # The attach of a younger port rebuilt the cache from Neutron. So if both
    # are cached, the missing port still existed after the younger was made.
    for row in rows:
        if row.uuid not in created and proof.younger_port_survives(
                ports, row.uuid, row.created_at.timestamp(), created):
            dead = proof.judge(ports, row.uuid, proof.Proof.YOUNGER_PORT)
            if dead:
                _forget(dead, instance.uuid, instance._context, busy=True)


def _forget(dead: proof.Dead, instance_uuid: str, context: ty.Any,
            busy: bool = False) -> None:
    """:param busy: whether the task state is the caller's own"""
    instance = objects.Instance.get_by_uuid(
        context, instance_uuid, expected_attrs=['info_cache'])
    vif = _cached_vif(instance, dead.port_id)
    if vif is None or (instance.task_state and not busy):
        return
    LOG.info('Forgetting deleted port %s (proof: %s)', dead.port_id,
             dead.proof.value, instance=instance)
    neutron.API().remove_cached_vif(context, instance, vif)
    # A host that comes back needs the row and the request to free a VF.
    if instance.host and leftovers.is_vf(vif):
        return
    leftovers.drop_device_metadata(dead, instance)
    leftovers.drop_pci_requests(dead, instance)
    row = objects.VirtualInterface.get_by_uuid(context, dead.port_id)
    if row and row.instance_uuid == instance.uuid:
        row.destroy()
