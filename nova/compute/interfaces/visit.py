# SPDX-License-Identifier: Apache-2.0

"""Visit one instance that has a pending port, and do what is safe now.

A port is pending once it has a proof (proof.py) or Neutron is found to lack
it. A visit reads everything afresh, so it can be repeated or cut short at any
point. What it cannot finish raises plan.Wait, and is left for the next one.
"""

from __future__ import annotations

import functools

from oslo_concurrency import lockutils
from oslo_log import log as logging

from nova.compute.interfaces import activity
from nova.compute.interfaces import leftovers as port_leftovers
from nova.compute.interfaces import plan
from nova.compute.interfaces import proof
from nova.compute.interfaces import report
from nova.compute.interfaces import state as collector_state
from nova.compute.interfaces import status
from nova.compute import rpcapi as compute_rpcapi
from nova import context as nova_context
from nova import exception
from nova.network import port_presence
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

Cause = status.Cause
Leftover = status.Leftover
Record = vif_records.Record

FAILURES = (Cause.NEUTRON_UNKNOWN, Cause.GUEST_REFUSED, Cause.ERROR)
# The level at which a new cause is logged, if it is not a warning.
LOG_LEVELS = {
    Cause.QUEUED: logging.DEBUG,
    Cause.INTERFACE_BUSY: logging.DEBUG,
    Cause.SERVER_BUSY: logging.DEBUG,
    Cause.SERVER_STATE: logging.DEBUG,
    Cause.PORT_EXISTS: logging.INFO,
    Cause.PLACEMENT_CHECK: logging.INFO,
}


def _load(instance_uuid: str) -> port_leftovers.Server | None:
    """Read an instance from the database. Return None if it is deleted."""
    context = nova_context.get_admin_context()
    try:
        instance = objects.Instance.get_by_uuid(
            context, instance_uuid, expected_attrs=[
                'info_cache', 'flavor', 'system_metadata', 'pci_devices',
                'pci_requests'])
        rows = objects.VirtualInterfaceList.get_by_instance_uuid(
            context, instance_uuid)
    except exception.InstanceNotFound:
        return None
    return port_leftovers.Server(instance, {row.uuid: row for row in rows})


def _describe(port: port_leftovers.Port) -> collector_state.Description:
    description = collector_state.Description(
        server_name=port.instance.display_name,
        project=port.instance.project_id)
    if port.row:
        description['mac'] = port.row.address
        description['tag'] = port.row.tag
    vif = port.record.vif
    if vif:
        description['mac'] = vif['address']
        description['network'] = vif['network']['id']
        description['vnic_type'] = vif['vnic_type']
        description['addresses'] = sorted(
            {ip['address'] for ip in vif.fixed_ips()})
    return description


def _as_wait(exc: Exception) -> plan.Wait:
    if isinstance(exc, plan.Wait):
        return exc
    if isinstance(exc, lockutils.AcquireLockFailedException):
        return plan.Wait(Cause.INTERFACE_BUSY)
    if isinstance(exc, port_presence.NoAnswer):
        return plan.Wait(Cause.NEUTRON_UNKNOWN, str(exc))
    return plan.Wait(Cause.ERROR, repr(exc))


class Visitor:

    def __init__(self, host: str, driver: virt_driver.ComputeDriver,
                 state: collector_state.State, ports: port_presence.Ports,
                 leftovers: port_leftovers.Leftovers,
                 files: report.Files) -> None:
        self._host = host
        self._driver = driver
        self._state = state
        self._ports = ports
        self._leftovers = leftovers
        self._files = files

    def visit(self, visit: collector_state.Visit,
              settings: plan.Settings) -> bool:
        """Return False if work is left for another visit."""
        uuid = visit.instance_uuid
        failures: list[Exception] = []

        def put_off(records: list[Record], exc: Exception) -> None:
            failures.append(exc)
            for record in records:
                self._report_wait(record, _as_wait(exc), settings)

        pending = [record for record in self._state.records_of(uuid)
                   if record.is_pending]
        with activity.swallow_errors(functools.partial(put_off, pending)):
            if not self._state.is_quiet(uuid):
                raise plan.wait_for_operation()
            has_guest = self._driver.has_guest(uuid)
            if not has_guest:
                self._forget_unplugged_ports(uuid)
            records = [
                record for record in self._state.records_of(uuid)
                if record.is_pending or (visit.departed and not has_guest)]
            server = _load(uuid) if records else None

            for record in records:
                on_error = functools.partial(put_off, [record])
                with activity.swallow_errors(on_error):
                    if self._belongs_elsewhere(record, server, has_guest):
                        self._leave(record, server, settings)
                    elif record.is_pending and server:
                        self._collect(record, server, settings)
        return not failures

    # A port of an instance that is on this host, or offloaded

    def _collect(self, record: Record, server: port_leftovers.Server,
                 settings: plan.Settings) -> None:
        brake = plan.brake(record, settings)
        port = self._leftovers.read(server, record)
        found = self._leftovers.find(port)
        is_bare_row = record.is_missing and not plan.is_worth_a_person(found)
        if brake and is_bare_row:
            found = []
        self._state.examined(record.key, _describe(port), found)

        if brake and found:
            self._wait_for_a_person(record, brake)
            return
        wait = plan.wait_for_instance(server.instance, self._host)
        if wait:
            raise wait
        if not found:
            if brake and port.row:
                self._state.only_a_row_is_left(record)
            elif self._state.is_quiet(record.instance_uuid):
                self._state.forget(record)
            return

        self._state.attempt_began(record.key)
        dead = self._ask_neutron(record)
        if dead:
            self._remove(dead, record)

    def _wait_for_a_person(self, record: Record, brake: Cause) -> None:
        # A sweep has seen the port again. Give it its second sighting.
        if record.shown_at is not None and not self._ask_neutron(record):
            return
        self._set_cause(record, plan.Wait(brake))

    def _ask_neutron(self, record: Record) -> proof.Dead | None:
        """Return the verdict on a port, or None if its proof has lapsed."""
        dead = proof.judge(self._ports, record.port_id, record.proof)
        if dead:
            self._state.port_confirmed_dead(record)
        elif self._state.port_shown(record):
            LOG.info('Neutron has port %s after all', record.port_id,
                     instance_uuid=record.instance_uuid)
        else:
            raise plan.Wait(Cause.PORT_EXISTS)
        return dead

    def _remove(self, dead: proof.Dead, record: Record) -> None:
        # Neutron may have taken long, so read the instance again.
        server = _load(record.instance_uuid)
        if server is None:
            raise plan.Wait(Cause.QUEUED, 'The server has been deleted.')
        wait = plan.wait_for_instance(server.instance, self._host)
        if wait:
            raise wait

        key = record.key
        port = self._leftovers.read(server, record)
        progress = self._state.progress(key)
        steps, wait = plan.steps(
            server.instance, self._leftovers.find(port), progress.attempts)
        if (record.unplugged and dead.proof in proof.DIRECT and
                Leftover.PLUG not in progress.released):
            # Nova's event handler or a detach did this. Report it too.
            self._state.leftover_removed(key, Leftover.NIC, Leftover.PLUG)
        for kind in steps:
            try:
                self._leftovers.remove(kind, dead, port)
            except plan.OutOfReach as exc:
                LOG.warning('Left the %s of deleted port %s: %s', kind.value,
                            dead.port_id, exc, instance=server.instance)
            else:
                self._state.leftover_removed(key, kind)
        if wait:
            raise wait

        progress = self._state.progress(key)
        if not self._state.collected(key):
            raise plan.wait_for_operation()
        self._report_removal(dead, server.instance, progress)

    def _report_removal(self, dead: proof.Dead, instance: objects.Instance,
                        progress: collector_state.Progress) -> None:
        released = [kind.value for kind in Leftover
                    if kind in progress.released]
        LOG.info('Cleaned up after deleted port %s (proof: %s): %s',
                 dead.port_id, dead.proof.value, ', '.join(released),
                 instance=instance)
        self._state.teardown_finished(dead.port_id)
        self._files.add_to_ledger(
            server=instance.uuid, port=dead.port_id, proof=dead.proof.value,
            released=released, **(progress.description or {}))
        # A user's detach is in the instance's list of events already.
        if (Leftover.NIC in progress.released and
                dead.proof is not status.Proof.DETACH):
            self._state.count(status.Counter.NICS_REMOVED)
            with activity.swallow_errors():
                report.record_action(self._host, instance, dead)

    # A port whose guest has left this host

    def _forget_unplugged_ports(self, instance_uuid: str) -> None:
        """Drop the records that Nova's delete or move has made needless."""
        for record in self._state.records_of(instance_uuid):
            if not record.proof and (record.unplugged or not record.has_vif):
                self._state.forget(record)

    def _belongs_elsewhere(self, record: Record,
                           server: port_leftovers.Server | None,
                           has_guest: bool) -> bool:
        instance = server.instance if server else None
        if has_guest or not plan.has_left(instance, self._host):
            return False
        # An offloaded instance has no host, so its deleted ports stay ours.
        is_offloaded = instance is not None and instance.host is None
        return not (is_offloaded and record.proof)

    def _leave(self, record: Record, server: port_leftovers.Server | None,
               settings: plan.Settings) -> None:
        """Unplug the port if it is missing, and hand its proof on.

        No guest can use this plug, so that needs no proof. The plug of a port
        that exists stays, as it does with no collector.
        """
        if server and self._is_migrating(server.instance):
            raise plan.Wait(Cause.SERVER_BUSY, 'The server is migrating.')

        if record.proof:
            is_missing = self._ask_neutron(record) is not None
        else:
            is_missing = not self._ports.exists(record.port_id)
        if is_missing:
            brake = plan.operator_brake(record, settings)
            if brake:
                raise plan.Wait(brake, 'Its guest has left this host.')
            vif = record.vif
            # An unplug resets a VF, which another guest may have by now.
            if (vif and not record.unplugged and
                    not port_leftovers.is_vf(vif) and
                    self._leftovers.unplug(record, vif)):
                LOG.info('Unplugged port %s, whose guest has left this host',
                         record.port_id, instance_uuid=record.instance_uuid)
            if server and record.proof and not plan.brake(record, settings):
                self._forward_event(record, server.instance)

        if not self._state.collected(record.key):
            raise plan.wait_for_operation()

    def _is_migrating(self, instance: objects.Instance) -> bool:
        migrations = objects.MigrationList.get_in_progress_by_instance(
            instance._context, instance.uuid)
        return any(
            self._host in (migration.source_compute, migration.dest_compute)
            for migration in migrations)

    def _forward_event(self, record: Record,
                       instance: objects.Instance) -> None:
        """Tell the new host, since only the source of a move has heard."""
        event = objects.InstanceExternalEvent(
            instance_uuid=instance.uuid, name='network-vif-deleted',
            tag=record.port_id, status='completed', data={})
        compute_rpcapi.ComputeAPI().external_instance_event(
            instance._context, [instance], [event])

    # Why a port waits

    def _report_wait(self, record: Record, wait: plan.Wait,
                     settings: plan.Settings) -> None:
        if wait.cause in FAILURES:
            self._state.count(status.Counter.ATTEMPTS_FAILED)
        # A port that needs a person keeps saying so, whatever else is amiss.
        brake = plan.brake(record, settings) if record.is_pending else None
        if brake and wait.cause not in (
                Cause.PORT_EXISTS, Cause.LOG_ONLY, Cause.OPERATOR_HOLD):
            wait = plan.Wait(brake)
        self._set_cause(record, wait)

    def _set_cause(self, record: Record, wait: plan.Wait) -> None:
        """Store why a port waits, and log the cause if it has changed."""
        if not self._state.is_listed(record.key):
            return
        if wait.cause is not self._state.progress(record.key).cause:
            LOG.log(LOG_LEVELS.get(wait.cause, logging.WARNING),
                    'Port %s is pending (%s). %s', record.port_id,
                    wait.cause.value, wait.detail,
                    instance_uuid=record.instance_uuid)
        self._state.port_waits(record.key, wait.cause, wait.detail)
