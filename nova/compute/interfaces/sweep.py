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

"""Find deleted ports that this host was never told about.

Neutron loses network-vif-deleted events, and sends none for a port whose
device_id was cleared first. The sweep compares the records with Neutron, and
marks the missing ports that the brakes admit.
"""

from __future__ import annotations

import collections
from collections.abc import Collection
from collections.abc import Iterator
from concurrent import futures
import contextlib
import functools
import threading
import time
import typing as ty

from oslo_log import log as logging

from nova.compute.interfaces import brakes
from nova.compute.interfaces import guest
from nova.compute.interfaces import manager
from nova.compute.interfaces import servers
from nova.compute.interfaces import tasks
import nova.conf
from nova import context as nova_context
from nova.network import constants
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import vif_records

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

# Unanswered questions after which a sweep takes Neutron to be down.
MAX_UNKNOWN = 5
# How long to watch a NIC for packets, when an operation is waiting.
LISTEN_SECONDS = 2


class Sweep:

    def __init__(self, interfaces: manager.InterfaceManager) -> None:
        self._interfaces = interfaces
        self._records = interfaces.records
        self.brakes = brakes.Brakes()
        self._starting = threading.Lock()
        self._running: futures.Future | None = None
        # Kept from sweep to sweep, since each new one logs a warning.
        self._client: neutron.ClientWrapper | None = None
        # By instance, the ports on record when its rows were last read.
        self._imported: dict[str, set[str]] = {}
        # A warning is given when its cause appears, not on every sweep.
        self._warned_last_time: set[tuple[str, str]] = set()
        self._warned: set[tuple[str, str]] = set()
        self.counters: collections.Counter[str] = collections.Counter()
        self.last: dict[str, ty.Any] | None = None

    @property
    def is_enabled(self) -> bool:
        return (self._interfaces.sees_every_plug and
                CONF.compute.orphaned_interface_action != 'noop')

    @property
    def _may_act(self) -> bool:
        return (CONF.compute.orphaned_interface_action == 'reap' and
                not self.brakes.operator_hold)

    def admit_at_once(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record,
    ) -> bool:
        """Apply the brakes to a missing port whose NIC would fail a move."""
        if not self._may_act or self.brakes.has_doubted(
                (instance.uuid, record.port_id)):
            return False
        plugged = {other.port_id for other in self._records.all()
                   if other.state is vif_records.State.PLUGGED}
        missing = plugged.difference(port_presence.list_ports(
            neutron.get_client(context, admin=True), plugged))
        if 0 <= CONF.compute.orphaned_interface_limit < len(
                missing | {record.port_id}):
            return False
        before, after = brakes.Sighting(record), brakes.Sighting(record)
        self._look_at_nic(context, before)
        if before.received_packets is None:
            # With no counter to go by, it takes a second sighting.
            return before.key in self.brakes.holds
        time.sleep(LISTEN_SECONDS)
        self._look_at_nic(context, after)
        return before.received_packets == after.received_packets

    def start(
        self, context: nova_context.RequestContext,
        approved: Collection[str] = (), periodic: bool = True,
    ) -> bool:
        """Start a sweep in the background, unless one is under way."""
        with self._starting:
            if self._running and not self._running.done():
                return False
            if self.is_enabled:
                self._running = self._interfaces.worker.spawn(
                    self._run, context, approved, periodic)
            return True

    def _run(
        self, context: nova_context.RequestContext, approved: Collection[str],
        periodic: bool,
    ) -> None:
        ports, error = 0, None
        try:
            ports = self._sweep(context, approved, periodic)
            self._warned_last_time, self._warned = self._warned, set()
        except Exception as exc:
            error = '%s: %s' % (type(exc).__name__, exc)
            LOG.warning('Could not check for deleted ports, and will try '
                        'again at the next interval: %s', error)
            self.brakes.forget_sightings()
            self._client = None
            self.counters['sweeps_failed'] += 1
        self.counters['sweeps'] += 1
        self.last = {'finished_at': time.time(), 'ports': ports,
                     'outcome': 'failed' if error else 'ok', 'error': error}

    def _sweep(
        self, context: nova_context.RequestContext, approved: Collection[str],
        periodic: bool,
    ) -> int:
        guests = set(self._interfaces.driver.list_instance_uuids())
        may_act = self._may_act
        self._import_rows(context, guests)
        for uuid in {r.instance_uuid for r in self._records.all()} - guests:
            with self._isolated(uuid):
                if may_act:
                    self._interfaces.departures.review(context, uuid)

        watched = [r for r in self._records.all() if not r.needs_teardown]
        sightings = []
        if watched:
            client = self._client = self._client or neutron.get_client(
                context, admin=True)
            listed = port_presence.list_ports(
                client, [record.port_id for record in watched])
            for record in watched:
                port = listed.get(record.port_id)
                if port and port['device_id'] != record.instance_uuid:
                    with self._isolated(record.instance_uuid):
                        self._review_disowned(context, record, port, may_act)
            sightings = self._look_at_missing(
                context, client, listed,
                [r for r in watched if r.port_id not in listed])

        for record in self.brakes.admit(sightings, approved, periodic):
            if self._records.mark_if_current(record):
                LOG.warning('Port %s no longer exists in Neutron; cleaning up '
                            'after it', record.port_id,
                            instance_uuid=record.instance_uuid)
                self._interfaces.worker.wake(context, record.instance_uuid)
        return len(watched)

    def _import_rows(
        self, context: nova_context.RequestContext, guests: set[str],
    ) -> None:
        """Watch the ports that are known only by their row.

        Those were deleted before this host kept records, or while the
        instance was on another host, or on none. An instance's rows are read
        when it is first seen, and again only if its ports have changed.
        """
        recorded: dict[str, set[str]] = collections.defaultdict(set)
        for record in self._records.all():
            recorded[record.instance_uuid].add(record.port_id)
        before, self._imported = self._imported, {}
        for uuid in guests:
            with self._isolated(uuid):
                if before.get(uuid) != recorded[uuid]:
                    for row in objects.VirtualInterfaceList.\
                            get_by_instance_uuid(context, uuid):
                        self._records.track(uuid, row.uuid)
                        if self._records.get(uuid, row.uuid):
                            recorded[uuid].add(row.uuid)
                self._imported[uuid] = recorded[uuid]

    def _look_at_missing(
        self, context: nova_context.RequestContext,
        client: neutron.ClientWrapper, listed: dict[str, dict[str, ty.Any]],
        missing: list[vif_records.Record],
    ) -> list[brakes.Sighting]:
        has_port_witness = port_presence.has_port_witness(listed.values())
        is_network_witness = functools.lru_cache(maxsize=None)(
            functools.partial(port_presence.is_network_witness, client))
        sightings, unknown = [], 0
        for record in missing:
            sighting = brakes.Sighting(record, tasks.Cause.NEUTRON_UNKNOWN)
            sightings.append(sighting)
            vif = record.vif
            if not (has_port_witness or
                    vif and is_network_witness(vif['network']['id'])):
                sighting.doubt = tasks.Cause.NO_WITNESS
            elif unknown < MAX_UNKNOWN:
                presence, port = port_presence.check(
                    client, record.port_id, record.instance_uuid)
                unknown += presence is port_presence.Presence.UNKNOWN
                if port:
                    sightings.pop()
                elif presence is port_presence.Presence.GONE:
                    sighting.doubt = tasks.Cause.ERROR
                    with self._isolated(record.instance_uuid):
                        self._look_at_nic(context, sighting)
                        sighting.doubt = None
        return sightings

    def _look_at_nic(
        self, context: nova_context.RequestContext, sighting: brakes.Sighting,
    ) -> None:
        nics, driver = self._interfaces.nics, self._interfaces.driver
        instance = servers.load(context, sighting.record.instance_uuid)
        vif = instance and nics.find_vif(context, instance, sighting.record)
        if instance is None or vif is None:
            sighting.in_use = False
            return
        sighting.received_packets = driver.get_vif_received_packets(
            instance, vif)
        # During an operation, the guest may lack a NIC that it is to get back.
        sighting.in_use = bool(
            nics.has(instance, vif) or instance.task_state or
            vif.has_allocation() or guest.is_vf(vif))

    def _review_disowned(
        self, context: nova_context.RequestContext, record: vif_records.Record,
        port: dict[str, ty.Any], may_act: bool,
    ) -> None:
        """See to a port that exists, but not as this instance's."""
        row = objects.VirtualInterface.get_by_uuid(context, record.port_id)
        instance = servers.load(context, record.instance_uuid)
        vif = record.vif
        if instance and vif and self._interfaces.nics.has(instance, vif):
            self._warn(
                record.instance_uuid,
                'Port %s is attached, but its device_id no longer names this '
                'instance. Its NIC is left alone until the port is deleted. '
                'To keep it, set the device_id back.' % record.port_id)
        elif may_act and not (
                row and row.instance_uuid == record.instance_uuid):
            # It was detached while nothing kept records.
            if port.get(constants.BINDING_HOST_ID) == self._interfaces.host:
                self._records.release(record)
            else:
                self._interfaces.departures.release(context, record)

    @contextlib.contextmanager
    def _isolated(self, instance_uuid: str) -> Iterator[None]:
        """Keep the trouble with one instance from stopping the sweep."""
        try:
            yield
        except Exception as exc:
            self._warn(instance_uuid, 'Could not check the interfaces of the '
                       'instance: %s: %s' % (type(exc).__name__, exc))

    def _warn(self, instance_uuid: str, message: str) -> None:
        cause = (instance_uuid, message)
        if cause not in self._warned_last_time and cause not in self._warned:
            LOG.warning('%s', message, instance_uuid=instance_uuid)
        self._warned.add(cause)
