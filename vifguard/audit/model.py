# SPDX-License-Identifier: Apache-2.0

"""What is on a compute host, and what can be wrong with it."""

from __future__ import annotations

import dataclasses
import enum
import re
import typing as ty

# Nova and os-vif name a port's devices with three letters and the start of
# the port's id, which we call its stem.
_STEM_LENGTH = 11
_DEVICE_NAME = re.compile(
    r'(?:tap|vhu|nic|qbr|qvo)([0-9a-f]{8}-[0-9a-f]{2})$')


def port_stem(port_id: str) -> str:
    return port_id[:_STEM_LENGTH]


def device_stem(device: str) -> str:
    """Return the stem in a device's name, or '' if there is none."""
    match = _DEVICE_NAME.search(device)
    return match.group(1) if match else ''


class Nic(ty.NamedTuple):
    """An <interface> of a domain's live or persistent XML, or of both."""

    mac: str
    device: str
    stem: str
    # Only where libvirt itself plugs the NIC into OVS.
    port_id: str
    # libvirt's type of interface, such as "ethernet" or "hostdev".
    kind: str
    live: bool
    persistent: bool

    @property
    def passthrough(self) -> bool:
        """True for a VF or a socket, which need not be named after a port."""
        return self.kind in ('hostdev', 'direct', 'vdpa', 'vhostuser')


class Guest(ty.NamedTuple):
    uuid: str
    domain: str
    is_nova: bool
    name: str
    running: bool
    nics: tuple[Nic, ...]
    # From Nova's domain metadata, which may miss a new port or keep an old.
    port_ids: tuple[str, ...]
    # Paused by libvirt and not by its owner, as in a migration or a suspend.
    held: bool = False


class Wiring(enum.Enum):
    """What OVN, or Neutron's OVS agent, has done with an OVS port."""

    CONNECTED = enum.auto()
    CUT_OFF = enum.auto()
    # The OVS agent has given it no VLAN, so it is in all of them.
    UNTAGGED = enum.auto()
    # The port has no device, or neither OVN nor the agent marks its bridge.
    UNKNOWN = enum.auto()


class Plug(ty.NamedTuple):
    """An OVS port that was made for a guest's NIC."""

    name: str
    port_id: str
    mac: str
    server: str
    wiring: Wiring = Wiring.UNKNOWN


class Problem(enum.Enum):
    OVS_UNTAGGED = 'ovs-untagged'
    PORT_GONE = 'port-gone'
    PORT_FORGOTTEN = 'port-forgotten'
    PORT_DISOWNED = 'port-disowned'
    PORT_FOREIGN = 'port-foreign'
    PORT_UNKNOWN = 'port-unknown'
    DUPLICATE_MAC = 'duplicate-mac'
    NIC_MISSING = 'nic-missing'
    OVS_LEFTOVER = 'ovs-leftover'
    OVS_STALE = 'ovs-stale'
    OVS_MISSING = 'ovs-missing'
    GUEST_ELSEWHERE = 'guest-elsewhere'
    PORT_ELSEWHERE = 'port-elsewhere'
    BINDING_LEFTOVER = 'binding-leftover'
    MOVE_UNFINISHED = 'move-unfinished'
    MAC_DIFFERS = 'mac-differs'
    VNIC_TYPE_DIFFERS = 'vnic-type-differs'


class Outcome(enum.Enum):
    """What --delete has done about a finding."""

    DELETED = 'deleted'
    CUT_OFF = 'cut off'


_REBOOT = 'Hard-reboot the server.'
_DELETE = 'Run vifguard audit --delete on the host.'

# Each must work on stock Nova and on both installs: the audit cannot tell them
# apart from another machine.
REMEDIES = {
    Problem.PORT_DISOWNED: _REBOOT,
    Problem.PORT_FOREIGN: 'Hard-reboot this server.',
    Problem.PORT_UNKNOWN: (
        'If the guest does not use the NIC, hard-reboot the server.'),
    Problem.DUPLICATE_MAC: 'Detach neither. Hard-reboot the server.',
    # Not a detach, which deletes a port that Nova made, and which Nova
    # refuses if its info cache lacks the port.
    Problem.NIC_MISSING: (
        "Change the port's description, so that Nova reads it again. Then "
        "hard-reboot the server."),
    Problem.OVS_LEFTOVER: _DELETE,
    Problem.OVS_STALE: _DELETE,
    Problem.OVS_MISSING: _REBOOT,
    Problem.MAC_DIFFERS: _REBOOT,
}


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault. Two looks at the same fault give equal findings."""

    problem: Problem
    server: str
    port: str
    mac: str
    device: str
    name: str = dataclasses.field(compare=False)
    detail: str = dataclasses.field(compare=False)
    # Two detaches of a port could each be caught with no device_id. The port's
    # revision then differs, so they do not pass for one lasting problem.
    revision: int | None = None
    outcome: Outcome | None = None
    # In place of the problem's usual remedy.
    advice: str = dataclasses.field(default='', compare=False)
    # Whether a slow but healthy operation can look like this.
    slow: bool = dataclasses.field(default=False, compare=False)
    # Whether the NIC works now, but a hard reboot would drop it.
    fragile: bool = dataclasses.field(default=False, compare=False)

    @property
    def remedy(self) -> str:
        if self.outcome:
            return f'{self.outcome.value.capitalize()}.'
        return self.advice or REMEDIES[self.problem]


@dataclasses.dataclass
class Report:
    """The result of one host's audit."""

    servers: int = 0
    nics: int = 0
    plugs: int = 0
    findings: list[Finding] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    # Why the findings may be incomplete, or why a --delete failed.
    failures: list[str] = dataclasses.field(default_factory=list)

    def fail(self, reason: str) -> None:
        if reason not in self.failures:
            self.failures.append(reason)

    def mark(self, finding: Finding, outcome: Outcome) -> None:
        self.findings = [
            dataclasses.replace(each, outcome=outcome)
            if each is finding else each
            for each in self.findings]
