# SPDX-License-Identifier: Apache-2.0

"""Say what may be removed now, or why not. These functions only compute.

A NIC is removed when brake() and wait_for_instance() have no objection,
proof.judge() finds its port dead, and steps() lists it.
"""

from __future__ import annotations

from collections.abc import Collection
import dataclasses
import enum

from nova.compute.interfaces import proof
from nova.compute import vm_states
from nova import objects
from nova.virt import vif_records


class Leftover(str, enum.Enum):
    """What a port can leave, in the order of removal. See leftovers.py."""

    CACHE = 'cache'
    NIC = 'nic'
    PLUG = 'plug'
    METADATA = 'metadata'
    # The row goes before the VF is freed. Nova's handler of a re-sent event
    # skips a VF with no row, and so cannot reset it under its next guest.
    ROW = 'row'
    VF = 'vf'
    ALLOCATION = 'allocation'
    ACCELERATOR = 'accelerator'


class Cause(str, enum.Enum):
    """Why a port waits."""

    QUEUED = 'queued'
    SERVER_STATE = 'server-state'
    INTERFACE_BUSY = 'interface-busy'
    PORT_EXISTS = 'port-exists'
    PLACEMENT_CHECK = 'placement-check'
    NEUTRON_UNKNOWN = 'neutron-unknown'
    GUEST_REFUSED = 'guest-refused'
    ERROR = 'error'
    # The rest wait for a person.
    UNPROVEN = 'unproven'
    UNFINISHED_REQUEST = 'unfinished-request'
    LOG_ONLY = 'log-only'
    OPERATOR_HOLD = 'operator-hold'
    LIMIT = 'limit'


class Wait(Exception):
    """The port must be left for a later visit."""

    def __init__(self, cause: Cause, detail: str = '') -> None:
        self.cause, self.detail = cause, detail


# A copy of the guest's NICs is kept elsewhere: in saved memory, in the XML
# for unrescue, or on the other host of a resize.
STATES_THAT_RESTORE_NICS = (
    vm_states.SUSPENDED, vm_states.RESCUED, vm_states.RESIZED)


@dataclasses.dataclass(frozen=True)
class Settings:
    log_only: bool
    held: bool
    over_limit: bool


def is_over_limit(records: Collection[vif_records.Record], limit: int) -> bool:
    """Tell whether too many missing ports have at best a younger port."""
    return 0 <= limit < sum(
        record.has_vif and record.proof in (None, proof.Proof.YOUNGER_PORT)
        for record in records if record.missing_since)


def operator_brake(settings: Settings) -> Cause | None:
    if settings.log_only:
        return Cause.LOG_ONLY
    return Cause.OPERATOR_HOLD if settings.held else None


def brake(record: vif_records.Record, settings: Settings) -> Cause | None:
    """Return why a pending port may only be reported, or None if not."""
    if record.proof is None:
        return (Cause.UNPROVEN if record.missing_since
                else Cause.UNFINISHED_REQUEST)
    if record.proof in proof.DIRECT:
        return None
    if record.proof == proof.Proof.YOUNGER_PORT:
        if not record.missing_since:
            # The service has restarted. The limit is unknown until a sweep.
            return Cause.QUEUED
        if settings.over_limit:
            return operator_brake(settings) or Cause.LIMIT
    return operator_brake(settings)


def has_left(instance: objects.Instance | None, host: str) -> bool:
    """Tell whether the instance is deleted, or at rest away from the host."""
    return instance is None or (
        instance.host != host and not instance.task_state and
        instance.vm_state not in (vm_states.BUILDING, vm_states.RESIZED))


def _wait_for_state(instance: objects.Instance) -> Wait:
    return Wait(Cause.SERVER_STATE, 'The server is %s.' % (
        instance.task_state or instance.vm_state))


def wait_for_instance(instance: objects.Instance, host: str) -> Wait | None:
    """Return why the instance must be left alone, if it must."""
    if instance is None:
        return Wait(Cause.QUEUED)
    # An instance with no host is offloaded, and this host cleans up for it.
    if (instance.task_state or instance.host not in (host, None) or
            instance.vm_state == vm_states.BUILDING):
        return _wait_for_state(instance)
    return None


def steps(instance: objects.Instance, record: vif_records.Record,
          found: list[Leftover],
          attempts: int) -> tuple[list[Leftover], Wait | None]:
    """Return the leftovers that can be removed now, and why the rest wait."""
    first: list[Leftover] = [
        each for each in found if each in (Leftover.CACHE, Leftover.NIC)]
    if instance.vm_state in STATES_THAT_RESTORE_NICS:
        return first, _wait_for_state(instance)
    if Leftover.NIC in found:
        # hooks.restoring() plugged the deleted port again. The ML2/OVS agent
        # never tags such a plug, so it sees every VLAN: remove it at once.
        if record.is_replugged and Leftover.PLUG in found:
            first.append(Leftover.PLUG)
        # Even a willing guest takes some seconds.
        return first, Wait(
            Cause.QUEUED if attempts < 3 else Cause.GUEST_REFUSED,
            'The guest still has the NIC.')
    return found, None
