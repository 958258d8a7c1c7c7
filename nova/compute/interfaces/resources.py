# SPDX-License-Identifier: Apache-2.0

"""Release a deleted port's share of Placement, and its accelerator request.

What a deleted port asked for is lost with it. So instead of subtracting, this
works out what the instance's other ports need, and releases the surplus on
the providers that the port named. That is safe to repeat.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
import copy
import dataclasses
import functools
import time
import typing as ty

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import loading as ks_loading
import requests

from nova.accelerator import cyborg
from nova.compute.interfaces import plan
from nova.compute.interfaces import proof
from nova.compute.interfaces import state as collector_state
from nova.compute.interfaces import status
import nova.conf
from nova import context as nova_context
from nova.network import constants
from nova.network import model as network_model
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.scheduler.client import report

CONF = nova.conf.CONF

# Bandwidth and packet rate.
PORT_RESOURCE_PREFIXES = ('NET_BW_', 'NET_PACKET_RATE_')
NEEDS = ('id', constants.RESOURCE_REQUEST, constants.BINDING_PROFILE)
# When a port's QoS policy changes, Neutron raises the allocation first and
# commits the port after. In between, the raise looks like a surplus. So a
# surplus is released only once it has stayed the same for this many seconds.
SETTLING_TIME = 5

# By provider and resource class.
Amounts = ty.Dict[ty.Tuple[str, str], int]
# As Placement has them: {provider: {'resources': {class: amount}}}.
Allocations = ty.Dict[str, ty.Dict[str, ty.Dict[str, int]]]


class Consumer(ty.TypedDict):
    """The part that we read of Placement's answer about an instance."""

    allocations: Allocations
    consumer_generation: int


@dataclasses.dataclass(frozen=True)
class _Sighting:
    """A surplus, and since when it has been the same."""

    generation: int
    amounts: Amounts
    since: float = dataclasses.field(compare=False)


def providers(vif: network_model.VIF) -> set[str]:
    """Return the providers on which the port had an allocation."""
    placed = (vif['profile'] or {}).get(constants.ALLOCATION) or {}
    # It is one provider, or one for each of the port's request groups.
    return {placed} if isinstance(placed, str) else set(placed.values())


def _needs(
    port: port_presence.Port,
) -> Iterator[tuple[str | None, dict[str, int]]]:
    """Yield the provider and the resources of each of a port's groups."""
    # An admin gets the key even for a port that asks for nothing.
    if constants.RESOURCE_REQUEST not in port:
        raise plan.Wait(status.Cause.NEUTRON_UNKNOWN,
                        'Neutron did not say what the other ports need.')
    request = port[constants.RESOURCE_REQUEST] or {}
    placed = neutron.get_binding_profile(port).get(constants.ALLOCATION)
    if constants.REQUEST_GROUPS in request:
        by_group = placed if isinstance(placed, dict) else {}
        for group in request[constants.REQUEST_GROUPS]:
            yield by_group.get(group['id']), group['resources']
    elif request:
        yield placed if isinstance(placed, str) else None, request['resources']


def surplus(allocations: Allocations, held: Amounts,
            ports: Iterable[port_presence.Port]) -> Amounts:
    """Return how much more is held than these ports need."""
    needed: collections.Counter[tuple[str | None, str]] = collections.Counter()
    for port in ports:
        for provider, resources in _needs(port):
            # After a move, the port may still name the old host's provider.
            provider = provider if provider in allocations else None
            for rc, amount in resources.items():
                needed[provider, rc] += amount
    # A need whose provider is not known is kept on each of them.
    return {(provider, rc): amount - needed[provider, rc] - needed[None, rc]
            for (provider, rc), amount in held.items()}


def _with_deadline(adapter: ks_adapter.Adapter) -> ks_adapter.Adapter:
    """Return a copy of a client's adapter whose requests time out."""
    adapter = copy.copy(adapter)
    setattr(adapter, 'request', functools.partial(
        adapter.request, timeout=port_presence.DEADLINE, connect_retries=0))
    return adapter


def _checked(response: requests.Response) -> requests.Response:
    response.raise_for_status()
    return response


def _port_resources(consumer: Consumer, instance: objects.Instance,
                    on_providers: set[str]) -> Amounts:
    """Return what the instance holds there that only a port can ask for."""
    held = {}
    for provider in on_providers & consumer['allocations'].keys():
        resources = consumer['allocations'][provider]['resources']
        for rc, amount in resources.items():
            is_in_flavor = any(
                key.endswith(':' + rc) for key in instance.flavor.extra_specs)
            if rc.startswith(PORT_RESOURCE_PREFIXES) and not is_in_flavor:
                held[provider, rc] = amount
    return held


class Resources:

    def __init__(self, placement: report.SchedulerReportClient,
                 ports: port_presence.Ports,
                 state: collector_state.State) -> None:
        self._placement = placement
        self._ports = ports
        self._state = state
        # By instance and providers. Only the working thread uses it.
        self._sightings: dict[tuple[str, frozenset[str]], _Sighting] = {}

    def release_allocation(
        self, dead: proof.Dead, instance: objects.Instance,
        vif: network_model.VIF, others: dict[str, network_model.VIF | None],
    ) -> None:
        """:param others: the instance's other ports, with VIFs if known"""
        named = providers(vif)
        consumer = self._read(instance)
        held = _port_resources(consumer, instance, named)
        if not held:
            return
        listed = self._ports.matching(NEEDS, device_id=instance.uuid)
        listed.update(self._ports.among(set(others) - set(listed), NEEDS))
        for port_id, other in others.items():
            may_share_provider = other is None or providers(other) & named
            if port_id not in listed and may_share_provider:
                raise plan.Wait(status.Cause.PLACEMENT_CHECK,
                                'Port %s is missing too.' % port_id)

        spare = surplus(consumer['allocations'], held, listed.values())
        key = (instance.uuid, frozenset(named))
        if any(spare.values()):
            now = time.monotonic()
            sighting = _Sighting(consumer['consumer_generation'], spare, now)
            if self._sightings.get(key) != sighting:
                self._sightings[key] = sighting
            if now < self._sightings[key].since + SETTLING_TIME:
                raise plan.Wait(status.Cause.PLACEMENT_CHECK)
            self._subtract(dead, instance, consumer, spare)
        self._sightings.pop(key, None)

    def release_accelerator(self, dead: proof.Dead, instance: objects.Instance,
                            arq_uuid: str) -> None:
        """Release the port's Cyborg request, and the one unit that it has."""
        # There is no user's token here, and Nova has no account for Cyborg.
        client = cyborg.get_client(nova_context.RequestContext(
            user_auth_plugin=ks_loading.load_auth_from_conf_options(
                CONF, nova.conf.neutron.NEUTRON_GROUP)))
        # Not through the client's methods, which hide failures.
        adapter = _with_deadline(client._client)
        listing = _checked(adapter.get(
            client.ARQ_URL, params={'instance': instance.uuid})).json()
        arqs = {arq['uuid']: arq['device_rp_uuid'] for arq in listing['arqs']}
        if arq_uuid not in arqs:
            # Cyborg lists only its own project's to an account with no admin
            # role, and we cannot tell that from a request that is gone.
            raise plan.OutOfReach(
                'Cyborg does not show the request %s to the [neutron] '
                'account. If it still exists, delete it.' % arq_uuid)
        provider = arqs.pop(arq_uuid)
        consumer = self._read(instance)
        held = consumer['allocations'].get(provider, {}).get('resources', {})
        others = list(arqs.values()).count(provider)
        # With several classes there, nothing says which one is the port's.
        if len(held) == 1 and sum(held.values()) > others:
            self._subtract(
                dead, instance, consumer, {(provider, rc): 1 for rc in held})
        _checked(adapter.delete(client.ARQ_URL, params={'arqs': arq_uuid}))

    def _subtract(self, dead: proof.Dead, instance: objects.Instance,
                  consumer: Consumer, amounts: Amounts) -> None:
        # An attach allocates before it binds, which looks like a surplus. If
        # it began before this check, we stop here. If it begins after, it
        # changes the consumer generation, and Placement refuses our PUT.
        if not self._state.is_quiet(instance.uuid):
            raise plan.wait_for_operation()
        allocations = consumer['allocations']
        for (provider, rc), amount in amounts.items():
            resources = allocations[provider]['resources']
            resources[rc] -= max(amount, 0)
            if not resources[rc]:
                del resources[rc]
            if not resources:
                del allocations[provider]
        _checked(self._client().put(
            '/allocations/' + instance.uuid, data=consumer,
            version=report.CONSUMER_GENERATION_VERSION))

    def _read(self, instance: objects.Instance) -> Consumer:
        return _checked(self._client().get(
            '/allocations/' + instance.uuid,
            version=report.CONSUMER_GENERATION_VERSION)).json()

    def _client(self) -> report.SchedulerReportClient:
        client = copy.copy(self._placement)
        client._client = _with_deadline(client._client)
        return client
