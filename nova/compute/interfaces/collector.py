# SPDX-License-Identifier: Apache-2.0

"""Visit each instance that has a pending port, and do what is safe now.

A port is pending once it has a proof (proof.py) or a sweep finds it missing.
A visit reads everything afresh: only the proof and a back-off are carried to
the next one. Any operation on the instance resets the back-off.
"""

from __future__ import annotations

import dataclasses
import functools
import time
import typing as ty

from oslo_concurrency import lockutils
from oslo_log import log as logging

from nova.compute.interfaces import activity
from nova.compute.interfaces import leftovers
from nova.compute.interfaces import plan
from nova.compute.interfaces import proof
from nova.compute.interfaces import report
from nova.compute import rpcapi as compute_rpcapi
import nova.conf
from nova import context as nova_context
from nova import exception
from nova.network import port_presence
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

Cause = plan.Cause
Leftover = plan.Leftover

# Seconds between visits. A visit that leaves work undone triples the delay.
FIRST_DELAY, LONGEST_DELAY = 2, 3600
FAILURES = (Cause.NEUTRON_UNKNOWN, Cause.GUEST_REFUSED, Cause.ERROR)
ROUTINE = (Cause.QUEUED, Cause.INTERFACE_BUSY, Cause.SERVER_STATE)


@dataclasses.dataclass
class Progress:
    """What is reported about a pending port."""

    since: float = dataclasses.field(default_factory=time.time)
    attempts: int = 0
    cause: Cause = Cause.QUEUED
    detail: str = ''
    # A port that plan.brake() stops is parked: later visits skip it.
    brake: Cause | None = None
    is_parked: bool = False
    about: dict[str, ty.Any] = dataclasses.field(default_factory=dict)
    found: list[Leftover] = dataclasses.field(default_factory=list)
    released: set[Leftover] = dataclasses.field(default_factory=set)


def _load_instance(instance_uuid: str) -> tuple[ty.Any, dict[str, ty.Any]]:
    """Return the instance, or None if it is deleted, and its rows by port."""
    context = nova_context.get_admin_context()
    try:
        instance = objects.Instance.get_by_uuid(
            context, instance_uuid, expected_attrs=[
                'info_cache', 'flavor', 'system_metadata', 'pci_devices',
                'pci_requests'])
        rows = objects.VirtualInterfaceList.get_by_instance_uuid(
            context, instance_uuid)
    except exception.InstanceNotFound:
        return None, {}
    return instance, {row.uuid: row for row in rows}


def _describe(port: leftovers.Port) -> dict[str, ty.Any]:
    about = {'server_name': port.instance.display_name,
             'project': port.instance.project_id}
    if port.row:
        about.update(mac=port.row.address, tag=port.row.tag)
    vif = port.record.vif
    if vif:
        addresses = sorted({ip['address'] for ip in vif.fixed_ips()})
        about.update(mac=vif['address'], network=vif['network']['id'],
                     addresses=addresses, vnic_type=vif['vnic_type'])
    return about


class Collector:

    def __init__(self, host: str, driver: virt_driver.ComputeDriver,
                 records: vif_records.VIFRecords, ports: port_presence.Ports,
                 operations: activity.Operations,
                 port_leftovers: leftovers.Leftovers,
                 files: report.Report) -> None:
        self._host = host
        self._driver = driver
        self._records = records
        self._ports = ports
        self._operations = operations
        self._leftovers = port_leftovers
        self._report = files
        # By instance: when to visit it, and the delay after that visit.
        self._due: dict[str, tuple[float, float]] = {}
        # Instances whose guest may have left plugs behind.
        self._departed: set[str] = set()
        self._progress: dict[tuple[str, str], Progress] = {}

    def wake(self, instance_uuid: str, departed: bool = False) -> None:
        if departed:
            self._departed.add(instance_uuid)
        self._due[instance_uuid] = (time.monotonic(), FIRST_DELAY)

    def review(self) -> None:
        """Wake each instance with a newly pending port, or a changed brake."""
        settings, old = self._settings(), self._progress
        current = {}
        for record in self._records.all():
            key = record.key
            if record.is_pending:
                progress = current[key] = old.get(key) or Progress()
                brake = plan.brake(record, settings)
                if key not in old or brake != progress.brake:
                    progress.brake, progress.is_parked = brake, False
                    self.wake(record.instance_uuid)
            elif key in old and record.instance_uuid in self._departed:
                current[key] = old[key]
        self._progress = current

    def next_visit(self) -> float | None:
        return min((due for due, _ in list(self._due.values())), default=None)

    def visit_one(self) -> None:
        """Visit only the most overdue instance, so that sweeps get a turn."""
        due = dict(self._due)
        uuid = min(due, key=due.__getitem__, default=None)
        if uuid is None or due[uuid][0] > time.monotonic():
            return
        delay = self._due.pop(uuid)[1]
        if not self._visit(uuid):
            # A wake() during the visit has set an earlier time. Keep that.
            self._due.setdefault(uuid, (
                time.monotonic() + delay, min(delay * 3, LONGEST_DELAY)))

    def pending(self) -> list[dict[str, ty.Any]]:
        return [
            dict(progress.about, server=key[0], port=key[1],
                 proof=record.proof, holds=progress.found,
                 since=progress.since, attempts=progress.attempts,
                 cause=progress.cause, detail=progress.detail)
            for key, progress in sorted(dict(self._progress).items())
            for record in [self._records.get(*key)] if record]

    def _settings(self) -> plan.Settings:
        return plan.Settings(
            log_only=CONF.compute.orphaned_interface_action != 'reap',
            held=self._report.is_held(),
            over_limit=plan.is_over_limit(
                self._records.all(), CONF.compute.orphaned_interface_limit))

    def _visit(self, uuid: str) -> bool:
        """Do what is safe for an instance. Return False for a retry."""
        self._operations.watch(uuid)
        done = True

        def wait(records: list[vif_records.Record], exc: Exception) -> None:
            nonlocal done
            done = False
            for record in records:
                self._set_cause(record, exc)

        # A port that a brake has stopped keeps that cause, whatever fails.
        pending = [r for r in self._records.of(uuid)
                   if r.is_pending and not self._progress_of(r).is_parked]
        with activity.swallow_errors(functools.partial(wait, pending)):
            if not self._operations.is_quiet(uuid):
                # The hook at the end of the operation schedules a new visit.
                for record in pending:
                    self._set_cause(record, plan.Wait(
                        Cause.SERVER_STATE, 'The server is busy.'))
                return True
            has_guest = uuid in self._driver.list_instance_uuids()
            settings = self._settings()
            records = self._triage(uuid, has_guest)
            instance, rows = _load_instance(uuid) if records else (None, {})
            for record in records:
                on_error = functools.partial(wait, [record])
                with activity.swallow_errors(on_error):
                    if self._belongs_elsewhere(record, instance, has_guest):
                        self._unplug_departed(record, instance, settings)
                    elif record.is_pending and instance:
                        self._collect(record, instance, rows, settings)
        if done:
            self._departed.discard(uuid)
        return done

    def _triage(self, uuid: str, has_guest: bool) -> list[vif_records.Record]:
        """Drop finished records, and return those that need the instance."""
        chosen = []
        for record in self._records.of(uuid):
            if not (has_guest or record.proof) and (
                    record.unplugged or not record.has_vif):
                # Nova deleted or moved the guest, and unplugged the port.
                self._records.drop(record)
            elif (not has_guest and uuid in self._departed) or (
                    record.is_pending and
                    not self._progress_of(record).is_parked):
                chosen.append(record)
        return chosen

    def _belongs_elsewhere(self, record: vif_records.Record, instance: ty.Any,
                           has_guest: bool) -> bool:
        # An offloaded instance has no host, so its deleted ports stay ours.
        return not has_guest and plan.has_left(instance, self._host) and not (
            instance and instance.host is None and record.proof)

    def _collect(self, record: vif_records.Record, instance: objects.Instance,
                 rows: dict[str, ty.Any], settings: plan.Settings) -> None:
        progress = self._progress_of(record)
        port = self._leftovers.read(instance, record, rows)
        progress.about.update(_describe(port))
        progress.found = self._leftovers.find(port)
        wait = plan.wait_for_instance(instance, self._host)
        if not (progress.found or wait):
            self._records.drop(record)
            return
        brake = plan.brake(record, settings)
        if brake:
            progress.brake, progress.is_parked = brake, True
            self._set_cause(record, plan.Wait(brake))
            return
        if wait:
            raise wait

        progress.attempts += 1
        dead = proof.judge(self._ports, record.port_id, record.proof)
        if dead is None:
            # Neutron shows the port, but a lagging database replica would
            # too. Withdraw the proof only if the next visit agrees.
            if progress.cause is not Cause.PORT_EXISTS:
                raise plan.Wait(Cause.PORT_EXISTS)
            if self._records.update(record, proof=None, missing_since=None):
                self._report.counters['marks_withdrawn'] += 1
            return
        self._remove(dead, record, progress)

    def _remove(self, dead: proof.Dead, record: vif_records.Record,
                progress: Progress) -> None:
        # Neutron may have taken long, so read the instance again.
        instance, rows = _load_instance(record.instance_uuid)
        wait = plan.wait_for_instance(instance, self._host)
        if wait:
            raise wait
        port = self._leftovers.read(instance, record, rows)
        steps, wait = plan.steps(
            instance, record, self._leftovers.find(port), progress.attempts)
        if record.unplugged and Leftover.PLUG not in progress.released:
            # Nova's event handler or a detach did this. Report it too.
            progress.released.update((Leftover.NIC, Leftover.PLUG))
        for kind in steps:
            self._leftovers.remove(kind, dead, port)
            progress.released.add(kind)
        if wait:
            raise wait
        # An operation that loaded the instance before these steps may since
        # have saved the removed data back. Keep the record, and visit again.
        current = self._records.get(*record.key)
        if not (self._operations.is_quiet(instance.uuid) and current and
                self._records.drop(current)):
            raise plan.Wait(Cause.QUEUED)
        self._report_removal(dead, instance, progress)

    def _report_removal(self, dead: proof.Dead, instance: objects.Instance,
                        progress: Progress) -> None:
        released = [kind.value for kind in Leftover
                    if kind in progress.released]
        LOG.info('Cleaned up after deleted port %s (proof: %s): %s',
                 dead.port_id, dead.proof.value, ', '.join(released),
                 instance=instance)
        self._report.counters['teardowns_finished'] += 1
        self._report.add_to_ledger(
            **progress.about, server=instance.uuid, port=dead.port_id,
            proof=dead.proof, released=released)
        # A user's detach is in the instance's list of events already.
        if Leftover.NIC in released and dead.proof is not proof.Proof.DETACH:
            self._report.counters['nics_removed'] += 1
            with activity.swallow_errors():
                report.record_action(self._host, instance, dead)

    def _unplug_departed(self, record: vif_records.Record, instance: ty.Any,
                         settings: plan.Settings) -> None:
        """Unplug a port, deleted or not, whose guest has left this host."""
        brake = plan.operator_brake(settings)
        if brake and record.proof not in proof.DIRECT:
            raise plan.Wait(brake, 'Its guest has left this host.')
        context = nova_context.get_admin_context()
        if instance and any(
            self._host in (migration.source_compute, migration.dest_compute)
            for migration in objects.MigrationList.get_in_progress_by_instance(
                context, instance.uuid)
        ):
            raise plan.Wait(Cause.SERVER_STATE, 'The server is migrating.')
        vif = record.vif
        # Unplugging resets a VF, which another guest may have claimed by now.
        if vif and not record.unplugged and not leftovers.is_vf(vif):
            self._leftovers.unplug(record, vif)
            LOG.info('Unplugged port %s, whose guest has left this host',
                     record.port_id, instance_uuid=record.instance_uuid)
        # Only the source of a live migration gets the event, so forward it.
        if instance and not plan.brake(record, settings) and proof.judge(
                self._ports, record.port_id, record.proof):
            compute_rpcapi.ComputeAPI().external_instance_event(
                context, [instance], [objects.InstanceExternalEvent(
                    instance_uuid=instance.uuid, name='network-vif-deleted',
                    tag=record.port_id, status='completed', data={})])
        current = self._records.get(*record.key)
        if current and self._operations.is_quiet(record.instance_uuid):
            self._records.drop(current)

    def _progress_of(self, record: vif_records.Record) -> Progress:
        return self._progress.setdefault(record.key, Progress())

    def _set_cause(self, record: vif_records.Record, exc: Exception) -> None:
        """Store why a port waits, and log the cause if it has changed."""
        if isinstance(exc, plan.Wait):
            cause, detail = exc.cause, exc.detail
        elif isinstance(exc, lockutils.AcquireLockFailedException):
            cause, detail = Cause.INTERFACE_BUSY, ''
        elif isinstance(exc, port_presence.NoAnswer):
            cause, detail = Cause.NEUTRON_UNKNOWN, str(exc)
        else:
            cause, detail = Cause.ERROR, repr(exc)
        progress = self._progress_of(record)
        self._report.counters['attempts_failed'] += cause in FAILURES
        if cause is not progress.cause and cause not in ROUTINE:
            routine = cause in (Cause.PORT_EXISTS, Cause.PLACEMENT_CHECK)
            LOG.log(logging.INFO if routine else logging.WARNING,
                    'Port %s is pending (%s). %s', record.port_id, cause.value,
                    detail, instance_uuid=record.instance_uuid)
        progress.cause, progress.detail = cause, detail
