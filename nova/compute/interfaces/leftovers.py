# SPDX-License-Identifier: Apache-2.0

"""Find and remove each kind of leftover.

To add a kind, name it in plan.Leftover, look for it in Leftovers.find(), and
give Leftovers a method _remove_<value>. A removal must be safe to repeat.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
import contextlib
import dataclasses
import typing as ty

from oslo_concurrency import lockutils
from oslo_serialization import jsonutils

from nova.compute.interfaces import activity
from nova.compute.interfaces import plan
from nova.compute.interfaces import proof
from nova.compute.interfaces import resources
from nova.compute import resource_tracker
from nova.network import model as network_model
from nova.network import neutron
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

Leftover = plan.Leftover


def is_vf(vif: network_model.VIF | None) -> bool:
    """Tell whether Nova claims a PCI device for the VIF."""
    return bool(vif and vif['vnic_type'] in network_model.VNIC_TYPES_SRIOV)


@dataclasses.dataclass(frozen=True)
class Port:
    """What Nova knows of one port of one instance."""

    instance: objects.Instance
    record: vif_records.Record
    row: objects.VirtualInterface | None
    # As it was plugged, or else as cached, or else guessed from the row.
    vif: network_model.VIF | None
    # The instance's other ports, with their VIFs if known.
    others: dict[str, network_model.VIF | None]

    @property
    def profile(self) -> dict[str, ty.Any]:
        return (self.vif and self.vif['profile']) or {}

    @property
    def other_vifs(self) -> list[network_model.VIF]:
        return [vif for vif in self.others.values() if vif]

    def pci(self) -> tuple[set[str], list[objects.PciDevice]]:
        """Return the ids of the port's PCI requests, and its devices."""
        held = self.instance.pci_requests
        requests = held.requests if held else []
        own = {request.request_id for request in requests
               if request.requester_id == self.record.port_id}
        # Old requests name no port, and a failed attach saves no request. So
        # the port also owns the device at its pci_slot, if no one else does.
        slot = self.profile.get('pci_slot') if is_vf(self.vif) else None
        taken = {request.request_id for request in requests
                 if request.requester_id or request.alias_name}
        if any((vif['profile'] or {}).get('pci_slot') == slot
               for vif in self.other_vifs):
            slot = None
        devices = [dev for dev in self.instance.pci_devices
                   if dev.request_id in own or
                   (dev.address == slot and dev.request_id not in taken)]
        return own.union(dev.request_id for dev in devices), devices


@contextlib.contextmanager
def _editing_field(instance: objects.Instance, field: str) -> Iterator[ty.Any]:
    """Load a copy whose save() can write back no other field."""
    copy = objects.Instance.get_by_uuid(
        instance._context, instance.uuid, expected_attrs=[field])
    copy.obj_reset_changes(recursive=True)
    yield copy
    if copy.obj_what_changed():
        copy.save(expected_task_state=[instance.task_state])


def drop_pci_requests(dead: proof.Dead, instance: objects.Instance,
                      request_ids: ty.Collection[str] = ()) -> None:
    with _editing_field(instance, 'pci_requests') as copy:
        for request in list(getattr(copy.pci_requests, 'requests', [])):
            if (request.requester_id == dead.port_id or
                    request.request_id in request_ids):
                copy.pci_requests.requests = [
                    r for r in copy.pci_requests.requests if r is not request]


def drop_device_metadata(dead: proof.Dead, instance: objects.Instance) -> None:
    """Keep only the NICs' entries that were built from another port's row."""
    others = [(row.address, [row.tag] if row.tag else [])
              for row in objects.VirtualInterfaceList.get_by_instance_uuid(
                  instance._context, instance.uuid)
              if row.uuid != dead.port_id]
    with _editing_field(instance, 'device_metadata') as copy:
        # If two entries share a MAC and a tag, the later is the living NIC.
        for dev in reversed(getattr(copy.device_metadata, 'devices', [])):
            if isinstance(dev, objects.NetworkInterfaceMetadata):
                entry = (dev.mac, dev.tags if 'tags' in dev else [])
                if entry in others:
                    others.remove(entry)
                else:
                    held = copy.device_metadata
                    held.devices = [d for d in held.devices if d is not dev]


class Leftovers:

    def __init__(
        self, driver: virt_driver.ComputeDriver, network_api: neutron.API,
        rt: resource_tracker.ResourceTracker, records: vif_records.VIFRecords,
        operations: activity.Operations, port_resources: resources.Resources,
        interface_lock: Callable[..., ty.ContextManager],
    ) -> None:
        self._driver = driver
        self._network_api = network_api
        self._rt = rt
        self._records = records
        self._operations = operations
        self._resources = port_resources
        self._interface_lock = interface_lock

    def read(self, instance: objects.Instance, record: vif_records.Record,
             rows: dict[str, objects.VirtualInterface]) -> Port:
        vifs: dict[str, ty.Any] = dict.fromkeys(rows)
        vifs.update((vif['id'], vif) for vif in instance.get_network_info())
        vifs.update(
            (other.port_id, other.vif)
            for other in self._records.of(instance.uuid)
            if other.has_vif and (other.port_id in vifs or not other.proof))
        row = rows.get(record.port_id)
        vif = vifs.pop(record.port_id, None) or record.vif
        if row and not vif:
            vif = self._driver.guess_vif(row, (
                other.vif for other in self._records.all() if other.has_vif))
        return Port(instance, record, row, vif, vifs)

    def find(self, port: Port) -> list[Leftover]:
        instance, vif = port.instance, port.vif
        requests, devices = port.pci()
        in_guest = bool(devices) and any(
            address == device.address for device in devices
            for address in self._driver.get_guest_pci_addresses(instance))
        found = {
            Leftover.CACHE: any(cached['id'] == port.record.port_id
                                for cached in instance.get_network_info()),
            # A VF that is no longer claimed for the port is somebody else's.
            Leftover.NIC: in_guest or (
                vif and (devices or not is_vf(vif) or port.row) and
                self._driver.may_have_vif(instance, vif, port.other_vifs)),
            Leftover.PLUG: (
                vif and vif['type'] not in vif_records.NOT_BOUND and
                not port.record.unplugged and (devices or not is_vf(vif))),
            Leftover.METADATA: vif,
            Leftover.ROW: port.row,
            Leftover.VF: requests,
            Leftover.ALLOCATION: vif and resources.providers(vif),
            Leftover.ACCELERATOR: port.profile.get('arq_uuid'),
        }
        return [kind for kind in Leftover if found[kind]]

    def remove(self, kind: Leftover, dead: proof.Dead, port: Port) -> None:
        self._require_quiet(port.instance.uuid)
        getattr(self, '_remove_' + kind.value)(dead, port)

    def unplug(self, record: vif_records.Record,
               vif: network_model.VIF) -> None:
        """Unplug a VIF, unless another plugged port has the same tap name."""
        # Taps and bridges are named after the start of the port's id.
        name = record.port_id[:network_model.NIC_NAME_LEN - len('tap')]
        with vif_records.plug_lock(record.port_id, blocking=False):
            self._require_quiet(record.instance_uuid)
            if not any(other.port_id.startswith(name) and
                       other.key != record.key and not other.unplugged
                       for other in self._records.all()):
                # The instance may be deleted, and an unplug only needs a name.
                self._driver.unplug_leftover_vif(
                    objects.Instance(uuid=record.instance_uuid, id=0), vif)

    def _require_quiet(self, instance_uuid: str) -> None:
        if not self._operations.is_quiet(instance_uuid):
            raise plan.Wait(plan.Cause.SERVER_STATE, 'The server is busy.')

    @contextlib.contextmanager
    def _try_locks(self, port: Port) -> Iterator[None]:
        """Take Nova's own locks, if they are free, for one short step.

        An operation that begins during the step then saves only after it.
        """
        instance = port.instance
        with self._interface_lock(
            instance._context, instance, port.record.port_id, blocking=False,
        ), lockutils.lock(instance.uuid, blocking=False), lockutils.lock(
            'refresh_cache-%s' % instance.uuid, blocking=False,
        ):
            self._require_quiet(instance.uuid)
            yield

    def _remove_cache(self, dead: proof.Dead, port: Port) -> None:
        # The cache may have the only copy of the VIF. Save it for later steps.
        self._records.update(port.record, vif_json=jsonutils.dumps(port.vif))
        with self._try_locks(port):
            self._network_api.remove_cached_vif(
                port.instance._context, port.instance, port.vif)

    def _remove_nic(self, dead: proof.Dead, port: Port) -> None:
        # Under no lock: a hung QEMU must not hold up a reboot or a delete.
        if port.vif:
            self._driver.request_vif_removal(
                port.instance, port.vif, port.other_vifs,
                lambda: self._operations.is_quiet(port.instance.uuid))

    def _remove_plug(self, dead: proof.Dead, port: Port) -> None:
        self.unplug(port.record, port.vif)

    def _remove_metadata(self, dead: proof.Dead, port: Port) -> None:
        with self._try_locks(port):
            drop_device_metadata(dead, port.instance)
        self._driver.update_vif_metadata(port.instance, dead.port_id)

    def _remove_row(self, dead: proof.Dead, port: Port) -> None:
        with self._try_locks(port):
            ty.cast(objects.VirtualInterface, port.row).destroy()

    def _remove_vf(self, dead: proof.Dead, port: Port) -> None:
        requests, devices = port.pci()
        # The tracker keeps its lock while it calls Placement. Do not wait.
        if lockutils.internal_fair_lock(
                resource_tracker.COMPUTE_RESOURCE_SEMAPHORE).owner:
            raise plan.Wait(plan.Cause.QUEUED, 'The resource tracker is busy.')
        for device in devices:
            self._rt.unclaim_pci_devices(
                port.instance._context, device, port.instance)
        # The request goes last: it is how a later visit finds the device.
        with self._try_locks(port):
            drop_pci_requests(dead, port.instance, requests)

    def _remove_allocation(self, dead: proof.Dead, port: Port) -> None:
        self._resources.release_allocation(
            dead, port.instance, port.vif, port.others)

    def _remove_accelerator(self, dead: proof.Dead, port: Port) -> None:
        self._resources.release_accelerator(
            dead, port.instance, port.profile['arq_uuid'])
