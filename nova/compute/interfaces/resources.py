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

"""Release what nova holds for a port whose NIC has left the guest."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import typing as ty

from oslo_concurrency import lockutils
from oslo_log import log as logging

from nova.compute.interfaces import allocations
from nova.compute.interfaces import locks
from nova.compute.interfaces import servers
from nova.compute.interfaces import tasks
from nova.compute import resource_tracker
from nova import context as nova_context
from nova.i18n import _
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

LOG = logging.getLogger(__name__)


def _profile(record: vif_records.Record) -> dict[str, ty.Any]:
    vif = record.vif
    return (vif and vif['profile']) or {}


def _prune_device_metadata(
    context: nova_context.RequestContext, instance_uuid: str,
    rows: list[objects.VirtualInterface],
) -> None:
    """Keep only the NICs' entries that were built from one of these rows.

    An entry does not name its port, and an attach can save it back after a
    detach has deleted the row that had its MAC.
    """
    living = [(row.address, [row.tag] if row.tag else []) for row in rows]

    def load_pruned() -> objects.Instance | None:
        instance = objects.Instance.get_by_uuid(
            context, instance_uuid, expected_attrs=['device_metadata'])
        old = instance.device_metadata and instance.device_metadata.devices
        new = [
            device for device in old or []
            if not isinstance(device, objects.NetworkInterfaceMetadata) or
            (device.mac, device.tags if 'tags' in device else []) in living]
        if len(new) == len(old or []):
            return None
        instance.device_metadata = objects.InstanceDeviceMetadata(devices=new)
        return instance

    if load_pruned():
        # A volume attach saves the same field under this lock, and sets no
        # task state. If it has the lock, this raises.
        with lockutils.lock(instance_uuid, blocking=False):
            instance = load_pruned()
            if instance:
                instance.save()


class Resources:

    def __init__(
        self, host: str, driver: virt_driver.ComputeDriver,
        rt: resource_tracker.ResourceTracker, records: vif_records.VIFRecords,
        accounting: locks.AccountingLock,
    ) -> None:
        self._host = host
        self._driver = driver
        self._rt = rt
        self._records = records
        self._accounting = accounting
        self._allocations = allocations.Allocations(rt.reportclient)

    def release(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record, task: tasks.Task,
    ) -> None:
        """Release the device metadata, row, PCI device and allocation.

        The allocation goes last, since it may have to wait for long.
        """
        with self._alone_at_rest(context, instance.uuid) as current:
            requests, unused = self._pci_leftovers(current, record)
            rows = objects.VirtualInterfaceList.get_by_instance_uuid(
                context, instance.uuid)
            _prune_device_metadata(context, instance.uuid, [
                row for row in rows if row.uuid != record.port_id])
            for row in rows:
                if row.uuid == record.port_id:
                    row.destroy()
            self._driver.update_vif_metadata(current)
        task.vf_is_free = task.vf_is_free or bool(unused)
        # Not under that lock: the resource tracker holds its own across its
        # calls to placement.
        for device in unused:
            LOG.info('Releasing PCI device %(address)s of port %(port)s',
                     {'address': device.address, 'port': record.port_id},
                     instance=current)
            self._rt.unclaim_pci_devices(context, device, current)
        # After the device, as a reboot fails on one that has no request.
        if requests:
            with self._alone_at_rest(context, instance.uuid) as current:
                current.pci_requests.requests = [
                    request for request in current.pci_requests.requests
                    if request.request_id not in requests]
                current.save()

        self._allocations.release(
            context, instance, record, task,
            lambda: self._neighbours(context, instance, record))
        arq_uuid = _profile(record).get('arq_uuid')
        if arq_uuid:
            self._allocations.release_accelerator(
                context, instance, record.port_id, arq_uuid)

    @contextlib.contextmanager
    def _alone_at_rest(
        self, context: nova_context.RequestContext, instance_uuid: str,
    ) -> Iterator[objects.Instance]:
        """Keep attaches and detaches out, and load the instance anew."""
        with self._accounting.exclusive_if_free(instance_uuid) as free:
            if not free:
                raise tasks.Wait(tasks.Cause.INTERFACE_BUSY)
            instance = servers.load(context, instance_uuid)
            if not (instance and servers.is_at_rest(instance, self._host)):
                raise tasks.Wait(tasks.Cause.SERVER_STATE)
            yield instance

    def _others(self, record: vif_records.Record) -> list[vif_records.Record]:
        return [other for other in self._records.of(record.instance_uuid)
                if other.port_id != record.port_id]

    def _neighbours(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record,
    ) -> list[dict[str, ty.Any]]:
        """Fetch the instance's other ports, or wait if any is in doubt."""
        # An attach in flight has an allocation before it has a port, and a
        # detach after. One that starts later changes the consumer generation.
        self._require_no_request(instance)
        others = self._others(record)
        port_ids = {other.port_id for other in others}.union(
            (vif['id'] for vif in instance.get_network_info()),
            (row.uuid for row in objects.VirtualInterfaceList.
             get_by_instance_uuid(context, instance.uuid)))
        vifs = [*instance.get_network_info(), *(r.vif for r in others)]
        in_use = {vif['id'] for vif in vifs if vif and vif.has_allocation()}
        in_use -= {other.port_id for other in others if other.needs_teardown}
        client = neutron.get_client(context, admin=True)
        ports = []
        for port_id in sorted(port_ids - {record.port_id}):
            presence, port = port_presence.check(
                client, port_id, instance.uuid)
            if port:
                ports.append(port)
            elif presence is port_presence.Presence.UNKNOWN:
                raise tasks.Wait(
                    tasks.Cause.NEUTRON_UNKNOWN,
                    _('Neutron did not say what the other ports need.'))
            elif port_id in in_use:
                # It may come back with a restore of Neutron's database.
                raise tasks.Wait(
                    tasks.Cause.PLACEMENT_CHECK,
                    _('Port %s is missing too.') % port_id)
        self._require_no_request(instance)
        return ports

    def _require_no_request(self, instance: objects.Instance) -> None:
        if self._accounting.has_readers(instance.uuid):
            raise tasks.Wait(tasks.Cause.INTERFACE_BUSY)

    def _pci_leftovers(
        self, instance: objects.Instance, record: vif_records.Record,
    ) -> tuple[set[str], list[objects.PciDevice]]:
        """Return the ids of the port's requests, and the unused devices."""
        if not instance.pci_requests:
            return set(), []
        others = self._others(record)
        slots = {_profile(other).get('pci_slot') for other in others}.union(
            (vif['profile'] or {}).get('pci_slot')
            for vif in instance.get_network_info())
        own_slot = _profile(record).get('pci_slot')
        addresses = {
            dev.request_id: dev.address for dev in instance.pci_devices}

        def is_own(request: objects.InstancePCIRequest) -> bool:
            if request.requester_id or request.alias_name:
                return request.requester_id == record.port_id
            # It was made before requests named their port.
            return (own_slot not in (None, *slots) and
                    addresses.get(request.request_id) == own_slot)

        requests = instance.pci_requests.requests
        own = {request.request_id for request in requests if is_own(request)}
        wanted = {request.request_id for request in requests} - own
        # Not just that request's device: an attach that failed early has
        # claimed one without ever saving its request.
        unused = [
            device for device in instance.pci_devices
            if device.request_id not in wanted and device.address not in slots]
        if unused:
            in_guest = self._driver.get_guest_pci_addresses(instance)
            if any(addresses.get(request) in in_guest for request in own):
                raise tasks.Wait(
                    tasks.Cause.GUEST_REFUSED,
                    _('Its PCI device is still in the guest. Hard reboot the '
                      'instance to remove it.'))
            unused = [dev for dev in unused if dev.address not in in_guest]
        if any(other.stage and not other.vif for other in others):
            # Such a device may be that attach's, whose port may still name
            # it. Its own teardown will free it.
            unused = [dev for dev in unused
                      if dev.request_id in own or dev.address == own_slot]
        return own, unused
