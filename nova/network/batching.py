# SPDX-License-Identifier: Apache-2.0

"""Answer the questions about each of a server's ports with a few requests.

To build a VIF, the network API asks Neutron for the port's floating IPs,
subnets, DHCP ports and network. BatchingClient turns the first question of
each kind into one about all the ports, and answers the rest from the reply.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
import typing as ty

from neutronclient.common import exceptions as neutron_client_exc
from neutronclient.v2_0 import client as neutron_client

# Ids in a request. They take 2,400 of the 8,192 characters allowed in a URL.
BATCH_SIZE = 50
DHCP_OWNER = 'network:dhcp'
NETWORK_FIELDS = (
    'id', 'segments', 'provider:physical_network', 'provider:network_type')

Resource = ty.Dict[str, ty.Any]


class BatchingClient:
    """A Neutron client for one rebuild. What it has read is never refreshed.

    Any call that it does not recognize goes to the real client unchanged.

    :param client: An admin client.
    :param ports: The ports that the caller is likely to ask about. A question
        about another port is answered too, at the price of a request.
    """

    def __init__(self, client: neutron_client.Client,
                 ports: Iterable[Resource] = ()) -> None:
        self._client = client
        self._ports = list(ports)
        # For each kind of resource: the ids of each request, and its reply.
        self._replies: dict[str, list[tuple[set[str], list[Resource]]]] = (
            collections.defaultdict(list))

    def __getattr__(self, name: str) -> Callable[..., Resource]:
        return getattr(self._client, name)

    def _select(self, kind: str, field: str, wanted: set[str],
                ids_of: Callable[[Resource], set[str]],
                **filters: object) -> list[Resource]:
        """List the resources whose field is in wanted, in Neutron's order.

        One port's ids always share a request, since only a single reply
        tells in which order Neutron lists them.
        """
        replies = self._replies[kind]
        for asked, found in replies:
            if wanted <= asked:
                break
        else:
            asked = set(wanted)
            for ids in map(ids_of, self._ports):
                answered = any(ids <= earlier for earlier, _ in replies)
                if not answered and len(asked | ids) <= BATCH_SIZE:
                    asked |= ids
            found = self._list(kind, **{field: sorted(asked)}, **filters)
            replies.append((asked, found))
        for_others = asked - wanted
        return [item for item in found if item.get(field) not in for_others]

    def _list(self, kind: str, **filters: object) -> list[Resource]:
        try:
            reply = getattr(self._client, 'list_' + kind)(**filters)
        except neutron_client_exc.NeutronClientException as error:
            # This Neutron has no L3 API. Do not ask again for every address.
            if kind == 'floatingips' and error.status_code == 404:
                return []
            raise
        return reply.get(kind, [])

    def list_floatingips(self, **filters: ty.Any) -> Resource:
        if set(filters) != {'port_id', 'fixed_ip_address'}:
            return self._client.list_floatingips(**filters)
        found = self._select('floatingips', 'port_id', {filters['port_id']},
                             lambda port: {port['id']})
        return {'floatingips': [
            ip for ip in found
            if ip['fixed_ip_address'] == filters['fixed_ip_address']]}

    def list_subnets(self, **filters: ty.Any) -> Resource:
        if set(filters) != {'id'} or not filters['id']:
            return self._client.list_subnets(**filters)
        return {'subnets': self._select(
            'subnets', 'id', set(filters['id']),
            lambda port: {ip['subnet_id'] for ip in port['fixed_ips']})}

    def list_ports(self, **filters: ty.Any) -> Resource:
        if (set(filters) != {'network_id', 'device_owner'} or
                filters['device_owner'] != DHCP_OWNER):
            return self._client.list_ports(**filters)
        return {'ports': self._select(
            'ports', 'network_id', {filters['network_id']},
            lambda port: {port['network_id']}, device_owner=DHCP_OWNER)}

    def list_networks(self, **filters: ty.Any) -> Resource:
        reply = self._client.list_networks(**filters)
        if 'fields' not in filters:
            # Whole networks have all that show_network() will be asked for.
            found = list(reply.get('networks', []))
            self._replies['networks'].append(
                ({network['id'] for network in found}, found))
        return reply

    def show_network(self, network_id: str, **params: ty.Any) -> Resource:
        fields = params.get('fields', ())
        fields = {fields} if isinstance(fields, str) else set(fields)
        if fields and fields.issubset(NETWORK_FIELDS):
            for network in self._select(
                'networks', 'id', {network_id},
                lambda port: {port['network_id']}, fields=list(NETWORK_FIELDS),
            ):
                if network['id'] == network_id:
                    return {'network': network}
        # A list leaves out a missing network silently. This raises the error.
        return self._client.show_network(network_id, **params)


def for_rebuild(client: neutron_client.Client, ports: Iterable[Resource],
                refresh_vif_id: str | None) -> BatchingClient:
    """Batch for all these ports, or else for the one that is refreshed."""
    return BatchingClient(client, [
        port for port in ports if refresh_vif_id in (None, port['id'])])


def prefer(client: BatchingClient | None,
           over: neutron_client.Client) -> neutron_client.Client:
    """Return the rebuild's client, if the caller is in a rebuild."""
    return client or over
