# SPDX-License-Identifier: Apache-2.0

"""Decide that a port was deleted.

"Neutron does not have it" is no proof. A database that was restored from a
backup says that of every healthy port made since. status.Proof lists what is.
"""

from __future__ import annotations

from collections.abc import Mapping
import dataclasses

from oslo_utils import timeutils

from nova.compute.interfaces import status
from nova.network import constants
from nova.network import port_presence

Proof = status.Proof

# Seconds by which the clocks that stamp two ports may differ.
CLOCK_SKEW = 2
# Seconds after our bind of a port in which its absence means a delete.
BIND_WINDOW = 20

# With these proofs Nova's own code detaches the NIC whatever the options say,
# so no option or hold stops the collector either.
DIRECT = (Proof.EVENT, Proof.RECHECK, Proof.DETACH)


@dataclasses.dataclass(frozen=True)
class Dead:
    """The verdict that every removal takes. Only judge() makes it."""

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


def youngest(created: Mapping[str, float]) -> dict[str, float]:
    """Return as many of the newest ports as fit in a listing with one more."""
    by_age = sorted(created, key=created.__getitem__, reverse=True)
    return {port_id: created[port_id]
            for port_id in by_age[:port_presence.BATCH_SIZE - 1]}


def younger_port_survives(ports: port_presence.Ports, port_id: str,
                          created: float,
                          companions: Mapping[str, float]) -> bool:
    """Tell whether the port's absence is one that no restore can explain.

    Say port Q was created after this port, and Neutron then listed both. Any
    backup that holds Q also holds this port, unless it was really deleted.

    :param companions: the youngest() of the ports that existed when this one
        was last seen in Neutron
    """
    younger = [other for other, moment in companions.items()
               if moment >= created + CLOCK_SKEW]
    if not younger:
        return False
    # Ask about all in one request, since a restore could fall between two.
    listed = ports.among([port_id, *younger])
    if port_id in listed:
        return False
    # A port could be merely hidden from our account. Neutron shows the host
    # only to an account that sees every project's ports, so require that.
    return any(constants.BINDING_HOST_ID in port for port in listed.values())
