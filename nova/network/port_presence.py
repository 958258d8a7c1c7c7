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

from nova.network import constants
from nova.network import neutron

LOG = logging.getLogger(__name__)

# Ids in one listing. Each takes 40 of the 8192 characters allowed in a URL.
BATCH_SIZE = 100


class Presence(enum.Enum):
    OURS = 'ours'
    GONE = 'gone'
    # The port exists with another device_id, or none. If it is plugged, it
    # still carries the guest's traffic.
    DISOWNED = 'disowned'
    UNKNOWN = 'unknown'


def check(
    client: neutron.ClientWrapper, port_id: str, instance_uuid: str,
) -> tuple[Presence, dict[str, ty.Any]]:
    """Ask about one port. Return the answer, and the port if it exists."""
    try:
        port = client.show_port(port_id)['port']
    except neutron_client_exc.PortNotFoundClient:
        # Not its parent, NotFound: a proxy or a wrong URL gives that too.
        return Presence.GONE, {}
    except Exception as exc:
        LOG.warning('Neutron did not say whether port %(port)s exists: '
                    '%(error)s', {'port': port_id, 'error': exc},
                    instance_uuid=instance_uuid)
        return Presence.UNKNOWN, {}
    ours = port.get('device_id') == instance_uuid
    return Presence.OURS if ours else Presence.DISOWNED, port


def list_ports(
    client: neutron.ClientWrapper, port_ids: Iterable[str],
) -> dict[str, dict[str, ty.Any]]:
    """Return those of the ports that Neutron lists, by id.

    A listing leaves ports out silently, so one that is missing here is only
    a suspect until check() says that it is gone.
    """
    ids = sorted(port_ids)
    found: dict[str, dict[str, ty.Any]] = {}
    # No ids must mean no request: an empty filter lists every port.
    for start in range(0, len(ids), BATCH_SIZE):
        listing = client.list_ports(
            id=ids[start:start + BATCH_SIZE],
            fields=['id', 'device_id', constants.BINDING_HOST_ID])
        found.update((port['id'], port) for port in listing['ports'])
    return found


# Another cloud's Neutron, or ours seen without admin rights, also says that a
# port is gone. A witness shows that the answer can be believed: it is a port
# or a network that this host knows, shown with a field that only admins see.

def has_port_witness(ports: Iterable[dict[str, ty.Any]]) -> bool:
    return any(port.get(constants.BINDING_HOST_ID) for port in ports)


def is_network_witness(client: neutron.ClientWrapper, network_id: str) -> bool:
    try:
        network = client.show_network(network_id)['network']
    except Exception as exc:
        LOG.debug('Network %s is no witness: %s', network_id, exc)
        return False
    # A network with several segments has these in place of the type.
    return bool(network.get('provider:network_type') or
                network.get('segments'))
