# SPDX-License-Identifier: Apache-2.0

"""Find and remove each kind of leftover.

To add a kind, name it in status.Leftover, and give Leftovers the methods
_has_<value> and _remove_<value>. A removal must be safe to repeat.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
import contextlib
import dataclasses
import typing as ty

from oslo_concurrency import lockutils

from nova.compute.interfaces import plan
from nova.compute.interfaces import proof
from nova.compute.interfaces import resources
from nova.compute.interfaces import state as collector_state
from nova.compute.interfaces import status
from nova.compute import resource_tracker
from nova.network import model as network_model
from nova.network import neutron
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

Cause = status.Cause
Leftover = status.Leftover


def is_vf(vif: network_model.VIF | None) -> bool:
    """Tell whether Nova claims a PCI device for the VIF."""
    return bool(vif and vif['vnic_type'] in network_model.VNIC_TYPES_SRIOV)


def _profile(vif: network_model.VIF | None) -> dict[str, ty.Any]:
    return (vif['profile'] if vif else None) or {}


def _pci_requests(
    instance: objects.Instance,
) -> list[objects.InstancePCIRequest]:
    return instance.pci_requests.requests if instance.pci_requests else []


@dataclasses.dataclass(frozen=True)
class Server:
    """What the database had of an instance at one moment."""

    instance: objects.Instance
    # By port.
    rows: dict[str, objects.VirtualInterface]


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
    def other_vifs(self) -> list[network_model.VIF]:
        return [vif for vif in self.others.values() if vif]

    @property
    def pci_devices(self) -> list[objects.PciDevice]:
        """Return the devices that are claimed for the port, on any host."""
        requests = _pci_requests(self.instance)
        own = {request.request_id for request in requests
               if request.requester_id == self.record.port_id}
        spoken_for = {request.request_id for request in requests
                      if request.requester_id or request.alias_name}
        slot = self._own_pci_slot()
        # Old requests name no port, and a failed attach saves no request. So
        # the port also owns the device at its pci_slot, if no one else does.
        return [
            device for device in self.instance.pci_devices
            if device.request_id in own or
            (device.address == slot and device.request_id not in spoken_for)]

    @property
    def pci_request_ids(self) -> set[str]:
        ids = {request.request_id for request in _pci_requests(self.instance)
               if request.requester_id == self.record.port_id}
        return ids.union(device.request_id for device in self.pci_devices)

    def _own_pci_slot(self) -> str | None:
        if not is_vf(self.vif):
            return None
        slot = _profile(self.vif).get('pci_slot')
        others = [_profile(vif).get('pci_slot') for vif in self.other_vifs]
        return None if slot in others else slot


@contextlib.contextmanager
def _editing(instance: objects.Instance,
             *fields: str) -> Iterator[objects.Instance]:
    """Load a copy whose save() can write back no other field."""
    copy = objects.Instance.get_by_uuid(
        instance._context, instance.uuid, expected_attrs=list(fields))
    copy.obj_reset_changes(recursive=True)
    yield copy
    if copy.obj_what_changed():
        copy.save(expected_task_state=[instance.task_state])


def drop_pci_requests(dead: proof.Dead, instance: objects.Instance,
                      request_ids: Collection[str] = ()) -> bool:
    """Drop the port's PCI requests. Return False if they have to stay.

    An aborted move leaves a claim on its destination, until that host's next
    audit. Another move would give the instance that device, and Nova cannot
    reboot an instance that has a device with no request.
    """
    with _editing(instance, 'pci_requests', 'pci_devices') as copy:
        requests = _pci_requests(copy)
        own = {request.request_id for request in requests
               if request.requester_id == dead.port_id or
               request.request_id in request_ids}
        if any(device.request_id in own for device in copy.pci_devices):
            return False
        if own:
            copy.pci_requests.requests = [
                request for request in requests
                if request.request_id not in own]
    return True


def drop_device_metadata(dead: proof.Dead, instance: objects.Instance) -> None:
    """Keep only the NICs' entries that were built from another port's row."""
    with _editing(instance, 'device_metadata') as copy:
        devices = copy.device_metadata.devices if copy.device_metadata else []
        nics = [device for device in devices
                if isinstance(device, objects.NetworkInterfaceMetadata)]
        if not nics:
            return
        rows = objects.VirtualInterfaceList.get_by_instance_uuid(
            instance._context, instance.uuid)
        living = [(row.address, [row.tag] if row.tag else [])
                  for row in rows if row.uuid != dead.port_id]

        # If two entries share a MAC and a tag, the later is the living NIC.
        for nic in reversed(nics):
            entry = (nic.mac, nic.tags if 'tags' in nic else [])
            if entry in living:
                living.remove(entry)
            else:
                devices = [device for device in devices if device is not nic]
                copy.device_metadata.devices = devices


class Leftovers:

    def __init__(self, driver: virt_driver.ComputeDriver,
                 network_api: neutron.API,
                 rt: resource_tracker.ResourceTracker,
                 state: collector_state.State,
                 port_resources: resources.Resources) -> None:
        self._driver = driver
        self._network_api = network_api
        self._rt = rt
        self._state = state
        self._resources = port_resources

    def read(self, server: Server, record: vif_records.Record) -> Port:
        instance = server.instance
        vifs: dict[str, network_model.VIF | None] = dict.fromkeys(
            server.rows.keys() - self._state.bare_rows(instance.uuid))
        for cached in instance.get_network_info():
            vifs[cached['id']] = cached
        for other in self._state.records_of(instance.uuid):
            # With no row or cache entry, a port counts only if it is in use.
            is_in_use = not other.proof and not other.unplugged
            if other.has_vif and (other.port_id in vifs or is_in_use):
                vifs[other.port_id] = other.vif

        row = server.rows.get(record.port_id)
        vif = vifs.pop(record.port_id, None) or record.vif
        if row and not vif:
            vif = self._driver.guess_vif(row, self._state.example_vif())
        return Port(instance, record, row, vif, others=vifs)

    def find(self, port: Port) -> list[Leftover]:
        return [kind for kind in Leftover
                if getattr(self, '_has_' + kind.value)(port)]

    def remove(self, kind: Leftover, dead: proof.Dead, port: Port) -> None:
        self._require_quiet(port.instance.uuid)
        getattr(self, '_remove_' + kind.value)(dead, port)

    def unplug(self, record: vif_records.Record,
               vif: network_model.VIF) -> bool:
        """Unplug a VIF. Return False if another plugged VIF has its name."""
        with vif_records.plug_lock(record.port_id, blocking=False):
            self._require_quiet(record.instance_uuid)
            if any(other.key != record.key and not other.unplugged
                   for other in self._state.namesakes(record.port_id)):
                return False
            # The instance may be deleted, and an unplug only needs a name.
            self._driver.unplug_leftover_vif(
                objects.Instance(uuid=record.instance_uuid, id=0), vif)
            return True

    def _require_quiet(self, instance_uuid: str) -> None:
        if not self._state.is_quiet(instance_uuid):
            raise plan.wait_for_operation()

    @contextlib.contextmanager
    def _try_locks(self, port: Port) -> Iterator[None]:
        """Take Nova's own locks, if they are free, for one short step.

        An operation that begins during the step then saves only after it.
        """
        uuid = port.instance.uuid
        with contextlib.ExitStack() as locks:
            for name in ('interface-%s-%s' % port.record.key, uuid,
                         'refresh_cache-%s' % uuid):
                locks.enter_context(lockutils.lock(name, blocking=False))
            self._require_quiet(uuid)
            yield

    # The NIC in the guest

    def _has_nic(self, port: Port) -> bool:
        addresses = {device.address for device in port.pci_devices}
        if addresses:
            if addresses & self._driver.get_guest_pci_addresses(port.instance):
                return True
        elif is_vf(port.vif) and not port.row:
            # The VF has been freed, so it is somebody else's.
            return False
        return port.vif is not None and self._driver.may_have_vif(
            port.instance, port.vif, port.other_vifs)

    def _remove_nic(self, dead: proof.Dead, port: Port) -> None:
        # Under no lock: a hung QEMU must not hold up a reboot or a delete.
        if port.vif:
            self._driver.request_vif_removal(
                port.instance, port.vif, port.other_vifs,
                lambda: self._state.is_quiet(port.instance.uuid))

    # Its tap, bridges and OVS port on the host

    def _has_plug(self, port: Port) -> bool:
        if port.vif is None or port.vif['type'] in vif_records.NOT_BOUND:
            return False
        claimed = [device.address for device in port.pci_devices]
        slot = _profile(port.vif).get('pci_slot')
        if is_vf(port.vif) and slot not in claimed:
            # That VF has been freed. An unplug would reset it under its next
            # guest.
            return False
        return not port.record.unplugged

    def _remove_plug(self, dead: proof.Dead, port: Port) -> None:
        if not self.unplug(port.record, port.vif):
            raise plan.OutOfReach('Another VIF has devices of the same name.')

    # Its entry in the info cache

    def _has_cache(self, port: Port) -> bool:
        return any(vif['id'] == port.record.port_id
                   for vif in port.instance.get_network_info())

    def _remove_cache(self, dead: proof.Dead, port: Port) -> None:
        # The later steps need the VIF, even if the service dies before them.
        self._state.vif_learned(port.record.key, port.vif)
        if not self._state.is_vif_on_disk(port.record.key):
            raise plan.Wait(Cause.QUEUED, 'Its VIF is not yet on disk.')
        with self._try_locks(port):
            # Not remove_cached_vif(), which waits for the cache's lock.
            instance = port.instance
            instance.info_cache.refresh()
            others = network_model.NetworkInfo(
                vif for vif in instance.get_network_info()
                if vif['id'] != dead.port_id)
            neutron.update_instance_cache_with_nw_info(
                self._network_api, instance._context, instance, nw_info=others)

    # Its tag in the device metadata, and its entry in the guest's own

    def _has_metadata(self, port: Port) -> bool:
        return port.vif is not None

    def _remove_metadata(self, dead: proof.Dead, port: Port) -> None:
        with self._try_locks(port):
            drop_device_metadata(dead, port.instance)
        self._driver.update_vif_metadata(port.instance, dead.port_id)

    # Its virtual_interfaces row

    def _has_row(self, port: Port) -> bool:
        return port.row is not None

    def _remove_row(self, dead: proof.Dead, port: Port) -> None:
        with self._try_locks(port):
            if port.row:
                port.row.destroy()

    # Its PCI device and request

    def _has_vf(self, port: Port) -> bool:
        return bool(port.pci_request_ids)

    def _remove_vf(self, dead: proof.Dead, port: Port) -> None:
        # The tracker keeps its lock while it calls Placement. Do not wait.
        if lockutils.internal_fair_lock(
                resource_tracker.COMPUTE_RESOURCE_SEMAPHORE).owner:
            raise plan.Wait(Cause.QUEUED, 'The resource tracker is busy.')
        for device in port.pci_devices:
            self._rt.unclaim_pci_devices(
                port.instance._context, device, port.instance)
        # The request goes last: it is how a later visit finds the device.
        with self._try_locks(port):
            if not drop_pci_requests(
                    dead, port.instance, port.pci_request_ids):
                raise plan.Wait(
                    Cause.QUEUED, 'Another host still has a claim for it.')

    # Its bandwidth and packet rate in Placement

    def _has_allocation(self, port: Port) -> bool:
        return port.vif is not None and bool(resources.providers(port.vif))

    def _remove_allocation(self, dead: proof.Dead, port: Port) -> None:
        self._resources.release_allocation(
            dead, port.instance, port.vif, port.others)

    # Its request in Cyborg

    def _has_accelerator(self, port: Port) -> bool:
        return bool(_profile(port.vif).get('arq_uuid'))

    def _remove_accelerator(self, dead: proof.Dead, port: Port) -> None:
        self._resources.release_accelerator(
            dead, port.instance, _profile(port.vif)['arq_uuid'])
