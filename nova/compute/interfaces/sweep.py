# SPDX-License-Identifier: Apache-2.0

"""Notice the deleted ports that no event has reported.

Neutron loses events, and sends none for a delete that began before the port
was bound. This only reads Neutron and marks records. The collector acts.
"""

from __future__ import annotations

import collections
import time
import typing as ty

from oslo_log import log as logging

from nova.compute.interfaces import activity
from nova.compute.interfaces import proof
from nova.compute.interfaces import report
from nova import context as nova_context
from nova.network import port_presence
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

Proof = proof.Proof

# A user's delete begins, our bind updates the port, and Neutron retries the
# delete, with no event. Allow it this many seconds after the bind to commit.
LOOK_AFTER = 8


class Sweep:

    def __init__(self, driver: virt_driver.ComputeDriver,
                 records: vif_records.VIFRecords, ports: port_presence.Ports,
                 files: report.Report) -> None:
        self._driver = driver
        self._records = records
        self._ports = ports
        self._report = files
        # By instance, the ports that have a virtual_interfaces row.
        self._rows: dict[str, set[str]] = {}
        # The bind time, instance and port of each attach that awaits look().
        self._binds: ty.Deque[tuple[float, str, str]] = collections.deque()
        self.last: dict[str, ty.Any] | None = None

    def bound(self, instance_uuid: str, port_id: str) -> None:
        self._binds.append((time.monotonic(), instance_uuid, port_id))

    def next_look(self) -> float | None:
        return self._binds[0][0] + LOOK_AFTER if self._binds else None

    def look(self) -> None:
        """Ask once more about the ports that were attached moments ago."""
        recent = {port_id for _, _, port_id in list(self._binds)}
        due = []
        while self._binds and (
                self._binds[0][0] + LOOK_AFTER <= time.monotonic()):
            bound_at, *key = self._binds.popleft()
            record = self._records.get(*key)
            if record and not record.proof:
                due.append((bound_at, record))
        if not due:
            return
        # List older ports too. If any is missing, Neutron may be restored.
        # One that was missing before the bind says nothing, and is left out.
        older = [record.port_id for record in self._records.all()
                 if record.port_id not in recent and record.has_vif and
                 not record.proof and not record.unplugged and
                 (record.missing_since or due[0][0]) >= due[0][0]]
        ids = [record.port_id for _, record in due]
        older = older[-max(port_presence.BATCH_SIZE - len(ids), 1):]
        listed = self._ports.among(ids + older)
        LOG.debug('Looked again at ports %s', ids)
        for bound_at, record in due:
            if (record.port_id not in listed and set(older) <= set(listed) and
                    time.monotonic() <= bound_at + proof.BIND_WINDOW):
                self._records.update(record, proof=Proof.LATE_LOOK)

    def instance_changed(self, instance_uuid: str) -> None:
        self._rows.pop(instance_uuid, None)

    def run(self, orders: report.Orders) -> set[str]:
        """Sweep. Return the instances that have records here, but no guest."""
        departed: set[str] = set()
        last: dict[str, ty.Any] = {'ports': 0, 'outcome': 'ok', 'error': None}

        def failed(exc: Exception) -> None:
            if not (self.last and self.last['error']):
                LOG.warning('Could not check for deleted ports, and will try '
                            'again at each interval: %r', exc)
            last.update(outcome='failed', error=repr(exc))
            self._report.counters['sweeps_failed'] += 1

        with activity.swallow_errors(failed):
            # First, so that an approval outlasts a sweep that fails.
            self._record_approvals(orders)
            guests = set(self._driver.list_instance_uuids())
            departed = {r.instance_uuid for r in self._records.all()} - guests
            self._record_rows(guests)
            last['ports'] = self._compare()
        self._report.counters['sweeps'] += 1
        self.last = dict(last, finished_at=time.time())
        return departed

    def _record_approvals(self, orders: report.Orders) -> None:
        for record in self._records.all():
            if record.proof not in proof.DIRECT and (
                    record.port_id in orders.deleted or
                    record.proof and record.port_id in orders.past_limit):
                self._records.update(record, proof=Proof.APPROVAL)

    def _record_rows(self, guests: set[str]) -> None:
        """Make a record for each row, to cover ports plugged by stock Nova."""
        for uuid in set(self._rows) - guests:
            self._rows.pop(uuid, None)
        for uuid in guests - set(self._rows):
            rows = objects.VirtualInterfaceList.get_by_instance_uuid(
                nova_context.get_admin_context(), uuid)
            self._rows[uuid] = {row.uuid for row in rows}
            for row in rows:
                self._records.put(uuid, row.uuid)

    def _compare(self) -> int:
        records = self._records.all()
        listed = self._ports.among(record.port_id for record in records)
        created = proof.creation_times(listed)
        before = self._report.read_last_sweep()
        survivors = {port_id: before[port_id] for port_id in created
                     if port_id in before}
        for record in records:
            port_id, known = record.port_id, record.proof
            if port_id in listed:
                self._port_listed(record, listed[port_id])
                continue
            if not known and port_id in before and proof.younger_port_survives(
                    self._ports, port_id, before[port_id], survivors):
                known = Proof.YOUNGER_PORT
            if known != record.proof or not record.missing_since:
                self._records.update(
                    record, proof=known,
                    missing_since=record.missing_since or time.monotonic())
        if created != before:
            self._report.write_last_sweep(created)
        return len(records)

    def _port_listed(self, record: vif_records.Record,
                     port: port_presence.Port) -> None:
        if record.proof or record.missing_since:
            if self._records.update(record, proof=None, missing_since=None):
                LOG.info('Neutron has port %s after all', record.port_id,
                         instance_uuid=record.instance_uuid)
                self._report.counters['marks_withdrawn'] += 1
        elif (port['device_id'] != record.instance_uuid and record.port_id not
              in self._rows.get(record.instance_uuid, [record.port_id])):
            # It was detached. Keep the record if a restart or a reboot plugged
            # it again, or if the detach may have failed to release a resource.
            profile = (record.vif or {}).get('profile') or {}
            if record.unplugged is not False and not (
                    {'pci_slot', 'allocation', 'arq_uuid'} & set(profile)):
                self._records.drop(record)
