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

"""Remove every trace of a port from an instance and from this host.

    ask Neutron - info cache - NIC and plug - verify - resources - record

A mark in the records is only a hint, so each attempt starts by asking. Every
step can be repeated and the record goes last, so an attempt can stop anywhere.
"""

from __future__ import annotations

import collections
from collections.abc import Callable

from oslo_concurrency import lockutils
from oslo_log import log as logging

from nova.compute import deleted_ports
from nova.compute.interfaces import departures
from nova.compute.interfaces import evidence
from nova.compute.interfaces import guest
from nova.compute.interfaces import locks
from nova.compute.interfaces import resources
from nova.compute.interfaces import servers
from nova.compute.interfaces import tasks
from nova import context as nova_context
from nova.i18n import _
from nova.network import model as network_model
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

Cause = tasks.Cause
Presence = port_presence.Presence
Stage = vif_records.Stage

# After this long a task state is taken to be stuck, and delays no removal.
STUCK_TICKS = 30


class Teardown:

    def __init__(
        self, host: str, network_api: neutron.API,
        records: vif_records.VIFRecords, accounting: locks.AccountingLock,
        nics: guest.GuestNICs, port_resources: resources.Resources,
        departed: departures.Departures,
    ) -> None:
        self._host = host
        self._network_api = network_api
        self._records = records
        self._accounting = accounting
        self._nics = nics
        self._resources = port_resources
        self._departures = departed
        self.counters: collections.Counter[str] = collections.Counter()
        # Each is called whenever an attempt takes a port for deleted.
        self.observers: list[Callable[[objects.Instance, str], None]] = []
        # For each stage at which a request can fail, what frees its port.
        self.finishers: dict[Stage | None, Callable[
            [nova_context.RequestContext, vif_records.Record], None]] = {}

    def attempt(
        self, context: nova_context.RequestContext, instance_uuid: str,
        port_id: str, task: tasks.Task,
    ) -> None:
        """Tear a port down, or raise Wait at the step that has to."""
        try:
            with deleted_ports.lock(instance_uuid, port_id, blocking=False):
                record = self._records.get(instance_uuid, port_id)
                if record and record.needs_teardown:
                    self._attempt(context, record, task)
        except lockutils.AcquireLockFailedException:
            raise tasks.Wait(Cause.INTERFACE_BUSY)

    def remove_nic_now(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str, task: tasks.Task,
    ) -> None:
        """Remove a marked port's NIC, for a request that needs it gone."""
        with deleted_ports.lock(instance.uuid, port_id):
            record = self._records.get(instance.uuid, port_id)
            if not (record and record.gone):
                return
            presence = evidence.ask(context, self._records, record, instance)
            if presence is Presence.GONE or (
                    presence is Presence.UNKNOWN and task.reported):
                vif = self._nics.find_vif(context, instance, record)
                self._drop_from_cache(context, instance, port_id)
                self._nics.remove(context, instance, vif, task)

    def _attempt(
        self, context: nova_context.RequestContext, record: vif_records.Record,
        task: tasks.Task,
    ) -> None:
        if not record.gone and self._accounting.has_readers(
                record.instance_uuid):
            # The request may not have failed, but be in flight.
            raise tasks.Wait(Cause.INTERFACE_BUSY)
        instance = servers.load(context, record.instance_uuid)
        if instance is None or servers.has_left(instance, self._host):
            self._hand_over(context, instance, record, task)
            return
        if not instance.task_state and instance.vm_state == task.waits_in:
            # Still suspended, say. That can last for months.
            self._wait_for(instance, task)
        task.waits_in = None

        vif = None if task.vf_is_free else self._nics.find_vif(
            context, instance, record)
        clear = self._clear_deleted if record.gone else self._clear_unfinished
        if not clear(context, instance, record, vif, task):
            return

        # An operation that began while we waited for the guest may have kept
        # a copy of the NIC, or put it back. So look again.
        record = self._records.get(instance.uuid, record.port_id) or record
        instance = servers.load(context, instance.uuid)
        if instance is None:
            raise tasks.Wait(Cause.QUEUED)
        if not servers.is_at_rest(instance, self._host):
            self._wait_for(instance, task)
        # A VF can be unplugged only now, while it is still the instance's.
        is_vf = bool(vif and guest.is_vf(vif))
        if vif and (self._nics.has(instance, vif) or
                    is_vf and not record.unplugged):
            self._nics.remove(
                context, instance, vif, task, unplug=record.gone or is_vf)
        self._resources.release(context, instance, record, task)
        self._finish(self._records.release(record) if record.gone
                     else self._departures.release(context, record), record)

    def _clear_deleted(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record, vif: network_model.VIF | None,
        task: tasks.Task,
    ) -> bool:
        """Clear the guest of a marked port. Return False if it lives."""
        presence = evidence.ask(context, self._records, record, instance)
        if presence in (Presence.OURS, Presence.DISOWNED):
            self._withdraw_mark(record, task)
            return False
        if presence is Presence.GONE or task.reported:
            # First, as a dead port in the cache makes moves fail.
            self._drop_from_cache(context, instance, record.port_id)
            for observer in self.observers:
                observer(instance, record.port_id)
            if not self._may_remove_nic(instance, vif, task):
                evidence.wait_if_unknown(presence)
                self._wait_for(instance, task)
            self._nics.remove(context, instance, vif, task)
        evidence.wait_if_unknown(presence)
        return True

    def _clear_unfinished(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record, vif: network_model.VIF | None,
        task: tasks.Task,
    ) -> bool:
        """Clear up after a request. Return False if the port is in use."""
        if not servers.is_at_rest(instance, self._host):
            self._wait_for(instance, task)
        presence = evidence.ask(context, self._records, record, instance)
        evidence.wait_if_unknown(presence)
        finish = self.finishers.get(record.stage)
        detaching = record.stage in (
            Stage.REMOVING, Stage.DETACHING, Stage.DETACHED)
        # An attach that failed has put no NIC there, so this one may work.
        if (presence is Presence.OURS and not finish) or (
                not detaching and vif and self._nics.has(instance, vif)):
            self._records.withdraw(record)
            return False
        if (record.stage is Stage.BINDING and presence is Presence.DISOWNED and
                not task.retried and not task.seen_twice(presence)):
            # A request that has timed out can still reach Neutron.
            raise tasks.Wait(Cause.UNFINISHED_REQUEST)

        if detaching:
            # The port lives, and may be plugged anew while we wait for the
            # guest. So the unplug is left to the release of the record.
            self._nics.remove(context, instance, vif, task, unplug=False)
            self._records.reach(instance.uuid, record.port_id, Stage.DETACHING)
        if finish and presence is Presence.OURS:
            finish(context, record)
        self._records.reach(instance.uuid, record.port_id, Stage.DETACHED)
        self._drop_from_cache(context, instance, record.port_id)
        return True

    def _drop_from_cache(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str,
    ) -> None:
        cached = guest.cached_vif(instance, port_id)
        if cached:
            self._records.identify(instance.uuid, cached)
        neutron.drop_from_cache(
            self._network_api, context, instance, port_id)

    def _may_remove_nic(
        self, instance: objects.Instance, vif: network_model.VIF | None,
        task: tasks.Task,
    ) -> bool:
        # Waiting is of use only if the driver can look for the NIC later.
        if task.reported and not self._nics.can_verify(instance, vif):
            return True
        if (instance.host not in (self._host, None) or
                instance.vm_state in servers.STATES_THAT_RESTORE_NICS):
            return False
        if not instance.task_state or task.ticks >= STUCK_TICKS:
            return True
        # A report is acted on at once. A retry is in no hurry, and must not
        # get in the way of an operation that began after the report.
        return (task.reported and
                instance.task_state not in servers.TASKS_THAT_NEED_THE_PLUG)

    def _wait_for(self, instance: objects.Instance, task: tasks.Task) -> None:
        if not instance.task_state:
            task.waits_in = instance.vm_state
        raise tasks.Wait(Cause.SERVER_STATE, servers.describe(instance))

    def _withdraw_mark(
        self, record: vif_records.Record, task: tasks.Task,
    ) -> None:
        task.reported = False
        # The answer may come from a replica that lags.
        if not task.seen_twice('exists'):
            raise tasks.Wait(Cause.PORT_EXISTS)
        if self._records.withdraw(record):
            self.counters['marks_withdrawn'] += 1
            LOG.warning('Port %s was reported as deleted, but Neutron has it, '
                        'so it is left alone', record.port_id,
                        instance_uuid=record.instance_uuid)

    def _hand_over(
        self, context: nova_context.RequestContext,
        instance: objects.Instance | None, record: vif_records.Record,
        task: tasks.Task,
    ) -> None:
        """Unplug here, and leave the rest to the instance's new host."""
        if self._departures.has_guest(record.instance_uuid):
            raise tasks.Wait(
                Cause.SERVER_STATE, _('Its former guest is still here.'))
        if instance is not None and record.gone:
            presence = evidence.ask(context, self._records, record, instance)
            evidence.wait_if_unknown(presence)
            # During a live migration only the source host gets the event.
            if presence is Presence.GONE:
                departures.forward_event(context, instance, record)
        self._finish(self._departures.release(context, record), record)

    def _finish(self, released: bool, record: vif_records.Record) -> None:
        if not released:
            # Its record has changed: it may have been plugged again.
            raise tasks.Wait(Cause.QUEUED)
        self.counters['teardowns_finished'] += 1
        LOG.info('Finished cleaning up after %(what)s port %(port)s',
                 {'what': 'deleted' if record.gone else 'detached',
                  'port': record.port_id}, instance_uuid=record.instance_uuid)
