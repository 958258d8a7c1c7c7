# SPDX-License-Identifier: Apache-2.0

"""Notice the deleted ports that no event has reported.

Neutron loses events, and sends none for a delete that began before the port
was bound. This only reads, and tells the state what it saw.
"""

from __future__ import annotations

import time

from oslo_log import log as logging

from nova.compute.interfaces import proof
from nova.compute.interfaces import report
from nova.compute.interfaces import state as collector_state
from nova.compute.interfaces import status
from nova import context as nova_context
from nova.network import port_presence
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

Proof = status.Proof

# The keys of a binding profile that name something which Nova has claimed.
CLAIMS = ('pci_slot', 'allocation', 'arq_uuid')


class Sweep:

    def __init__(self, driver: virt_driver.ComputeDriver,
                 state: collector_state.State, ports: port_presence.Ports,
                 files: report.Files) -> None:
        self._driver = driver
        self._state = state
        self._ports = ports
        self._files = files

    def look_at_new_ports(self) -> None:
        """Ask once more about the ports that were attached moments ago."""
        due = self._state.take_looks()
        if not due:
            return
        new = [record.port_id for _bound_at, record in due]
        older = self._older_ports(due)
        listed = self._ports.among(new + older)
        LOG.debug('Looked again at ports %s', new)

        # If an older port has gone too, Neutron may have been restored.
        is_intact = all(port_id in listed for port_id in older)
        for bound_at, record in due:
            if record.port_id in listed:
                continue
            is_in_time = time.monotonic() <= bound_at + proof.BIND_WINDOW
            self._state.port_missed(
                record.key,
                Proof.LATE_LOOK if is_intact and is_in_time else None)

    def _older_ports(
        self, due: list[tuple[float, vif_records.Record]],
    ) -> list[str]:
        """Choose ports that the host had before, to list with the new ones."""
        first_bind = min(bound_at for bound_at, _record in due)
        new = self._state.awaiting_looks()
        new.update(record.key for _bound_at, record in due)
        older = [
            record.port_id for record in self._state.all_records()
            if record.key not in new and record.has_vif and
            not record.proof and not record.unplugged and
            record.was_present_at(first_bind)]
        room = max(port_presence.BATCH_SIZE - len(due), 1)
        return older[-room:]

    def run(self, orders: report.Orders) -> int:
        """Compare the host's ports with Neutron's, and return their number."""
        # First, so that an approval outlasts a sweep that fails.
        self._record_approvals(orders)
        self._read_rows()

        records = self._state.all_records()
        listed = self._ports.among(record.port_id for record in records)
        created = proof.creation_times(listed)
        last_seen = self._files.read_last_sweep()
        survivors = proof.youngest({
            port_id: moment for port_id, moment in last_seen.items()
            if port_id in created})

        for record in records:
            port_id = record.port_id
            if port_id in listed:
                self._port_listed(record, listed[port_id])
            elif (not record.proof and port_id in last_seen and
                  proof.younger_port_survives(
                      self._ports, port_id, last_seen[port_id], survivors)):
                self._state.port_missed(record.key, Proof.YOUNGER_PORT)
            else:
                self._state.port_missed(record.key)

        if created != last_seen:
            self._files.write_last_sweep(created)
        return len(records)

    def _record_approvals(self, orders: report.Orders) -> None:
        for record in self._state.all_records():
            is_past_limit = (
                record.proof and record.port_id in orders.past_limit)
            if is_past_limit or record.port_id in orders.deleted:
                self._state.approved(record)

    def _read_rows(self) -> None:
        guests = set(self._driver.list_instance_uuids())
        for uuid in self._state.guests_listed(guests):
            self._state.watch(uuid)
            rows = objects.VirtualInterfaceList.get_by_instance_uuid(
                nova_context.get_admin_context(), uuid)
            self._state.rows_read(uuid, {row.uuid for row in rows})

    def _port_listed(self, record: vif_records.Record,
                     port: port_presence.Port) -> None:
        if record.may_be_dead:
            if self._state.port_shown(record):
                LOG.info('Neutron has port %s after all', record.port_id,
                         instance_uuid=record.instance_uuid)
            return

        was_detached = (port['device_id'] != record.instance_uuid and
                        self._state.has_lost_its_row(record))
        if not was_detached:
            return
        # Keep the record if a restart or a reboot plugged the port again, or
        # if its detach may have failed to release a claim.
        vif = record.vif
        profile = (vif['profile'] if vif else None) or {}
        is_plugged = record.unplugged is False
        if not is_plugged and not any(key in profile for key in CLAIMS):
            self._state.forget(record)
