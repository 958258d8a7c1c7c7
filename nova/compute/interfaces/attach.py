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

"""Follow an attach, so that whatever it leaves on failing is cleaned up."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import dataclasses
import typing as ty

from neutronclient.common import exceptions as neutron_client_exc
from oslo_log import log as logging

from nova.compute import deleted_ports
from nova.compute.interfaces import guest
from nova.compute.interfaces import manager
from nova.compute import resource_tracker
from nova.compute import utils as compute_utils
from nova import context as nova_context
from nova import exception
from nova.network import model as network_model
from nova.network import port_presence
from nova import objects
from nova.objects import fields
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

Presence = port_presence.Presence
Stage = vif_records.Stage


@dataclasses.dataclass
class Attach:
    # None until an attach by network has created its port.
    port_id: str | None
    # A request for a port that is attached already fails, and must have no
    # say in that NIC's fate.
    is_new: bool
    # Whether the next two are known.
    has_claimed: bool = False
    allocation: dict[str, ty.Any] = dataclasses.field(default_factory=dict)
    pci_device: objects.PciDevice | None = None
    # BINDING or CREATED, once Neutron may have been changed.
    binding: Stage | None = None
    # The manager has given the port back, and has sent its notification.
    driver_failed: bool = False
    in_guest: bool = False

    def deleted_its_own_port(self, exc: Exception) -> bool:
        """Tell whether the port is gone as a result of this failure."""
        if isinstance(exc, exception.InterfaceAttachFailed):
            # Unless the driver failed, the refresh did not find the port.
            return self.binding is Stage.CREATED and self.driver_failed
        return self.binding is Stage.CREATED and not isinstance(exc, (
            exception.PortNotFound, neutron_client_exc.PortNotFoundClient))


class Attaches:

    def __init__(
        self, interfaces: manager.InterfaceManager,
        rt: resource_tracker.ResourceTracker,
    ) -> None:
        self._interfaces = interfaces
        self._records = interfaces.records
        self._rt = rt
        # By instance and requested port, as the lock that each one holds.
        self._in_flight: dict[tuple[str, str | None], Attach] = {}
        interfaces.network_api.before_binding = self._before_binding

    def prepare(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str | None,
    ) -> None:
        """Clear what an earlier request for the same port has left."""
        record = port_id and self._records.get(instance.uuid, port_id)
        # A port whose NIC the guest has kept is in use, and is refused.
        if record and record.stage not in (None, Stage.REMOVING):
            worker = self._interfaces.worker
            worker.task(instance.uuid, record.port_id).retried = True
            worker.attempt(context, instance.uuid, record.port_id)

    @contextlib.contextmanager
    def attaching(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str | None,
    ) -> Iterator[None]:
        """Surround an attach. If its port vanishes, raise PortNotFound."""
        attach = Attach(port_id, is_new=not port_id or not (
            self._records.get(instance.uuid, port_id) or
            ('info_cache' in instance and
             guest.cached_vif(instance, port_id))))
        if port_id and attach.is_new:
            # It claims resources before it leaves any other trace of the
            # port, and could be killed in between.
            self._records.reach(instance.uuid, port_id, Stage.CLAIMING)
        self._in_flight[instance.uuid, port_id] = attach
        try:
            yield
        except Exception as exc:
            error = self._failed(context, instance, attach, exc)
            if error is None:
                raise
            raise error
        else:
            self._release_if_unplugged(instance, attach)
        finally:
            del self._in_flight[instance.uuid, port_id]

    def claimed(
        self, instance: objects.Instance, port_id: str | None,
        allocation: dict[str, ty.Any] | None,
        pci_device: objects.PciDevice | None,
    ) -> None:
        attach = self._in_flight.get((instance.uuid, port_id))
        if attach:
            attach.has_claimed = True
            attach.allocation, attach.pci_device = allocation or {}, pci_device

    def _before_binding(
        self, instance: objects.Instance, requested_port_id: str | None,
        port_id: str,
    ) -> None:
        attach = self._in_flight.get((instance.uuid, requested_port_id))
        if attach:
            attach.port_id = port_id
            attach.binding = (
                Stage.BINDING if requested_port_id else Stage.CREATED)
            if attach.is_new:
                self._records.reach(instance.uuid, port_id, attach.binding)

    @contextlib.contextmanager
    def hot_plugging(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str | None, vif: network_model.VIF,
    ) -> Iterator[None]:
        """Surround the driver's attach."""
        attach = self._in_flight.get(
            (instance.uuid, port_id), Attach(vif['id'], is_new=False))
        attach.port_id = vif['id']
        with deleted_ports.lock_created_port(instance.uuid, port_id, vif):
            try:
                self._make_way(context, instance, vif)
                if not self._interfaces.sees_every_plug:
                    # After a failure, nothing could tell if the NIC works.
                    self._records.reach(instance.uuid, vif['id'], None)
                yield
            except exception.NovaException:
                attach.driver_failed = True
                self._undo_hot_plug(context, instance, vif)
                self._records.reach(instance.uuid, vif['id'], Stage.DETACHING)
                self._interfaces.worker.task(
                    instance.uuid, vif['id']).nic_removed = True
                raise
            self._records.reach(instance.uuid, vif['id'], None)
        attach.in_guest = True

    def _undo_hot_plug(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        vif: network_model.VIF,
    ) -> None:
        """A call can take effect and then lose its connection."""
        nics = self._interfaces.nics
        with contextlib.suppress(Exception):
            # A driver that cannot look is asked only about a deleted port.
            if nics.can_verify(instance, vif) or self._interfaces.ask(
                    context, instance, vif['id']) is Presence.GONE:
                nics.detach(context, instance, vif)

    def _make_way(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        vif: network_model.VIF,
    ) -> None:
        """Keep a deleted port out of the guest, or its NIC from staying."""
        # A network has each MAC once, so of two such ports one is deleted.
        twins = [
            record.port_id for record in self._records.of(instance.uuid)
            for other in [record.vif]
            if other and other['id'] != vif['id'] and
            other['address'] == vif['address'] and
            other['network']['id'] == vif['network']['id']]
        dead_twins = [
            twin for twin in twins
            if self._interfaces.ask(context, instance, twin) is Presence.GONE]
        # It may be this one. Then fail, and leave the other's NIC alone.
        record = self._records.get(instance.uuid, vif['id'])
        if (twins or (record and record.gone)) and self._interfaces.ask(
                context, instance, vif['id']) is Presence.GONE:
            raise exception.PortNotFound(port_id=vif['id'])
        for twin in dead_twins:
            self._interfaces.mark(instance, twin)
            self._interfaces.remove_nic_now(context, instance, twin)

    def _failed(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        attach: Attach, exc: Exception,
    ) -> exception.PortNotFound | None:
        """See to the leftovers. Return the error to raise, if it is new."""
        gone = isinstance(exc, exception.PortNotFound)
        notified = attach.driver_failed or (gone and attach.in_guest)
        if attach.port_id and (attach.binding or attach.in_guest):
            gone = (gone and attach.in_guest) or self._interfaces.ask(
                context, instance, attach.port_id) is Presence.GONE
            if gone:
                self._interfaces.mark(instance, attach.port_id, reported=True)
            # While the port lived, the manager may have released it.
            if attach.is_new and (
                    gone or not (attach.driver_failed and attach.allocation)):
                task = self._interfaces.worker.task(
                    instance.uuid, attach.port_id)
                task.allocation = {
                    provider: allocation['resources']
                    for provider, allocation in attach.allocation.items()}
        # The manager undoes a claim itself if that fails as it expects.
        elif attach.has_claimed or isinstance(exc, exception.NovaException):
            self._release_claims(context, instance, attach)
        if not gone or attach.deleted_its_own_port(exc):
            return None
        error = exception.PortNotFound(port_id=attach.port_id)
        if not notified:
            compute_utils.notify_about_instance_action(
                context, instance, self._interfaces.host,
                action=fields.NotificationAction.INTERFACE_ATTACH,
                phase=fields.NotificationPhase.ERROR, exception=error)
        return error

    def _release_claims(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        attach: Attach,
    ) -> None:
        """Undo an attach that failed before it changed the port."""
        try:
            if attach.pci_device:
                self._rt.unclaim_pci_devices(
                    context, attach.pci_device, instance)
            if attach.allocation:
                placement = self._rt.reportclient
                placement.remove_resources_from_instance_allocation(
                    context, instance.uuid, attach.allocation)
        except Exception as exc:
            LOG.warning('Could not release the resources of port %(port)s: '
                        '%(error)s', {'port': attach.port_id, 'error': exc},
                        instance=instance)
            return
        if attach.port_id and attach.is_new:
            self._records.reach(instance.uuid, attach.port_id, None)
            self._release_if_unplugged(instance, attach)

    def _release_if_unplugged(
        self, instance: objects.Instance, attach: Attach,
    ) -> None:
        """Drop a record that served only while the attach was in flight."""
        record = attach.port_id and self._records.get(
            instance.uuid, attach.port_id)
        if record and record.state is vif_records.State.TRACKED:
            self._records.release(record)
