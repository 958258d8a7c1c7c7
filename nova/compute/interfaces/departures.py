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

"""Unplug what this host plugged for a guest that it no longer has.

The driver unplugs only the VIFs in the network info that it is given, which
lacks deleted ports. It ignores an unplug that fails, and is not called at all
for some failed migrations.
"""

from __future__ import annotations

from oslo_log import log as logging

from nova.compute.interfaces import guest
from nova.compute.interfaces import servers
from nova.compute import rpcapi as compute_rpcapi
from nova import context as nova_context
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

LOG = logging.getLogger(__name__)


def forward_event(
    context: nova_context.RequestContext, instance: objects.Instance,
    record: vif_records.Record,
) -> None:
    """Tell the instance's new host that a port is deleted."""
    vif = record.vif
    # An unpatched host looks for the VIF only in this copy of the cache. The
    # address of a VF on this host would name another device there.
    if vif and not guest.is_vf(vif) and not guest.cached_vif(
            instance, record.port_id):
        instance.get_network_info().append(vif)
    event = objects.InstanceExternalEvent(
        instance_uuid=instance.uuid, name='network-vif-deleted',
        tag=record.port_id, status='completed', data={})
    compute_rpcapi.ComputeAPI().external_instance_event(
        context, [instance], [event])


class Departures:

    def __init__(
        self, host: str, driver: virt_driver.ComputeDriver,
        records: vif_records.VIFRecords,
    ) -> None:
        self._host = host
        self._driver = driver
        self._records = records

    def review(
        self, context: nova_context.RequestContext, instance_uuid: str,
    ) -> None:
        """Release the records of an instance whose guest has gone."""
        # Read first. If the guest comes back, its plug replaces these, and
        # they can then no longer be released.
        records = self._idle_records(instance_uuid)
        if not records or self.has_guest(instance_uuid):
            return
        if not all(record.unplugged for record in records):
            instance = servers.load(context, instance_uuid)
            if instance and not servers.is_settled(instance):
                return
            if instance and instance.host == self._host:
                records = [record for record in records if record.unplugged]
        for record in records:
            self.release(context, record)

    def guest_destroyed(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> None:
        """Follow the driver's destroy() of an instance that is leaving."""
        for record in self._idle_records(instance.uuid):
            try:
                self.release(context, record)
            except Exception as exc:
                LOG.warning('Could not unplug leftover port %(port)s, and '
                            'will try again: %(error)s',
                            {'port': record.port_id, 'error': exc},
                            instance=instance)

    def release(
        self, context: nova_context.RequestContext, record: vif_records.Record,
    ) -> bool:
        """Unplug a port whose instance has no NIC of it here, and drop it."""
        vif = record.vif
        # The instance may be deleted, and an unplug only needs a name.
        instance = objects.Instance(uuid=record.instance_uuid, id=0)
        if (vif is None or record.unplugged or
                # Its VF was freed with the guest, and an unplug resets a VF.
                guest.is_vf(vif) or
                self._has_new_owner_here(context, record)):
            return self._records.release(record)
        return self._records.release(
            record, lambda: self._driver.unplug_leftover_vif(instance, vif))

    def has_guest(self, instance_uuid: str) -> bool:
        # Not instance_exists(), which reports an error as "no".
        try:
            return instance_uuid in self._driver.list_instance_uuids()
        except NotImplementedError:
            return False

    def _idle_records(self, instance_uuid: str) -> list[vif_records.Record]:
        return [record for record in self._records.of(instance_uuid)
                if not record.needs_teardown]

    def _has_new_owner_here(
        self, context: nova_context.RequestContext, record: vif_records.Record,
    ) -> bool:
        """Tell whether the devices are now those of an unrecorded plug."""
        row = objects.VirtualInterface.get_by_uuid(context, record.port_id)
        return bool(row and row.instance_uuid != record.instance_uuid and
                    self.has_guest(row.instance_uuid))
