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

"""Ask Neutron whether ports still exist.

The answers decide whether a NIC is taken from a guest, so they come from the
raw admin client: the network API's wrappers turn several different failures
into PortNotFound, and a tenant's token cannot see every port.
"""

from __future__ import annotations

from collections.abc import Iterable
import enum
import typing as ty

from neutronclient.common import exceptions as neutron_client_exc
from oslo_log import log as logging

LOG = logging.getLogger(__name__)

# Ids in one listing. Each takes 40 of the 8192 characters allowed in a URL.
BATCH_SIZE = 100

Port = dict[str, ty.Any]


class Presence(enum.Enum):
    OURS = 'ours'
    GONE = 'gone'
    # The port exists with another device_id, or none. It still carries the
    # guest's traffic.
    DISOWNED = 'disowned'
    UNKNOWN = 'unknown'


def classify(port: Port, instance_uuid: str) -> Presence:
    """Tell whether a port that exists belongs to this instance."""
    if port.get('device_id') == instance_uuid:
        return Presence.OURS
    return Presence.DISOWNED


def check(
    client: ty.Any, port_id: str, instance_uuid: str,
) -> tuple[Presence, Port]:
    """Ask about one port. Return the answer, and the port if it exists."""
    try:
        port = client.show_port(port_id)['port']
        return classify(port, instance_uuid), port
    except neutron_client_exc.PortNotFoundClient:
        # Not its parent, NotFound: a proxy or a wrong URL gives that too.
        return Presence.GONE, {}
    except Exception as exc:
        LOG.warning('Neutron did not say whether port %(port)s exists: '
                    '%(error)s', {'port': port_id, 'error': exc},
                    instance_uuid=instance_uuid)
        return Presence.UNKNOWN, {}


def list_ports(client: ty.Any, port_ids: Iterable[str]) -> dict[str, Port]:
    """Return those of the ports that Neutron lists, by id.

    A listing leaves ports out silently, so one that is missing here is only
    a suspect until check() says that it is gone.
    """
    ids = sorted(port_ids)
    found: dict[str, Port] = {}
    # No ids must mean no request: an empty filter lists every port.
    for start in range(0, len(ids), BATCH_SIZE):
        listing = client.list_ports(
            id=ids[start:start + BATCH_SIZE],
            fields=['id', 'device_id', 'binding:host_id'])
        found.update((port['id'], port) for port in listing['ports'])
    return found


def has_witness(
    client: ty.Any, listed: Iterable[Port], network_id: str | None,
) -> bool:
    """Tell whether this Neutron's "not found" can be believed.

    Another cloud's Neutron, or ours seen without admin rights, also says that
    a port is gone. It is the right one if it shows an admin-only field of
    something that this host knows.

    :param listed: ports of this host that Neutron has just listed
    :param network_id: the network of the missing port, if it is known
    """
    if any(port.get('binding:host_id') for port in listed):
        return True
    if not network_id:
        return False
    try:
        network = client.show_network(network_id)['network']
    except Exception as exc:
        LOG.debug('Network %s is no witness: %s', network_id, exc)
        return False
    # A network with several segments has these in place of the type.
    return bool(network.get('provider:network_type') or
                network.get('segments'))
