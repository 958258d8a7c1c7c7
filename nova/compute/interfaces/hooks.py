# SPDX-License-Identifier: Apache-2.0

"""All that the compute manager and the virt driver call.

A hook makes a transition of the state, and wakes the collector. None fails an
operation, and none writes anything while no port is missing. The three methods
at the end do more, because only the operation itself is in time to do it.
"""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import typing as ty

from oslo_log import log as logging
from oslo_utils import uuidutils

from nova.compute.interfaces import activity
from nova.compute.interfaces import collector
from nova.compute.interfaces import plan
from nova.compute.interfaces import resources
from nova.compute.interfaces import state
from nova.compute.interfaces import status
from nova.compute import resource_tracker
from nova.compute import task_states
from nova import context as nova_context
from nova.network import model as network_model
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

if ty.TYPE_CHECKING:
    from nova.compute import manager

LOG = logging.getLogger(__name__)

Proof = status.Proof

# The name of the operation that is Nova's handling of a deleted port.
EVENT = 'event'


class InterfaceHooks:

    def __init__(self, host: str, driver: virt_driver.ComputeDriver,
                 network_api: neutron.API,
                 rt: resource_tracker.ResourceTracker,
                 events: manager.InstanceEvents) -> None:
        self._driver = driver
        self._rt = rt
        self._events = events
        self._ports = port_presence.Ports()
        self._state = state.State()
        self._collector = collector.Collector(
            host, driver, network_api, rt, self._state, self._ports)

    # The service

    @activity.swallow_errors()
    def init_host(self) -> None:
        try:
            self._driver.register_vif_listener(self)
        except NotImplementedError:
            return
        self._collector.enable()

    @activity.swallow_errors()
    def start(self) -> None:
        self._collector.start()

    @activity.swallow_errors()
    def stop(self) -> None:
        self._collector.stop()

    @activity.swallow_errors()
    def wake(self) -> None:
        """Do what the passing of time does, for a service that keeps none."""
        self._collector.wake()

    # The driver

    @activity.swallow_errors()
    def plugging(self, instance_uuid: str, vif: network_model.VIF) -> None:
        if vif['type'] in vif_records.NOT_BOUND:
            return
        with vif_records.plug_lock(vif['id']):
            self._state.plugging(instance_uuid, vif)
        self._collector.state_changed()

    @activity.swallow_errors()
    def unplugged(self, instance_uuid: str, vif: network_model.VIF) -> None:
        self._state.unplugged(instance_uuid, vif['id'])

    @activity.swallow_errors()
    def undefining(self, instance_uuid: str) -> None:
        self._state.guest_left(instance_uuid)

    # The compute manager

    @contextlib.contextmanager
    def operation(self, name: str, *arguments: object) -> Iterator[None]:
        """Keep the collector off any instance among the arguments."""
        with contextlib.ExitStack() as at_end:
            with activity.swallow_errors():
                only_reads = name.startswith('get_')
                if self._collector.is_enabled and not only_reads:
                    for each in arguments:
                        if isinstance(each, objects.Instance):
                            self._state.operation_began(each.uuid)
                            at_end.callback(self._ended, name, each.uuid)
            yield

    @activity.swallow_errors()
    def _ended(self, name: str, instance_uuid: str) -> None:
        delay = state.EVENT_DELAY if name == EVENT else 0
        self._state.operation_ended(instance_uuid, delay)
        self._collector.state_changed()

    @contextlib.contextmanager
    def handling_event(self, instance: objects.Instance,
                       port_id: str) -> Iterator[None]:
        """Surround Nova's handler of network-vif-deleted, which goes first."""
        with self.operation(EVENT, instance):
            self._event_arrived(instance, port_id)
            yield
            self._end_plug_wait(instance, port_id)

    @activity.swallow_errors()
    def _event_arrived(self, instance: objects.Instance, port_id: str) -> None:
        if self._collector.is_enabled and uuidutils.is_uuid_like(port_id):
            self._state.event_arrived(
                instance.uuid, port_id,
                is_deleting=instance.task_state == task_states.DELETING)
            self._collector.state_changed()

    @contextlib.contextmanager
    def binding(self, context: nova_context.RequestContext,
                instance: objects.Instance, port_id: str | None,
                allocation: resources.Allocations | None,
                pci_device: objects.PciDevice | None) -> Iterator[None]:
        """Surround the bind of an attach, which may raise."""
        try:
            yield
        except Exception:
            self._undo_claims(
                context, instance, port_id, allocation, pci_device)
            raise

    @activity.swallow_errors()
    def bound(self, context: nova_context.RequestContext,
              instance: objects.Instance, port_id: str | None,
              allocation: resources.Allocations | None,
              pci_device: objects.PciDevice | None,
              vifs: network_model.NetworkInfo) -> None:
        """The bind has returned. With no VIF, Nova now fails the attach."""
        if len(vifs) != 1:
            self._undo_claims(
                context, instance, port_id, allocation, pci_device)
        elif self._collector.is_enabled:
            self._state.bound(
                instance.uuid, vifs[0]['id'], look=self._collector.may_look())
            self._collector.state_changed()

    @contextlib.contextmanager
    def rechecking(self, instance: objects.Instance,
                   port_id: str) -> Iterator[None]:
        """Surround the end of an attach, which asks for its port again."""
        try:
            yield
        except Exception:
            # It raises only for a port that is gone: PortNotFound, or else
            # the driver's failure to remove the NIC.
            self._prove(instance, port_id, Proof.RECHECK)
            raise

    def nic_detached(self, instance: objects.Instance, port_id: str) -> None:
        """A user's detach has taken the NIC out, and may yet fail."""
        self._prove(instance, port_id, Proof.DETACH)

    @activity.swallow_errors()
    def _prove(self, instance: objects.Instance, port_id: str,
               known: Proof) -> None:
        if self._collector.is_enabled:
            self._state.prove(instance.uuid, port_id, known)
            self._collector.state_changed()

    @activity.swallow_errors()
    def port_released(self, instance: objects.Instance, port_id: str,
                      allocation: resources.Allocations) -> None:
        """A detach, or an attach that failed, has given the port up.

        :param allocation: what Nova has released in Placement
        """
        record = self._state.get(instance.uuid, port_id)
        if record and plan.is_fully_released(record, bool(allocation)):
            self._state.released(record)
        self._collector.state_changed()

    # What cannot wait for a visit

    @activity.swallow_errors()
    def _end_plug_wait(self, instance: objects.Instance, port_id: str) -> None:
        """End a build's or a move's wait for a deleted port to be plugged."""
        if not self._state.get(instance.uuid, port_id):
            return
        event = objects.InstanceExternalEvent(
            instance_uuid=instance.uuid, name='network-vif-plugged',
            tag=port_id, status='completed', data={})
        waiting = self._events.pop_instance_event(instance, event)
        if waiting:
            LOG.info('Not waiting for port %s', port_id, instance=instance)
            waiting.set(event)

    @activity.swallow_errors()
    def restoring(self, instance: objects.Instance) -> None:
        """Let a guest that was saved with a deleted port's NIC start again.

        Nova's handler has removed the NIC's tap or bridge, and the guest needs
        it. It gets one that is connected to nothing.
        """
        for record in self._state.records_of(instance.uuid):
            vif = record.vif
            if vif and record.proof in (Proof.EVENT, Proof.RECHECK):
                if self._driver.restore_vif_devices(instance, vif):
                    self._state.devices_restored(*record.key)

    @activity.swallow_errors()
    def _undo_claims(self, context: nova_context.RequestContext,
                     instance: objects.Instance, port_id: str | None,
                     allocation: resources.Allocations | None,
                     pci_device: objects.PciDevice | None) -> None:
        """Undo the claims of an attach whose port is gone.

        Only this request knows them: they are in no VIF, and not yet saved.
        A port with no claims still needs the proof, for the row it has left.
        """
        if not (self._collector.is_enabled and port_id):
            return
        record = self._state.get(instance.uuid, port_id)
        # If an earlier attach plugged the port, the claims are in use.
        if record and record.has_vif and not record.proof:
            return
        if self._ports.exists(port_id):
            return

        self._prove(instance, port_id, Proof.RECHECK)
        if pci_device:
            self._rt.unclaim_pci_devices(context, pci_device, instance)
        if allocation:
            self._rt.reportclient.remove_resources_from_instance_allocation(
                context, instance.uuid, allocation)
