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
device_id was cleared first. With no event to go by, a NIC is removed only if
its port is gone on two sweeps in a row, each time with a witness that we are
asking the right Neutron with admin rights. There is no limit on how many:
fifty lost events need healing as much as one does.
"""

from __future__ import annotations

from concurrent import futures
import functools
import typing as ty

import futurist
from oslo_log import log as logging

from nova.compute import interface_teardown
import nova.conf
from nova import context as nova_context
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import vif_records

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

# Unanswered questions after which a sweep takes Neutron to be down.
MAX_UNKNOWN = 5

# An instance's uuid and a port's id.
Key = tuple[str, str]
# Each port with its record at the start of a sweep; None if it has only a row.
Watched = dict[Key, ty.Optional[vif_records.Record]]


class InterfaceSweep:

    def __init__(self, compute: ty.Any) -> None:
        self._compute = compute
        self._nics = compute.interfaces.nics
        self._records = self._nics.records
        self._executor = futurist.ThreadPoolExecutor(max_workers=1)
        self._running: futures.Future | None = None
        # By instance, the ports that have a row but had no record.
        self._unrecorded: dict[str, set[str]] = {}
        self._gone_last_time: Watched = {}
        # A warning is given when its cause appears, not on every sweep.
        self._warned_last_time: set[tuple[str, Key]] = set()
        self._warned: set[tuple[str, Key]] = set()

    def start(self, context: nova_context.RequestContext) -> None:
        """Start a sweep in the background, unless one is under way."""
        if (self._nics.records_plugs and self._executor.alive and
                CONF.compute.orphaned_interface_action != 'noop' and
                (self._running is None or self._running.done())):
            self._running = self._executor.submit(self._run, context)

    def stop(self) -> None:
        self._executor.shutdown(wait=False)

    def _run(self, context: nova_context.RequestContext) -> None:
        context.update_store()
        gone_before, self._gone_last_time = self._gone_last_time, {}
        try:
            self._sweep(context, gone_before)
        except Exception as exc:
            LOG.warning('Could not check for deleted ports, and will try '
                        'again at the next interval: %s', exc)
        else:
            self._warned_last_time, self._warned = self._warned, set()

    def _sweep(
        self, context: nova_context.RequestContext, gone_before: Watched,
    ) -> None:
        self._read_rows(context)
        watched: Watched = {
            (instance_uuid, port_id): None
            for instance_uuid, port_ids in self._unrecorded.items()
            for port_id in port_ids}
        watched.update(((record.instance_uuid, record.port_id), record)
                       for record in self._records.all())
        watched = {key: record for key, record in watched.items()
                   if not (record and record.gone)}
        if not watched:
            return

        client = neutron.get_client(context, admin=True)
        ports = port_presence.list_ports(client, {key[1] for key in watched})
        missing: Watched = {}
        for key, record in watched.items():
            port = ports.get(key[1])
            if port is None:
                missing[key] = record
            elif record and (port['device_id'] != key[0] or
                             port.get('binding:host_id') !=
                             self._compute.host):
                self._review(context, record, port)

        self._gone_last_time = self._confirm(client, missing, ports)
        for key, record in self._gone_last_time.items():
            if key in gone_before and gone_before[key] is record:
                self._reap(context, key, record)

    def _read_rows(self, context: nova_context.RequestContext) -> None:
        """Watch the ports that are known only by their row.

        Those were deleted before this host kept records, or while the
        instance was on another host, or on none. An instance's rows are read
        when it is first seen, and again only after an unplug.
        """
        here = set(self._compute.driver.list_instance_uuids())
        self._records.rows_read &= here
        for instance_uuid in set(self._unrecorded) - here:
            del self._unrecorded[instance_uuid]
        for instance_uuid in here - self._records.rows_read:
            # Before the read, so that an unplug during it asks for another.
            self._records.rows_read.add(instance_uuid)
            try:
                rows = objects.VirtualInterfaceList.get_by_instance_uuid(
                    context, instance_uuid)
            except Exception as exc:
                self._records.rows_read.discard(instance_uuid)
                self._warn((instance_uuid, ''), 'Could not read the '
                           'interfaces of the instance: %(error)s', error=exc)
                continue
            self._unrecorded[instance_uuid] = {
                row.uuid for row in rows
                if not self._records.get(instance_uuid, row.uuid)}

    def _confirm(
        self, client: ty.Any, missing: Watched,
        listed: dict[str, port_presence.Port],
    ) -> Watched:
        """Return those of the unlisted ports that really are gone."""
        has_witness = functools.cache(functools.partial(
            port_presence.has_witness, client, listed.values()))
        gone: Watched = {}
        unknown = 0
        for key, record in missing.items():
            vif = record.vif if record else None
            if not has_witness(vif and vif['network']['id']):
                self._warn(key, 'Neutron does not list port %(port)s, but '
                           'nothing shows that this is the right Neutron, so '
                           'it is left alone. Check the [neutron] endpoint, '
                           'and that its account is an admin.')
                continue
            presence, _port = port_presence.check(client, key[1], key[0])
            if presence is port_presence.Presence.GONE:
                gone[key] = record
            unknown += presence is port_presence.Presence.UNKNOWN
            if unknown == MAX_UNKNOWN:
                break
        return gone

    def _reap(
        self, context: nova_context.RequestContext, key: Key,
        record: vif_records.Record | None,
    ) -> None:
        instance_uuid, port_id = key
        if CONF.compute.orphaned_interface_action != 'reap':
            self._warn(key, 'Port %(port)s no longer exists in Neutron. Set '
                       '[compute] orphaned_interface_action to reap to clean '
                       'up after it.')
            return
        with self._records.unchanged(instance_uuid, port_id, record) as same:
            if not same:
                # It has been plugged since we asked.
                return
            self._records.mark_gone(instance_uuid, port_id)
        LOG.warning('Port %s was deleted in Neutron without an event; '
                    'cleaning up after it', port_id,
                    instance_uuid=instance_uuid)
        self._unrecorded.get(instance_uuid, set()).discard(port_id)
        self._compute.interfaces.queue.wake(context, instance_uuid)

    def _review(
        self, context: nova_context.RequestContext, record: vif_records.Record,
        port: port_presence.Port,
    ) -> None:
        """See to a port that exists, but not as this instance's here."""
        key = (record.instance_uuid, record.port_id)
        disowned = record.vif and port['device_id'] != record.instance_uuid
        try:
            instance = interface_teardown.load(context, record.instance_uuid)
            row = objects.VirtualInterface.get_by_uuid(context, record.port_id)
            has_row = row and row.instance_uuid == record.instance_uuid
            stale = interface_teardown.has_left(instance, self._compute.host)
            if disowned and not has_row and not stale:
                stale = not self._nics.in_guest(instance, record.vif)
        except Exception as exc:
            self._warn(key, 'Could not read the interfaces of the instance: '
                       '%(error)s', error=exc)
            return
        if stale:
            # The port lives on, so unplug nothing.
            with self._records.unchanged(*key, record) as same:
                if same:
                    self._records.forget(*key)
        elif disowned:
            self._warn(key, 'Port %(port)s is attached, but its device_id no '
                       'longer names this instance. Its NIC is left alone '
                       'until the port is deleted. To keep it, set the '
                       'device_id back.')

    def _warn(self, key: Key, message: str, **details: ty.Any) -> None:
        cause = (message, key)
        if cause not in self._warned_last_time and cause not in self._warned:
            LOG.warning(message, dict(details, port=key[1]),
                        instance_uuid=key[0])
        self._warned.add(cause)
