# SPDX-License-Identifier: Apache-2.0

"""All that the collector's threads and Nova's share, behind one lock.

That is the records, the queues and each pending port's progress. They change
only through the transitions of State, none of which does any I/O.

A record never changes: a transition replaces it. So a transition that is given
a Record does nothing if that one has been replaced since it was read. News
that came while the caller was asking Neutron is thus never overwritten.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
import copy
import dataclasses
import functools
import threading
import time
import typing as ty

from oslo_serialization import jsonutils

from nova.compute.interfaces import proof
from nova.compute.interfaces import schedule
from nova.compute.interfaces import status
from nova.network import model as network_model
from nova.virt import switch
from nova.virt import vif_records

Key = vif_records.Key
Proof = status.Proof
Record = vif_records.Record

# Seconds between visits. A visit that leaves work undone triples the delay.
FIRST_DELAY = 2
LONGEST_DELAY = 3600
# Seconds from an event to its visit. Events come in batches, and one visit
# can then serve all those of an instance.
EVENT_DELAY = 1
# Seconds that Nova's own code gets to unplug a dead port, before we cut it
# off. A willing guest needs less, and then there is nothing to do.
UNPLUG_GRACE = 2
# A user's delete begins, our bind updates the port, and Neutron retries the
# delete, with no event. Allow it this many seconds after the bind to commit.
LOOK_AFTER = 8

Method = ty.TypeVar('Method', bound=ty.Callable)


class Description(ty.TypedDict, total=False):
    """What an operator needs to recognize a port, or to make it again."""

    server_name: str
    project: str
    mac: str
    tag: str | None
    network: str
    addresses: list[str]
    vnic_type: str


@dataclasses.dataclass
class Progress:
    """What is reported about a pending port."""

    since: float
    attempts: int = 0
    cause: status.Cause = status.Cause.QUEUED
    detail: str = ''
    description: Description | None = None
    # What the last visit found to remove. None until a visit has looked.
    found: list[status.Leftover] | None = None
    released: frozenset[status.Leftover] = frozenset()
    wiring: status.Wiring | None = None


@dataclasses.dataclass(frozen=True)
class Visit:
    """An instance whose turn has come."""

    instance_uuid: str
    # Its guest may have left this host, and left plugs behind.
    departed: bool
    # Seconds until the next visit, should this one leave work undone.
    delay: float


def _locked(method: Method) -> Method:
    @functools.wraps(method)
    def locked(self: State, *args: object, **kwargs: object) -> object:
        with self._lock:
            return method(self, *args, **kwargs)

    return ty.cast(Method, locked)


def _device_name(port_id: str) -> str:
    """Return the part of an id after which taps and bridges are named."""
    return port_id[:network_model.NIC_NAME_LEN - len('tap')]


def _counts_towards_limit(record: Record) -> bool:
    return (record.is_missing and record.has_vif and
            record.proof in (None, Proof.YOUNGER_PORT))


class State:

    def __init__(self) -> None:
        # Reentrant, since one transition may be made of others.
        self._lock = threading.RLock()

        # By instance and then by port.
        self._records: dict[str, dict[str, Record]] = {}
        self._keys_by_device_name: dict[str, set[Key]] = {}
        self._doubtful_ports = 0
        self._example_vif: network_model.VIF | None = None
        self._uses_switch = False
        self._unsaved: set[Key] = set()
        self._unsaved_vifs: set[Key] = set()
        # An event of one of these ports needs no visit. It is a repeat, or
        # Nova has deleted a port of its own after a detach.
        self._recently_released: collections.deque[str] = collections.deque(
            maxlen=1000)

        # How many of the compute manager's operations run, by instance.
        self._operations: dict[str, int] = {}
        self._watched: str | None = None
        # By instance, the ports that had a row when a sweep last looked. An
        # operation on the instance makes that stale.
        self._rows: dict[str, set[str]] = {}
        # By instance, the missing ports that have left nothing but a row.
        self._bare_rows: dict[str, set[str]] = {}

        self._visits: schedule.Schedule[str] = schedule.Schedule()
        self._delays: dict[str, float] = {}
        self._departed: set[str] = set()
        # When each port was bound, and its record's key.
        self._looks: schedule.Schedule[tuple[float, Key]] = schedule.Schedule()
        # Pending ports that may be in the switch.
        self._exposed: schedule.Schedule[Key] = schedule.Schedule()

        self._progress: dict[Key, Progress] = {}
        self._counters = {counter.value: 0 for counter in status.Counter}
        self._last_sweep: status.LastSweep | None = None

    # Questions

    @_locked
    def get(self, instance_uuid: str, port_id: str) -> Record | None:
        return self._records.get(instance_uuid, {}).get(port_id)

    @_locked
    def records_of(self, instance_uuid: str) -> list[Record]:
        return list(self._records.get(instance_uuid, {}).values())

    @_locked
    def all_records(self) -> list[Record]:
        return [record for records in self._records.values()
                for record in records.values()]

    @_locked
    def namesakes(self, port_id: str) -> list[Record]:
        """Return the records whose devices are named as this port's are.

        These include every instance's record of the port itself.
        """
        keys = self._keys_by_device_name.get(_device_name(port_id), ())
        return [self._records[uuid][port] for uuid, port in keys]

    @_locked
    def doubtful_ports(self) -> int:
        """Count the missing ports that have at best a younger port."""
        return self._doubtful_ports

    @_locked
    def example_vif(self) -> network_model.VIF | None:
        """Return an ordinary OVS port of this host, if it has had one."""
        return self._example_vif

    @_locked
    def uses_switch(self) -> bool:
        """Tell whether this host has had an OVS port of any kind."""
        return self._uses_switch

    @_locked
    def is_vif_on_disk(self, key: Key) -> bool:
        return key not in self._unsaved_vifs

    @_locked
    def bare_rows(self, instance_uuid: str) -> set[str]:
        return set(self._bare_rows.get(instance_uuid, ()))

    @_locked
    def has_lost_its_row(self, record: Record) -> bool:
        """Tell whether a sweep is sure that the port has no row."""
        rows = self._rows.get(record.instance_uuid)
        return rows is not None and record.port_id not in rows

    @_locked
    def progress(self, key: Key) -> Progress:
        """Return a copy of a port's progress."""
        return copy.copy(self._progress.get(key) or Progress(time.time()))

    @_locked
    def is_listed(self, key: Key) -> bool:
        """Tell whether the operator should hear of a port that waits."""
        record, progress = self.get(*key), self._progress.get(key)
        if progress and progress.found is not None:
            return bool(progress.found)
        # Until a visit has looked, a port that is known only by its row is
        # taken for one of the many that stock Nova has left nothing else of.
        return record is not None and not record.is_blank

    @_locked
    def pending(self) -> list[status.Pending]:
        return [
            status.Pending(
                server=server, port=port, since=progress.since,
                attempts=progress.attempts, cause=progress.cause.value,
                detail=progress.detail,
                proof=self._records[server][port].proof,
                holds=[kind.value for kind in progress.found or ()],
                wiring=progress.wiring.value if progress.wiring else None,
                **(progress.description or Description()))
            for (server, port), progress in sorted(self._progress.items())
            if self.is_listed((server, port))]

    @_locked
    def counters(self) -> dict[str, int]:
        return dict(self._counters)

    @_locked
    def last_sweep(self) -> status.LastSweep | None:
        return self._last_sweep

    @_locked
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    @_locked
    def next_visit(self) -> float | None:
        return self._visits.next_moment()

    @_locked
    def next_check(self) -> float | None:
        """Return when a look at Neutron, or at the switch, is next due."""
        moments = (self._looks.next_moment(), self._exposed.next_moment())
        return min((m for m in moments if m is not None), default=None)

    # Nova's operations. Unlike a task state, these include an attach and a
    # detach. An operation does not wait for a visit, only at times for one
    # short step that holds a lock. Instead the collector calls watch() before
    # it reads an instance, and is_quiet() before each change that it makes.

    @_locked
    def operation_began(self, instance_uuid: str) -> None:
        running = self._operations.get(instance_uuid, 0)
        self._operations[instance_uuid] = running + 1
        if self._watched == instance_uuid:
            self._watched = None

    @_locked
    def operation_ended(self, instance_uuid: str, delay: float = 0) -> None:
        """:param delay: the seconds until its visit, if it needs one"""
        self._operations[instance_uuid] -= 1
        if not self._operations[instance_uuid]:
            del self._operations[instance_uuid]
        self._rows.pop(instance_uuid, None)

        records = self.records_of(instance_uuid)
        for record in records:
            self._expose(record)
        if instance_uuid in self._departed or any(
                record.is_pending or record.unplugged for record in records):
            self._queue_visit(instance_uuid, delay)

    @_locked
    def watch(self, instance_uuid: str) -> None:
        is_busy = instance_uuid in self._operations
        self._watched = None if is_busy else instance_uuid

    @_locked
    def is_quiet(self, instance_uuid: str) -> bool:
        """Tell whether no operation has run since watch()."""
        return self._watched == instance_uuid

    # What happens to a port on this host

    @_locked
    def loaded(self, records: Iterable[Record]) -> None:
        """The service has started, and found these records on its disk."""
        for record in records:
            if self.get(*record.key) is None:
                self._store(record)
                self._unsaved.discard(record.key)
                self._unsaved_vifs.discard(record.key)
                self._note_example(record.vif)
                self._call_attention(record)

    @_locked
    def bound(self, instance_uuid: str, port_id: str, look: bool) -> None:
        """An attach has bound the port.

        :param look: whether to ask Neutron about it again in a moment
        """
        record = self._get_or_blank(instance_uuid, port_id)
        self._store(dataclasses.replace(record, stage=None))
        if look:
            now = time.monotonic()
            self._looks.add((now, record.key), now + LOOK_AFTER)

    @_locked
    def plugging(self, instance_uuid: str, vif: network_model.VIF) -> None:
        record = dataclasses.replace(
            self._get_or_blank(instance_uuid, vif['id']),
            vif_json=jsonutils.dumps(vif), unplugged=False)
        self._store(record)
        self._note_example(vif)
        self._bare_rows.get(instance_uuid, set()).discard(vif['id'])
        self._expose(record)

    @_locked
    def unplugged(self, instance_uuid: str, port_id: str) -> None:
        record = self.get(instance_uuid, port_id)
        if record:
            self._store(dataclasses.replace(record, unplugged=True))

    @_locked
    def devices_restored(self, instance_uuid: str, port_id: str) -> None:
        """The port has a tap or a bridge again, which must be removed."""
        record = self.get(instance_uuid, port_id)
        if record:
            self._store(dataclasses.replace(record, unplugged=False))

    @_locked
    def vif_learned(self, key: Key, vif: network_model.VIF) -> None:
        """Keep a VIF that only the info cache had."""
        record = self.get(*key)
        if record and not record.has_vif:
            self._store(
                dataclasses.replace(record, vif_json=jsonutils.dumps(vif)))

    @_locked
    def released(self, record: Record) -> None:
        """Nova has freed all that it had for the port."""
        if self.forget(record):
            self._recently_released.append(record.port_id)

    @_locked
    def guest_left(self, instance_uuid: str) -> None:
        if instance_uuid in self._records:
            self._departed.add(instance_uuid)
            self._queue_visit(instance_uuid)

    @_locked
    def forget(self, record: Record) -> bool:
        """Drop a record. Return False if it has been replaced."""
        if not self._is_current(record):
            return False
        uuid, name = record.instance_uuid, _device_name(record.port_id)
        del self._records[uuid][record.port_id]
        if not self._records[uuid]:
            del self._records[uuid]
        self._keys_by_device_name[name].remove(record.key)
        if not self._keys_by_device_name[name]:
            del self._keys_by_device_name[name]
        if _counts_towards_limit(record):
            self._doubtful_ports -= 1
        self._progress.pop(record.key, None)
        self._unsaved.add(record.key)
        self._unsaved_vifs.discard(record.key)
        return True

    # What Neutron says of a port. Only _prove() gives a proof, and only
    # port_shown() takes one away.

    @_locked
    def prove(self, instance_uuid: str, port_id: str, known: Proof) -> None:
        """Nova's own code has learned that the port is to go."""
        self._prove(self._get_or_blank(instance_uuid, port_id), known)

    @_locked
    def event_arrived(self, instance_uuid: str, port_id: str,
                      is_deleting: bool) -> None:
        """:param is_deleting: whether the instance itself is being deleted"""
        # Another instance here may have had the port earlier, and left a plug.
        uuids = {record.instance_uuid for record in self.namesakes(port_id)
                 if record.port_id == port_id}
        if is_deleting:
            uuids.discard(instance_uuid)
        elif port_id not in self._recently_released:
            uuids.add(instance_uuid)
        for uuid in uuids:
            self.prove(uuid, port_id, Proof.EVENT)

    @_locked
    def approved(self, record: Record) -> None:
        current = self.get(*record.key)
        if current:
            self._prove(current, Proof.APPROVAL)

    @_locked
    def port_missed(self, key: Key,
                    inferred: Proof | None = None) -> None:
        """Neutron does not have the port.

        :param inferred: the proof that this same answer has given, if any
        """
        record = self.get(*key)
        if record is None:
            return
        if not record.is_missing:
            record = dataclasses.replace(
                record, missing_since=time.monotonic())
            if record.proof not in proof.DIRECT:
                self._call_attention(record)
        record = dataclasses.replace(record, shown_at=None)
        if inferred and not record.proof:
            self._prove(record, inferred)
        else:
            self._store(record)

    @_locked
    def port_shown(self, record: Record) -> bool:
        """Neutron has a pending port. Return whether that has cleared it.

        A database replica that lags would show a deleted port too. So a proof
        is withdrawn only at a second sighting, with no miss in between.
        """
        if not self._is_current(record):
            return False
        now = time.monotonic()
        if record.proof and record.shown_at is None:
            self._store(dataclasses.replace(record, shown_at=now))
            self._visits.add(record.instance_uuid, now + FIRST_DELAY)
            return False
        if record.shown_at is not None and now < record.shown_at + FIRST_DELAY:
            return False

        record = dataclasses.replace(
            record, proof=None, missing_since=None, shown_at=None)
        self._store(record)
        self._progress.pop(record.key, None)
        self._call_attention(record)
        self.count(status.Counter.MARKS_WITHDRAWN)
        return True

    @_locked
    def port_confirmed_dead(self, record: Record) -> None:
        """A visit has asked, which cancels an earlier sighting."""
        if self._is_current(record) and record.shown_at is not None:
            self._store(dataclasses.replace(record, shown_at=None))

    def _prove(self, record: Record, known: Proof) -> None:
        # No hold stops a direct proof, so it is never traded for another.
        kept = record.proof if record.proof in proof.DIRECT else known.value
        record = dataclasses.replace(record, proof=kept, shown_at=None)
        self._store(record)
        self._call_attention(record)

    # Sweeps

    @_locked
    def guests_listed(self, guests: set[str]) -> list[str]:
        """Return those of the host's guests whose rows must be read."""
        for by_instance in (self._rows, self._bare_rows):
            for uuid in by_instance.keys() - guests:
                del by_instance[uuid]
        for uuid in self._records.keys() - guests:
            self.guest_left(uuid)
        return [uuid for uuid in guests if uuid not in self._rows]

    @_locked
    def rows_read(self, instance_uuid: str, port_ids: set[str]) -> None:
        """Give each row a record, to cover ports that stock Nova plugged."""
        for port_id in port_ids - self.bare_rows(instance_uuid):
            if self.get(instance_uuid, port_id) is None:
                self._store(Record(instance_uuid, port_id))
        if self.is_quiet(instance_uuid):
            self._rows[instance_uuid] = port_ids

    @_locked
    def only_a_row_is_left(self, record: Record) -> None:
        """Leave a missing port as stock Nova does, and stop asking for it."""
        if self.is_quiet(record.instance_uuid) and self.forget(record):
            self._bare_rows.setdefault(
                record.instance_uuid, set()).add(record.port_id)

    @_locked
    def sweep_ended(self, result: status.LastSweep) -> None:
        self._last_sweep = result
        self.count(status.Counter.SWEEPS)
        if result.error:
            self.count(status.Counter.SWEEPS_FAILED)

    @_locked
    def take_looks(self) -> list[tuple[float, Record]]:
        """Return the bind time and the record of each port to ask about."""
        due = []
        for bound_at, key in self._looks.take_all(time.monotonic()):
            record = self.get(*key)
            if record and not record.proof:
                due.append((bound_at, record))
        return due

    @_locked
    def awaiting_looks(self) -> set[Key]:
        return {key for _bound_at, key in self._looks}

    # The switch

    @_locked
    def take_exposed(self) -> list[Record]:
        records = [self.get(*key)
                   for key in self._exposed.take_all(time.monotonic())]
        return [record for record in records if record]

    @_locked
    def still_exposed(self, record: Record, delay: float) -> None:
        self._exposed.add(record.key, time.monotonic() + delay)

    @_locked
    def found_unplugged(self, record: Record) -> None:
        """The switch lacks a port of which only a row has told."""
        if self._is_current(record):
            self.unplugged(*record.key)
            self._queue_visit(record.instance_uuid)

    @_locked
    def wiring_changed(self, key: Key, wiring: status.Wiring | None) -> None:
        self._progress_of(key).wiring = wiring

    # Visits

    @_locked
    def settings_changed(self) -> None:
        """A hold, the action or the limit now allows more, or less."""
        for key in self._progress:
            self._queue_visit(key[0])
            self._expose(self._records[key[0]][key[1]])

    @_locked
    def begin_visit(self) -> Visit | None:
        """Take the most overdue instance out of the queue, with its mark.

        Whatever happens to it from now on queues it again.
        """
        uuid = self._visits.take_one(time.monotonic())
        if uuid is None:
            return None
        visit = Visit(uuid, departed=uuid in self._departed,
                      delay=self._delays.pop(uuid, FIRST_DELAY))
        self._departed.discard(uuid)
        self.watch(uuid)
        return visit

    @_locked
    def end_visit(self, visit: Visit, is_done: bool) -> None:
        uuid = visit.instance_uuid
        if is_done:
            for record in self.records_of(uuid):
                if not record.is_pending:
                    self._progress.pop(record.key, None)
            return
        if visit.departed:
            self._departed.add(uuid)
        if uuid not in self._visits:
            self._delays[uuid] = min(visit.delay * 3, LONGEST_DELAY)
        self._visits.add(uuid, time.monotonic() + visit.delay)

    @_locked
    def examined(self, key: Key, description: Description,
                 found: list[status.Leftover]) -> None:
        progress = self._progress_of(key)
        progress.found = found
        # Keep what an earlier visit knew, which may have been removed since.
        progress.description = {**(progress.description or {}), **description}

    @_locked
    def attempt_began(self, key: Key) -> None:
        self._progress_of(key).attempts += 1

    @_locked
    def leftover_removed(self, key: Key, *kinds: status.Leftover) -> None:
        self._progress_of(key).released |= frozenset(kinds)

    @_locked
    def port_waits(self, key: Key, cause: status.Cause, detail: str) -> None:
        progress = self._progress_of(key)
        progress.cause = cause
        progress.detail = detail

    @_locked
    def collected(self, key: Key) -> bool:
        """Drop the record of a port that has left nothing.

        An operation that loaded the instance before the visit's steps may have
        saved the removed data back. So if one has run, return False instead.
        """
        record = self.get(*key)
        if record is None or not self.is_quiet(record.instance_uuid):
            return False
        return self.forget(record)

    @_locked
    def teardown_finished(self, port_id: str) -> None:
        self._recently_released.append(port_id)
        self.count(status.Counter.TEARDOWNS_FINISHED)

    @_locked
    def count(self, counter: status.Counter) -> None:
        self._counters[counter.value] += 1

    # The disk

    @_locked
    def unsaved(self) -> list[tuple[Key, Record | None]]:
        return [(key, self.get(*key)) for key in self._unsaved]

    @_locked
    def saved(self, key: Key, record: Record | None) -> None:
        if self.get(*key) is record:
            self._unsaved.discard(key)
            self._unsaved_vifs.discard(key)

    # The rest is called with the lock held.

    def _is_current(self, record: Record) -> bool:
        return self.get(*record.key) is record

    def _get_or_blank(self, instance_uuid: str, port_id: str) -> Record:
        return self.get(instance_uuid, port_id) or Record(
            instance_uuid, port_id)

    def _store(self, record: Record) -> None:
        key, old = record.key, self._get_or_blank(*record.key)
        self._records.setdefault(
            record.instance_uuid, {})[record.port_id] = record
        self._keys_by_device_name.setdefault(
            _device_name(record.port_id), set()).add(key)
        if _counts_towards_limit(old):
            self._doubtful_ports -= 1
        if _counts_towards_limit(record):
            self._doubtful_ports += 1
        if record.vif_json != old.vif_json:
            self._unsaved_vifs.add(key)
        if record.stored_fields != old.stored_fields:
            self._unsaved.add(key)

    def _note_example(self, vif: network_model.VIF | None) -> None:
        if vif and switch.has_port_for(vif):
            self._uses_switch = True
        if vif and switch.is_ordinary_port(vif):
            self._example_vif = vif

    def _call_attention(self, record: Record) -> None:
        """Have a port looked at, if it is pending."""
        if record.is_pending:
            self._progress.setdefault(record.key, Progress(time.time()))
            self._queue_visit(record.instance_uuid)
            self._expose(record)

    def _queue_visit(self, instance_uuid: str, delay: float = 0) -> None:
        self._delays.pop(instance_uuid, None)
        # A visit to a busy instance can only say so. Most operations are over
        # by then, and their end brings the visit forward.
        if instance_uuid in self._operations:
            delay = FIRST_DELAY
        self._visits.add(instance_uuid, time.monotonic() + delay)

    def _expose(self, record: Record) -> None:
        if record.may_be_dead and not record.unplugged:
            self._exposed.add(record.key, time.monotonic() + UNPLUG_GRACE)

    def _progress_of(self, key: Key) -> Progress:
        progress = self._progress.get(key) or Progress(time.time())
        # A detach may have dropped the record during a visit.
        if self.get(*key):
            self._progress[key] = progress
        return progress
