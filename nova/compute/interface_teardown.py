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

"""Remove every trace of a deleted port from an instance and from this host.

Every step can be repeated, and the port's mark in the VIF records goes last.
So a teardown can stop anywhere, and is then simply run again.
"""

from __future__ import annotations

import typing as ty

from oslo_concurrency import lockutils
from oslo_log import log as logging

from nova.compute import interface_locks
from nova.compute import port_resources
from nova.compute import utils as compute_utils
from nova.compute import vm_states
from nova import context as nova_context
from nova import exception
from nova.network import model as network_model
from nova.network import neutron
from nova import objects
from nova.virt import nics as virt_nics

LOG = logging.getLogger(__name__)

# In these states a NIC that we removed would come back: from the network info
# that the build is using, from saved memory, or from the XML for unrescue.
GUEST_IS_ELSEWHERE = (
    vm_states.BUILDING, vm_states.SUSPENDED, vm_states.RESCUED)


def load(
    context: nova_context.RequestContext, instance_uuid: str,
) -> objects.Instance | None:
    try:
        return objects.Instance.get_by_uuid(
            context, instance_uuid,
            expected_attrs=['info_cache', 'flavor', 'system_metadata',
                            'device_metadata', 'pci_devices', 'pci_requests'])
    except exception.InstanceNotFound:
        return None


def _may_be_moving(instance: objects.Instance) -> bool:
    return bool(instance.task_state) or instance.vm_state == vm_states.RESIZED


def has_left(instance: objects.Instance | None, host: str) -> bool:
    """Tell whether the instance is deleted, or is settled on another host."""
    return instance is None or (
        instance.host not in (host, None) and not _may_be_moving(instance))


class Teardown:

    def __init__(
        self, compute: ty.Any, nics: virt_nics.NICs,
        accounting: interface_locks.AccountingLock,
    ) -> None:
        self._compute = compute
        self._nics = nics
        self._records = nics.records
        self._accounting = accounting

    def run(
        self, context: nova_context.RequestContext, instance_uuid: str,
        port_id: str,
    ) -> bool:
        """Tear a port down. Return False if part of that has to wait."""
        # An attach by network may be working on this very port.
        with interface_locks.port(instance_uuid, None):
            pass
        with interface_locks.port(instance_uuid, port_id):
            # Loaded only now: the last holder of the lock has changed it.
            instance = load(context, instance_uuid)
            if has_left(instance, self._compute.host):
                self._hand_over(context, instance, instance_uuid, port_id)
            elif not (self._clear_guest(context, instance, port_id) and
                      self._clear_accounts(context, instance_uuid, port_id)):
                return False
            self._records.forget(instance_uuid, port_id)
        LOG.info('Finished cleaning up after deleted port %s', port_id,
                 instance_uuid=instance_uuid)
        return True

    def remove_nic(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str,
    ) -> None:
        vif = self._records.get_vif(instance.uuid, port_id)
        with interface_locks.mac(instance.uuid, vif and vif['address']):
            self._nics.remove(context, instance, port_id)

    def _is_at_rest(self, instance: objects.Instance) -> bool:
        # With no host it is offloaded, and nobody else will see to it.
        return (instance.host in (self._compute.host, None) and
                not instance.task_state and
                instance.vm_state not in GUEST_IS_ELSEWHERE)

    def _hand_over(
        self, context: nova_context.RequestContext,
        instance: objects.Instance | None, instance_uuid: str, port_id: str,
    ) -> None:
        vif = self._records.get_vif(instance_uuid, port_id)
        if vif is not None:
            self._nics.abandon(
                instance or objects.Instance(uuid=instance_uuid, id=0), vif)
        if instance is not None:
            # During a live migration only the source host gets the event.
            event = objects.InstanceExternalEvent(
                instance_uuid=instance_uuid, name='network-vif-deleted',
                tag=port_id, status='completed', data={})
            self._compute.compute_rpcapi.external_instance_event(
                context, [instance], [event])

    def _clear_guest(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str,
    ) -> bool:
        for vif in instance.get_network_info():
            if vif['id'] == port_id:
                if not self._records.get_vif(instance.uuid, port_id):
                    self._records.save(instance.uuid, port_id, vif)
                # Even if the NIC has to stay for now: a dead port in the
                # cache makes moves fail.
                self._drop_from_cache(context, instance, port_id)
        if not self._is_at_rest(instance):
            return False
        self.remove_nic(context, instance, port_id)
        return True

    def _drop_from_cache(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str,
    ) -> None:
        with lockutils.lock('refresh_cache-%s' % instance.uuid):
            compute_utils.refresh_info_cache_for_instance(context, instance)
            cached = instance.get_network_info()
            others = [vif for vif in cached if vif['id'] != port_id]
            if len(others) != len(cached):
                neutron.update_instance_cache_with_nw_info(
                    self._compute.network_api, context, instance,
                    nw_info=network_model.NetworkInfo(others))

    def _clear_accounts(
        self, context: nova_context.RequestContext, instance_uuid: str,
        port_id: str,
    ) -> bool:
        with self._accounting.exclusive_if_free(instance_uuid) as free:
            # An operation that began while we waited for the guest may have
            # kept a copy of the NIC, so look at the state again.
            instance = load(context, instance_uuid) if free else None
            if (instance is None or not self._is_at_rest(instance) or
                    _may_be_moving(instance)):
                return False
            # A refresh that was under way can have put the port back.
            self._drop_from_cache(context, instance, port_id)
            rows = objects.VirtualInterfaceList.get_by_instance_uuid(
                context, instance_uuid)
            other_rows = [row for row in rows if row.uuid != port_id]
            _prune_device_metadata(instance, other_rows)
            port_resources.release(
                self._compute, self._nics, context, instance, port_id,
                other_rows)
            for row in rows:
                if row.uuid == port_id:
                    row.destroy()
            self._nics.update_metadata(instance)
        return True


def _prune_device_metadata(
    instance: objects.Instance, rows: list[objects.VirtualInterface],
) -> None:
    """Keep only the NICs' entries that were built from one of these rows.

    An entry does not name its port, and an attach can save it back after a
    detach has deleted the row that had its MAC.
    """
    if not instance.device_metadata:
        return
    living = [(row.address, [row.tag] if row.tag else []) for row in rows]
    devices = [
        device for device in instance.device_metadata.devices
        if not isinstance(device, objects.NetworkInterfaceMetadata) or
        (device.mac, device.tags if 'tags' in device else []) in living]
    if len(devices) != len(instance.device_metadata.devices):
        instance.device_metadata = objects.InstanceDeviceMetadata(
            devices=devices)
        instance.save()
