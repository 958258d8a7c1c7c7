# SPDX-License-Identifier: Apache-2.0

"""The format of status.json, in which the collector describes itself.

An operator's tool may load this file with no Nova installed, so it imports
only the standard library.

The file is a Status as a JSON object, with the further key "version". Times
are Unix seconds. A reader ignores the keys that it does not know, and accepts
a cause, a proof or a counter that is not named here. A field that has a
default may be absent.
"""

import dataclasses
import enum
import typing as ty

FILE_NAME = 'status.json'
VERSION = 1


class Proof(str, enum.Enum):
    """Why a port counts as deleted, if Neutron does not have it."""

    # Neutron sent network-vif-deleted for the port.
    EVENT = 'event'
    # It went missing during its attach.
    RECHECK = 'recheck'
    # One look, made seconds after its attach, missed it.
    LATE_LOOK = 'late-look'
    # The user's own detach took its NIC out.
    DETACH = 'detach'
    # A port that Neutron created later has outlived it.
    YOUNGER_PORT = 'younger-port'
    # An operator said so.
    APPROVAL = 'approval'


class Leftover(str, enum.Enum):
    """What a port can leave behind, in the order of removal."""

    NIC = 'nic'
    PLUG = 'plug'
    # Nova takes a VF out of a guest that it suspends only if it is cached, so
    # the cache entry stays for as long as the NIC does.
    CACHE = 'cache'
    METADATA = 'metadata'
    # The row goes before the VF is freed. Nova's handler of a repeated event
    # skips a VF with no row, and so cannot reset it under its next guest.
    ROW = 'row'
    VF = 'vf'
    ALLOCATION = 'allocation'
    ACCELERATOR = 'accelerator'


# A port that has left none of these never waits for a person.
LEFTOVERS_THAT_MATTER = (Leftover.NIC, Leftover.PLUG, Leftover.VF,
                         Leftover.ALLOCATION, Leftover.ACCELERATOR)


class Cause(str, enum.Enum):
    """Why a port waits."""

    # Its turn has not come, or its guest was asked only moments ago.
    QUEUED = 'queued'
    # An operation runs on the server, such as a move, or Nova's own wait for
    # the guest to release this NIC. Or the server has a task state.
    SERVER_BUSY = 'server-busy'
    # The server is suspended or rescued, or its resize is not confirmed.
    SERVER_STATE = 'server-state'
    # One of Nova's locks is taken.
    INTERFACE_BUSY = 'interface-busy'
    # Neutron has shown the port once. A second time withdraws the proof.
    PORT_EXISTS = 'port-exists'
    # A surplus in Placement is not yet certain.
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


class Wiring(str, enum.Enum):
    """What the collector knows of a pending port in Open vSwitch."""

    # It has no VLAN and hears other projects, but may only be reported.
    UNTAGGED = 'untagged'
    # It is on the dead VLAN.
    DEAD_VLAN = 'dead-vlan'
    # The collector has taken it off its bridge.
    REMOVED = 'removed'


class Counter(str, enum.Enum):
    """What is counted since the service started."""

    SWEEPS = 'sweeps'
    SWEEPS_FAILED = 'sweeps_failed'
    TEARDOWNS_FINISHED = 'teardowns_finished'
    ATTEMPTS_FAILED = 'attempts_failed'
    NICS_REMOVED = 'nics_removed'
    # Ports that were missing or had a proof, and that Neutron showed again.
    MARKS_WITHDRAWN = 'marks_withdrawn'
    # OVS ports that were put on the dead VLAN, or taken off their bridge.
    PORTS_CUT_OFF = 'ports_cut_off'


@dataclasses.dataclass(frozen=True)
class Pending:
    """A port that waits."""

    server: str
    port: str
    since: float
    attempts: int
    # A Cause.
    cause: str
    detail: str
    # A Proof.
    proof: ty.Optional[str] = None
    # Each Leftover that the port would lose.
    holds: ty.List[str] = dataclasses.field(default_factory=list)
    # A Wiring, or None if there is nothing to say.
    wiring: ty.Optional[str] = None

    server_name: ty.Optional[str] = None
    project: ty.Optional[str] = None
    mac: ty.Optional[str] = None
    tag: ty.Optional[str] = None
    network: ty.Optional[str] = None
    addresses: ty.List[str] = dataclasses.field(default_factory=list)
    vnic_type: ty.Optional[str] = None


@dataclasses.dataclass(frozen=True)
class LastSweep:
    finished_at: float
    # "ok" or "failed".
    outcome: str
    error: ty.Optional[str]
    # How many ports it asked Neutron about.
    ports: int


@dataclasses.dataclass(frozen=True)
class Sweep:
    # [compute] orphaned_interface_action
    action: str
    # Seconds between sweeps, or None if none runs.
    interval: ty.Optional[float]
    # [compute] orphaned_interface_limit
    limit: int
    held: bool
    last: ty.Optional[LastSweep]


@dataclasses.dataclass(frozen=True)
class Status:
    pid: int
    # The inode of the PID namespace in which that pid holds.
    pid_namespace: ty.Optional[int]
    started_at: float
    written_at: float
    # True once the service has stopped cleanly.
    stopped: bool
    sweep: Sweep
    # By Counter.
    counters: ty.Dict[str, int]
    pending: ty.List[Pending]
    host: ty.Optional[str] = None
