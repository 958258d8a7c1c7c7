# SPDX-License-Identifier: Apache-2.0

"""Decide that a port was deleted, for compute hosts and controllers alike.

"Neutron does not have it" is no proof. A database that was restored from a
backup says that of every healthy port made since.
"""

from __future__ import annotations

from collections.abc import Mapping
import dataclasses
import enum

from oslo_utils import timeutils

from nova.network import constants
from nova.network import port_presence

# Seconds by which the clocks that stamp two ports may differ.
CLOCK_SKEW = 2
# Seconds after our bind of a port in which its absence means a delete.
BIND_WINDOW = 20


class Proof(str, enum.Enum):
    # Neutron sent network-vif-deleted for the port.
    EVENT = 'event'
    # It went missing during its attach.
    RECHECK = 'recheck'
    # One look after its bind, answered within BIND_WINDOW, missed it.
    LATE_LOOK = 'late-look'
    # The user's own detach took its NIC out.
    DETACH = 'detach'
    # See younger_port_survives().
    YOUNGER_PORT = 'younger-port'
    # An operator said so.
    APPROVAL = 'approval'


# With these proofs Nova's own code detaches the NIC whatever the options say,
# so no option or hold stops the collector either.
DIRECT = (Proof.EVENT, Proof.RECHECK, Proof.DETACH)


@dataclasses.dataclass(frozen=True)
class Dead:
    """The verdict that Leftovers.remove() takes. Only judge() makes it."""

    port_id: str
    proof: Proof


def judge(ports: port_presence.Ports, port_id: str,
          proof: str | None) -> Dead | None:
    """Ask Neutron now. A port that it shows is alive, whatever the proof."""
    if proof is None or ports.exists(port_id):
        return None
    return Dead(port_id, Proof(proof))


def creation_times(
    listed: Mapping[str, port_presence.Port],
) -> dict[str, float]:
    return {
        port_id: timeutils.parse_isotime(port['created_at']).timestamp()
        for port_id, port in listed.items() if port.get('created_at')}


def younger_port_survives(ports: port_presence.Ports, port_id: str,
                          created: float,
                          companions: Mapping[str, float]) -> bool:
    """Tell whether the port's absence is one that no restore can explain.

    Say port Q was created after this port, and Neutron then listed both. Any
    backup that holds Q also holds this port, unless it was really deleted.

    :param companions: the creation times, by id, of the ports that existed
        when this one was last seen in Neutron
    """
    younger = [other for other, moment in companions.items()
               if moment >= created + CLOCK_SKEW]
    if not younger:
        return False
    # Ask about all in one request, since a restore could fall between two.
    listed = ports.among([port_id, *younger[:port_presence.BATCH_SIZE - 1]])
    # A port could be merely hidden from our account. Neutron shows the host
    # only to an account that sees every project's ports, so require that.
    return port_id not in listed and any(
        constants.BINDING_HOST_ID in port for port in listed.values())
