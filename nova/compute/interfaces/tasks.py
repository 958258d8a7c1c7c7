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

"""What is remembered of a teardown from one attempt to the next.

None of it is stored. After a restart a teardown is more careful, not less.
"""

from __future__ import annotations

import dataclasses
import enum
import typing as ty

# Seconds from one tick of the worker to the next.
TICK = 10


class Cause(enum.Enum):
    """Why a port has not been cleaned up yet."""

    QUEUED = 'queued'
    SERVER_STATE = 'server-state'
    INTERFACE_BUSY = 'interface-busy'
    PORT_EXISTS = 'port-exists'
    NEUTRON_UNKNOWN = 'neutron-unknown'
    GUEST_REFUSED = 'guest-refused'
    PLACEMENT_CHECK = 'placement-check'
    UNFINISHED_REQUEST = 'unfinished-request'
    ERROR = 'error'
    # A deletion that no event has reported.
    FIRST_SIGHTING = 'first-sighting'
    NO_WITNESS = 'no-witness'
    TRAFFIC = 'traffic'
    LIMIT = 'limit'
    OPERATOR_HOLD = 'operator-hold'
    LOG_ONLY = 'log-only'


class Wait(Exception):
    """Ends an attempt that cannot go further for now."""

    def __init__(self, cause: Cause, detail: str = '') -> None:
        super().__init__(detail)
        self.cause = cause


@dataclasses.dataclass
class Task:
    since: float
    ticks: int = 0
    attempts: int = 0
    cause: Cause = Cause.QUEUED
    detail: str = ''
    warned: bool = False
    # After a failure: the ticks to let pass, and the tick of the next attempt.
    backoff: int = 0
    due: int = 0

    # An event has named a cached port, or an attach has found its port gone.
    # That is all that nova has ever needed, and it is good for one removal.
    reported: bool = False
    nic_removed: bool = False
    refused: bool = False
    # Then it may have a new user, and the guest must not be touched again.
    vf_is_free: bool = False
    # The instance's state when the last attempt had to wait for it to end.
    waits_in: str | None = None
    # The port is being attached again after a failure.
    retried: bool = False
    # A live migration has been refused for its sake.
    held_a_move: bool = False
    # The port's allocation by provider and class, if an attach knows it.
    allocation: dict[str, dict[str, int]] | None = None

    _sighting: tuple[ty.Any, int] | None = None

    def seen_twice(self, what: ty.Any) -> bool:
        """Note what was seen. Tell if it was seen a whole tick ago too."""
        if self._sighting is None or self._sighting[0] != what:
            self._sighting = (what, self.ticks)
        # The first tick can come right after the first sighting.
        return self.ticks >= self._sighting[1] + 2
