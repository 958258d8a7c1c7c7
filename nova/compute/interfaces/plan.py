# SPDX-License-Identifier: Apache-2.0

"""Say what may be removed now, or why not. These functions only compute.

A NIC is removed when brake() and wait_for_instance() have no objection,
proof.judge() finds its port dead, and steps() lists it.
"""

from __future__ import annotations

import dataclasses

from nova.compute.interfaces import proof
from nova.compute.interfaces import status
from nova.compute import vm_states
from nova import objects
from nova.virt import vif_records

Cause = status.Cause
Leftover = status.Leftover

# A copy of the guest's NICs is kept elsewhere: in saved memory, in the XML
# for unrescue, or on the other host of a resize.
STATES_THAT_RESTORE_NICS = (
    vm_states.SUSPENDED, vm_states.RESCUED, vm_states.RESIZED)
# Even a willing guest takes some seconds to release a NIC. It has refused
# once it has been asked this many times.
PATIENCE = 3


class Wait(Exception):
    """The port must be left for a later visit."""

    def __init__(self, cause: Cause, detail: str = '') -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail


class OutOfReach(Exception):
    """A leftover cannot be found where it should be, and so is passed over."""


@dataclasses.dataclass(frozen=True)
class Settings:
    """What the operator allows at this moment."""

    log_only: bool
    held: bool
    # Too many ports are missing for a younger port to be proof enough.
    over_limit: bool


def operator_brake(record: vif_records.Record,
                   settings: Settings) -> Cause | None:
    """Return why nothing at all may be done for a port, or None."""
    if record.proof in proof.DIRECT:
        return None
    if settings.log_only:
        return Cause.LOG_ONLY
    if settings.held:
        return Cause.OPERATOR_HOLD
    return None


def brake(record: vif_records.Record, settings: Settings) -> Cause | None:
    """Return why a pending port's leftovers must stay, or None."""
    if record.proof is None:
        if record.is_missing:
            return Cause.UNPROVEN
        return Cause.UNFINISHED_REQUEST
    if record.proof == status.Proof.YOUNGER_PORT:
        if not record.is_missing:
            # The service has restarted. The limit is unknown until a sweep.
            return Cause.QUEUED
        if settings.over_limit:
            return operator_brake(record, settings) or Cause.LIMIT
    return operator_brake(record, settings)


def is_worth_a_person(found: list[Leftover]) -> bool:
    return any(kind in status.LEFTOVERS_THAT_MATTER for kind in found)


def is_fully_released(record: vif_records.Record,
                      freed_allocation: bool) -> bool:
    """Tell whether a port that Nova has given up can have left nothing.

    Nova gives a port up at the end of a detach, or of a hot-plug that failed.
    """
    vif = record.vif
    # A hard reboot may have plugged the port again during its detach.
    if not record.unplugged:
        return False
    if vif is None:
        return True
    # Nova cannot ask a deleted port how much it had in Placement.
    if (vif['profile'] or {}).get('allocation') and not freed_allocation:
        return False
    # A hot-plug can take effect and then fail. The look after the attach will
    # tell if a user's port was deleted. Nova has just deleted one of its own.
    is_detached = record.proof == status.Proof.DETACH
    return is_detached or not vif['preserve_on_delete']


def has_left(instance: objects.Instance | None, host: str) -> bool:
    """Tell whether the instance is deleted, or at rest away from the host."""
    if instance is None:
        return True
    is_at_rest = not instance.task_state and instance.vm_state not in (
        vm_states.BUILDING, vm_states.RESIZED)
    return is_at_rest and instance.host != host


def wait_for_operation() -> Wait:
    return Wait(Cause.SERVER_BUSY, 'An operation on the server is running.')


def _wait_for_state(instance: objects.Instance) -> Wait:
    if instance.task_state:
        return Wait(Cause.SERVER_BUSY,
                    'The server has the task state %s.' % instance.task_state)
    detail = 'The server is %s.' % instance.vm_state
    if instance.vm_state in STATES_THAT_RESTORE_NICS:
        return Wait(Cause.SERVER_STATE, detail)
    return Wait(Cause.SERVER_BUSY, detail)


def wait_for_instance(instance: objects.Instance, host: str) -> Wait | None:
    """Return why the instance must be left alone, if it must."""
    # An instance with no host is offloaded, and this host cleans up for it.
    if (instance.task_state or instance.host not in (host, None) or
            instance.vm_state == vm_states.BUILDING):
        return _wait_for_state(instance)
    return None


def steps(instance: objects.Instance, found: list[Leftover],
          attempts: int) -> tuple[list[Leftover], Wait | None]:
    """Return the leftovers that can be removed now, and why the rest wait."""
    if instance.vm_state in STATES_THAT_RESTORE_NICS:
        if Leftover.NIC in found:
            return [Leftover.NIC], _wait_for_state(instance)
        if Leftover.CACHE in found:
            return [Leftover.CACHE], _wait_for_state(instance)
        return [], _wait_for_state(instance)

    if Leftover.NIC in found:
        cause = Cause.QUEUED if attempts < PATIENCE else Cause.GUEST_REFUSED
        return [Leftover.NIC], Wait(cause, 'The guest still has the NIC.')
    return found, None
