# SPDX-License-Identifier: Apache-2.0

"""The only entry points for the compute manager and the virt driver.

Most hooks only change a record in memory and wake a thread. None fails an
operation that would succeed, nor calls another service while all is well.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
import contextlib
import threading
import time
import typing as ty

from oslo_log import log as logging
from oslo_serialization import jsonutils
from oslo_service import periodic_task
from oslo_utils import uuidutils

from nova.compute.interfaces import activity
from nova.compute.interfaces import collector
from nova.compute.interfaces import leftovers
from nova.compute.interfaces import proof
from nova.compute.interfaces import report
from nova.compute.interfaces import resources
from nova.compute.interfaces import sweep
from nova.compute import resource_tracker
from nova.compute import task_states
import nova.conf
from nova import context as nova_context
from nova import exception
from nova.network import model as network_model
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

Proof = proof.Proof

# Seconds between two calls of tick().
TICK = 10


class InterfaceHooks:

    def __init__(self, host: str, driver: virt_driver.ComputeDriver,
                 network_api: neutron.API,
                 rt: resource_tracker.ResourceTracker, events: ty.Any,
                 interface_lock: Callable[..., ty.ContextManager]) -> None:
        self._driver = driver
        self._rt = rt
        self._events = events
        self._ports = ports = port_presence.Ports()
        self._records = vif_records.VIFRecords(host)
        self._operations = activity.Operations()
        self._report = report.Report(host)
        self._sweep = sweep.Sweep(driver, self._records, ports, self._report)
        self._collector = collector.Collector(
            host, driver, self._records, ports, self._operations,
            leftovers.Leftovers(
                driver, network_api, rt, self._records, self._operations,
                resources.Resources(rt.reportclient, ports, self._operations),
                interface_lock),
            self._report)
        # Two threads, so that a hung service does not stop the status.
        self._collecting = activity.Loop('port-collector', self._collect)
        self._writing = activity.Loop('port-reporter', self._write)
        # False for a driver that cannot tell whether a guest has a NIC.
        self._enabled = False
        self._sweep_is_due = self._disk_failed = False
        self._write_lock = threading.Lock()
        # Nova deletes a port that it made after a detach. Ignore that event.
        self._recently_detached: ty.Deque[str] = collections.deque(maxlen=1000)

    # The service

    @activity.swallow_errors()
    def init_host(self) -> None:
        with contextlib.suppress(NotImplementedError):
            self._driver.register_vif_listener(self)
            self._records.load()
            self._enabled = True

    @activity.swallow_errors()
    def start(self) -> None:
        self._writing.start()
        if self._enabled:
            self._collecting.start()

    @activity.swallow_errors()
    def stop(self) -> None:
        self._collecting.stop()
        if self._writing.stop():
            self._write()

    @activity.swallow_errors()
    def tick(self, sweep_is_due: bool = False) -> None:
        self._sweep_is_due = self._sweep_is_due or sweep_is_due
        self._collecting.wake()
        self._writing.wake()

    # The driver

    @activity.swallow_errors()
    def plugging(self, instance_uuid: str, vif: network_model.VIF) -> None:
        if vif['type'] not in vif_records.NOT_BOUND:
            with vif_records.plug_lock(vif['id']):
                self._records.put(instance_uuid, vif['id'], unplugged=False,
                                  vif_json=jsonutils.dumps(vif))
            self._writing.wake()

    @activity.swallow_errors()
    def unplugged(self, instance_uuid: str, vif: network_model.VIF) -> None:
        if self._records.get(instance_uuid, vif['id']):
            self._records.put(instance_uuid, vif['id'], unplugged=True)

    @activity.swallow_errors()
    def undefining(self, instance_uuid: str) -> None:
        self._collector.wake(instance_uuid, departed=True)

    # The compute manager's operations

    @contextlib.contextmanager
    def operation(self, name: str, *arguments: object) -> Iterator[None]:
        """Keep the collector off any instance among the arguments."""
        counts = self._enabled and not name.startswith('get_')
        with contextlib.ExitStack() as at_end:
            with activity.swallow_errors():
                for each in arguments if counts else ():
                    if isinstance(each, objects.Instance):
                        self._operations.begin(each.uuid)
                        at_end.callback(self._operation_ended, each.uuid)
            yield

    @activity.swallow_errors()
    def _operation_ended(self, instance_uuid: str) -> None:
        self._operations.end(instance_uuid)
        self._sweep.instance_changed(instance_uuid)
        self._collector.wake(instance_uuid)
        self._collecting.wake()

    @contextlib.contextmanager
    def handling_event(self, instance: objects.Instance,
                       port_id: str) -> Iterator[None]:
        """Surround Nova's handler of network-vif-deleted, which goes first."""
        with self.operation('event', instance):
            self._record_event(instance, port_id)
            yield
            self._end_plug_wait(instance, port_id)

    @activity.swallow_errors()
    def _record_event(self, instance: objects.Instance, port_id: str) -> None:
        if not (self._enabled and uuidutils.is_uuid_like(port_id)):
            return
        # Another instance here may have had the port earlier, and left a plug.
        uuids = {record.instance_uuid for record in self._records.all()
                 if record.port_id == port_id}
        if port_id not in self._recently_detached:
            uuids.add(instance.uuid)
        if instance.task_state == task_states.DELETING:
            uuids.discard(instance.uuid)
        record = self._records.get(instance.uuid, port_id)
        for uuid in uuids:
            self.prove(uuid, port_id, Proof.EVENT)
        for vif in instance.get_network_info():
            if vif['id'] == port_id and (record is None or record.proof):
                # The collector may have been at this port before its event.
                vif['meta']['maybe_freed'] = leftovers.is_vf(vif)

    def vf_may_be_reused(self, context: nova_context.RequestContext,
                         vif: network_model.VIF) -> bool:
        """Tell whether an unplug could reset a VF under its next guest."""
        if not vif.get_meta('maybe_freed'):
            return False
        # The collector deletes the row before it frees the VF.
        with activity.swallow_errors():
            return not objects.VirtualInterface.get_by_uuid(context, vif['id'])
        return True

    @activity.swallow_errors()
    def _end_plug_wait(self, instance: objects.Instance, port_id: str) -> None:
        """End a build's or a move's wait for a deleted port to be plugged."""
        if not self._records.get(instance.uuid, port_id):
            return
        event = objects.InstanceExternalEvent(
            instance_uuid=instance.uuid, name='network-vif-plugged',
            tag=port_id, status='completed', data={})
        waiting = self._events.pop_instance_event(instance, event)
        if waiting:
            LOG.info('Not waiting for port %s', port_id, instance=instance)
            waiting.set(event)

    @contextlib.contextmanager
    def binding(self, *claims: ty.Any) -> Iterator[None]:
        """Call bind_failed(*claims) if the bind of an attach raises."""
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.bind_failed, *claims)
            yield
            on_failure.pop_all()

    def bind_failed(self, context: nova_context.RequestContext,
                    instance: objects.Instance, port_id: str | None,
                    allocation: dict[str, ty.Any] | None,
                    pci_device: objects.PciDevice | None) -> None:
        """If the port is gone, undo the claims and raise PortNotFound."""
        gone = False
        with activity.swallow_errors():
            record = port_id and self._records.get(instance.uuid, port_id)
            # If an earlier attach plugged the port, the claims are in use.
            in_use = record and record.has_vif and not record.proof
            if (self._enabled and port_id and not in_use and
                    not self._ports.exists(port_id)):
                gone = True
                self.prove(instance.uuid, port_id, Proof.RECHECK)
                if pci_device:
                    self._rt.unclaim_pci_devices(context, pci_device, instance)
                if allocation:
                    placement = self._rt.reportclient
                    placement.remove_resources_from_instance_allocation(
                        context, instance.uuid, allocation)
        if gone:
            raise exception.PortNotFound(port_id=port_id)

    @activity.swallow_errors()
    def bound(self, instance: objects.Instance, port_id: str) -> None:
        if self._enabled:
            self._records.put(instance.uuid, port_id, stage=None)
            if self._may_sweep():
                self._sweep.bound(instance.uuid, port_id)

    @activity.swallow_errors()
    def prove(self, instance_uuid: str, port_id: str, known: Proof) -> None:
        record = self._records.get(instance_uuid, port_id)
        if record and record.proof in proof.DIRECT:
            known = Proof(record.proof)
        if self._enabled:
            self._records.put(instance_uuid, port_id, proof=known)
            self._collector.wake(instance_uuid)
            self._writing.wake()

    @activity.swallow_errors()
    def port_released(self, instance: objects.Instance, port_id: str) -> None:
        """Forget a port that a detach, or a failed attach, has released."""
        record = self._records.get(instance.uuid, port_id)
        # Keep the record if a hard reboot replugged the port during a detach.
        if record and record.unplugged and self._records.drop(record):
            self._recently_detached.append(port_id)
            self._driver.update_vif_metadata(instance, port_id)

    @activity.swallow_errors()
    def restoring(self, instance: objects.Instance) -> None:
        """Plug deleted ports again, before a resume or an unrescue.

        The saved guest still has the NIC, and cannot start without its bridge.
        """
        for record in self._records.of(instance.uuid):
            if (record.proof in (Proof.EVENT, Proof.RECHECK) and record.vif and
                    not leftovers.is_vf(record.vif)):
                self._records.put(*record.key, is_replugged=True)
                self._driver.plug_vifs(instance, [record.vif])

    # The two threads

    def _may_sweep(self) -> bool:
        return self._enabled and (
            CONF.compute.orphaned_interface_action != 'noop')

    def _collect(self) -> float | None:
        orders = None
        with activity.swallow_errors(self._disk_error):
            orders = self._report.take_orders()
        if (orders or self._sweep_is_due) and self._may_sweep():
            self._sweep_is_due = False
            for uuid in self._sweep.run(orders or report.Orders()):
                self._collector.wake(uuid, departed=True)
        with activity.swallow_errors():
            self._sweep.look()
        self._collector.review()
        self._collector.visit_one()
        self._writing.wake()
        # The periodic tick() wakes this thread for anything later than TICK.
        delays = [moment - time.monotonic() for moment in (
            self._sweep.next_look(), self._collector.next_visit()) if moment]
        return max(min(delays), 0) if delays and min(delays) < TICK else None

    def _write(self) -> None:
        interval = (CONF.compute.orphaned_interface_interval or
                    periodic_task.DEFAULT_INTERVAL)
        runs = self._may_sweep() and interval > 0
        # stop() calls this too, and must not wait if the writer thread hangs.
        if not self._write_lock.acquire(timeout=1):
            return
        with activity.swallow_errors(self._disk_error):
            errors = self._records.save()
            self._report.write_status(
                stopped=not self._writing.is_started,
                pending=self._collector.pending(),
                sweep={'action': CONF.compute.orphaned_interface_action,
                       'interval': interval if runs else None,
                       'limit': CONF.compute.orphaned_interface_limit,
                       'held': self._report.is_held(),
                       'last': self._sweep.last})
            if errors:
                raise errors[0]
            self._disk_failed = False
        self._write_lock.release()

    def _disk_error(self, exc: Exception) -> None:
        if not self._disk_failed:
            LOG.warning('Could not update the VIF records or their status, '
                        'and will keep trying: %r', exc)
        self._disk_failed = True
