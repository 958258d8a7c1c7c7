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

"""Decide which missing ports may be torn down with no event to go by.

A Neutron that was restored from an old backup says "gone" of healthy ports,
and nobody reconfigures every host during an emergency. So a port has to be
missing on two sweeps in a row. If it has a NIC, that must also have received
nothing in between, and be one of only a few.
"""

from __future__ import annotations

from collections.abc import Collection
import dataclasses
import time
import typing as ty

from oslo_log import log as logging

from nova.compute.interfaces import tasks
import nova.conf
from nova.i18n import _
from nova.virt import vif_records

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

Cause = tasks.Cause

WARNINGS = {
    Cause.NO_WITNESS: _(
        'Neutron does not list port %s, but nothing shows that this is the '
        'right Neutron, so it is left alone. Check the [neutron] endpoint, '
        'and that its account is an admin.'),
    Cause.TRAFFIC: _(
        'Port %s no longer exists in Neutron, but its NIC still receives '
        'packets, so it is left alone. Was the database restored?'),
    Cause.LIMIT: _(
        'Port %s no longer exists in Neutron, like more ports than [compute] '
        'orphaned_interface_limit allows, so it is left alone. Was the '
        'database restored?'),
    Cause.LOG_ONLY: _(
        'Port %s no longer exists in Neutron. Set [compute] '
        'orphaned_interface_action to reap to clean up after it.'),
}


@dataclasses.dataclass
class Sighting:
    """A port that Neutron did not list."""

    record: vif_records.Record
    # Why Neutron's answer cannot be acted on, if it cannot.
    doubt: tasks.Cause | None = None
    # The guest has its NIC, or it holds a VF or an allocation.
    in_use: bool = True
    received_packets: int | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.record.instance_uuid, self.record.port_id


class Brakes:

    def __init__(self) -> None:
        # Ports that Neutron lacks, but that were not admitted, and why.
        self.holds: dict[tuple[str, str], tasks.Task] = {}
        self._before: dict[tuple[str, str], Sighting] = {}
        # Once too many, these stay held while the others return one by one.
        self._too_many: set[tuple[str, str]] = set()
        self._limit = CONF.compute.orphaned_interface_limit
        self._warned: set[tuple[ty.Any, ...]] = set()
        self.operator_hold = False

    def forget_sightings(self) -> None:
        self._before = {}

    def has_doubted(self, key: tuple[str, str]) -> bool:
        """Tell whether either brake has held this port, which is missing."""
        return key in self._too_many or (key, Cause.TRAFFIC) in self._warned

    def admit(
        self, sightings: list[Sighting], approved: Collection[str] = (),
        periodic: bool = True,
    ) -> list[vif_records.Record]:
        """Return the records to mark, and note why the others are held."""
        self._apply_limit(sightings)
        admitted, remembered = [], {}
        for now in sightings:
            before = self._before.get(now.key)
            if before and before.record is not now.record:
                before = None
            cause = self._judge(before, now, approved, periodic)
            if cause is None:
                admitted.append(now.record)
                continue
            self._hold(now.key, cause)
            if not now.doubt:
                # A sweep on request must not shorten the time of silence.
                remembered[now.key] = now if periodic else before or now
        held = {now.key for now in sightings if now.record not in admitted}
        for key in set(self.holds) - held:
            del self.holds[key]
        self._warned = {entry for entry in self._warned if entry[0] in held}
        self._before = remembered
        return admitted

    def _apply_limit(self, sightings: list[Sighting]) -> None:
        # All count, not only the silent ones: half of a host's NICs may idle.
        in_use = {now.key for now in sightings if now.in_use}
        limit = CONF.compute.orphaned_interface_limit
        if limit != self._limit:
            self._limit, self._too_many = limit, set()
        self._too_many = (
            in_use if 0 <= limit < len(in_use) else self._too_many & in_use)

    def _judge(
        self, before: Sighting | None, now: Sighting,
        approved: Collection[str], periodic: bool,
    ) -> tasks.Cause | None:
        if now.doubt:
            return now.doubt
        if before is None:
            return Cause.FIRST_SIGHTING
        if CONF.compute.orphaned_interface_action != 'reap':
            return Cause.LOG_ONLY
        if self.operator_hold:
            return Cause.OPERATOR_HOLD
        had_traffic = self.holds[now.key].cause is Cause.TRAFFIC
        if now.in_use and (now.received_packets != before.received_packets or
                           had_traffic and not periodic):
            return Cause.TRAFFIC
        if now.key in self._too_many and now.record.port_id not in approved:
            return Cause.LIMIT
        return None

    def _hold(self, key: tuple[str, str], cause: tasks.Cause) -> None:
        hold = self.holds.setdefault(key, tasks.Task(time.time()))
        hold.attempts += 1
        hold.cause = cause
        if cause in WARNINGS and (key, cause) not in self._warned:
            self._warned.add((key, cause))
            LOG.warning(WARNINGS[cause], key[1], instance_uuid=key[0])
