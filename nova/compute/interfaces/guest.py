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

"""Take the NIC of a port out of its guest."""

from __future__ import annotations

from collections.abc import Callable

from nova.compute.interfaces import tasks
from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import model as network_model
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records


def cached_vif(
    instance: objects.Instance, port_id: str | None,
) -> network_model.VIF | None:
    for vif in instance.get_network_info():
        if vif['id'] == port_id:
            return vif
    return None


def is_vf(vif: network_model.VIF) -> bool:
    """Tell whether the VIF has a host device that is claimed for it."""
    return vif['vnic_type'] != network_model.VNIC_TYPE_NORMAL


def _bare_vif(row: objects.VirtualInterface) -> network_model.VIF:
    """Return a VIF that fits no device, but by whose MAC one can be seen."""
    return network_model.VIF(
        id=row.uuid, address=row.address, network=network_model.Network(),
        type=network_model.VIF_TYPE_UNBOUND)


class GuestNICs:

    def __init__(
        self, driver: virt_driver.ComputeDriver,
        records: vif_records.VIFRecords,
    ) -> None:
        self._driver = driver
        self._records = records
        # Each is called after a teardown has taken a NIC from a guest.
        self.observers: list[Callable[[objects.Instance, str], None]] = []

    def find_vif(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record,
    ) -> network_model.VIF | None:
        """Return the best model of what may be plugged for the port."""
        vif = record.vif or cached_vif(instance, record.port_id)
        if vif:
            return vif
        row = objects.VirtualInterface.get_by_uuid(context, record.port_id)
        if row is None or row.instance_uuid != instance.uuid:
            return None
        known = (other.vif for other in self._records.all())
        return self._driver.guess_vif(row, filter(None, known)) or (
            _bare_vif(row))

    def has(self, instance: objects.Instance, vif: network_model.VIF) -> bool:
        """Tell whether the guest has a NIC that is, or may be, the VIF's."""
        return bool(self._driver.has_vif(
            instance, vif, self._others(instance, vif)))

    def can_verify(
        self, instance: objects.Instance, vif: network_model.VIF | None,
    ) -> bool:
        return vif is None or self._driver.has_vif(instance, vif) is not None

    def detach(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        vif: network_model.VIF, unplug: bool = True,
    ) -> bool:
        """Have the driver remove the NIC, sparing those of living ports."""
        return self._driver.remove_vif(
            context, instance, vif, self._others(instance, vif), unplug)

    def remove(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        vif: network_model.VIF | None, task: tasks.Task, unplug: bool = True,
    ) -> None:
        """Remove the NIC for a teardown. It can be repeated."""
        task.reported = False
        # A driver that cannot look into its guest may fail a second detach.
        if vif is None or (
                task.nic_removed and not self.can_verify(instance, vif)):
            return
        try:
            removed = self.detach(context, instance, vif, unplug)
        except exception.InstanceNotRunning:
            raise tasks.Wait(
                tasks.Cause.SERVER_STATE,
                _('The guest is neither running nor shut off.'))
        except exception.NovaException:
            # With no row it was detached already: nova's own deletes send
            # the event too.
            if self.can_verify(instance, vif) or (
                    objects.VirtualInterface.get_by_uuid(context, vif['id'])):
                raise
            return
        if removed and not task.nic_removed:
            task.nic_removed = True
            for observer in self.observers:
                observer(instance, vif['id'])

    def _others(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> list[network_model.VIF]:
        others = {other['id']: other for other in instance.get_network_info()}
        for record in self._records.of(instance.uuid):
            if record.needs_teardown and (record.gone or not record.vif):
                # It is deleted, or its attach has not reached the guest.
                others.pop(record.port_id, None)
            elif record.vif:
                others[record.port_id] = record.vif
        others.pop(vif['id'], None)
        return list(others.values())
