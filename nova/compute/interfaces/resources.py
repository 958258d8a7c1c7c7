# SPDX-License-Identifier: Apache-2.0

"""Release a deleted port's share of Placement, and its accelerator request.

What a deleted port asked for is lost with it. So instead of subtracting, this
works out what the instance's other ports need, and releases the surplus on
the providers that the port named. That is safe to repeat.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
import copy
import functools
import time
import typing as ty

from keystoneauth1 import loading as ks_loading

from nova.accelerator import cyborg
from nova.compute.interfaces import activity
from nova.compute.interfaces import plan
from nova.compute.interfaces import proof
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

Amounts = ty.Dict[ty.Tuple[str, str], int]


def providers(vif: network_model.VIF) -> set[str]:
    placed = (vif['profile'] or {}).get(constants.ALLOCATION) or {}
    return {placed} if isinstance(placed, str) else set(placed.values())


def _needs(
    port: port_presence.Port,
) -> Iterator[tuple[str | None, dict[str, int]]]:
    """Yield the provider and the resources of each of a port's groups."""
    # An admin gets the key even for a port that asks for nothing.
    if constants.RESOURCE_REQUEST not in port:
        raise plan.Wait(plan.Cause.NEUTRON_UNKNOWN,
                        'Neutron did not say what the other ports need.')
    request = port[constants.RESOURCE_REQUEST] or {}
    placed = neutron.get_binding_profile(port).get(constants.ALLOCATION)
    if constants.REQUEST_GROUPS in request:
        by_group = placed if isinstance(placed, dict) else {}
        for group in request[constants.REQUEST_GROUPS]:
            yield by_group.get(group['id']), group['resources']
    elif request:
        yield placed if isinstance(placed, str) else None, request['resources']


def surplus(allocations: dict[str, ty.Any], held: Amounts,
            ports: ty.Iterable[port_presence.Port]) -> Amounts:
    """Return how much more is held than these ports need."""
    needed: collections.Counter = collections.Counter()
    for port in ports:
        for provider, resources in _needs(port):
            # After a move, the port may still name the old host's provider.
            provider = provider if provider in allocations else None
            for rc, amount in resources.items():
                needed[provider, rc] += amount
    # A need whose provider is not known is kept on each of them.
    return {(provider, rc): amount - needed[provider, rc] - needed[None, rc]
            for (provider, rc), amount in held.items()}


def _with_deadline(adapter: ty.Any) -> ty.Any:
    """Return a copy of a client's adapter whose requests time out."""
    adapter = copy.copy(adapter)
    adapter.request = functools.partial(
        adapter.request, timeout=port_presence.DEADLINE)
    return adapter


def _checked(response: ty.Any) -> ty.Any:
    response.raise_for_status()
    return response


class Resources:

    def __init__(self, placement: report.SchedulerReportClient,
                 ports: port_presence.Ports,
                 operations: activity.Operations) -> None:
        self._placement = placement
        self._ports = ports
        self._operations = operations
        # By instance and providers: the last surplus, and since when.
        self._seen: dict[ty.Any, tuple[ty.Any, float]] = {}

    def release_allocation(
        self, dead: proof.Dead, instance: objects.Instance,
        vif: network_model.VIF, others: dict[str, network_model.VIF | None],
    ) -> None:
        """:param others: the instance's other ports, with VIFs if known"""
        named = providers(vif)
        consumer = self._call('get', instance).json()
        held = {
            (provider, rc): amount
            for provider, allocation in consumer['allocations'].items()
            for rc, amount in allocation['resources'].items()
            if provider in named and rc.startswith(PORT_RESOURCE_PREFIXES) and
            not any(key.endswith(':' + rc)
                    for key in instance.flavor.extra_specs)}
        if not held:
            return
        listed = self._ports.matching(NEEDS, device_id=instance.uuid)
        listed.update(self._ports.among(set(others) - set(listed), NEEDS))
        for port_id, other in others.items():
            if port_id not in listed and (
                    other is None or providers(other) & named):
                raise plan.Wait(plan.Cause.PLACEMENT_CHECK,
                                'Port %s is missing too.' % port_id)
        spare = surplus(consumer['allocations'], held, listed.values())
        key = (instance.uuid, frozenset(named))
        state = (consumer['consumer_generation'], spare)
        if any(spare.values()):
            if key not in self._seen or self._seen[key][0] != state:
                self._seen[key] = (state, time.monotonic())
            if time.monotonic() < self._seen[key][1] + SETTLING_TIME:
                raise plan.Wait(plan.Cause.PLACEMENT_CHECK)
            self._subtract(dead, instance, consumer, spare)
        self._seen.pop(key, None)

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
            return
        provider = arqs.pop(arq_uuid)
        consumer = self._call('get', instance).json()
        held = consumer['allocations'].get(provider, {}).get('resources', {})
        others = list(arqs.values()).count(provider)
        # With several classes there, nothing says which one is the port's.
        if len(held) == 1 and sum(held.values()) > others:
            self._subtract(
                dead, instance, consumer, {(provider, rc): 1 for rc in held})
        _checked(adapter.delete(client.ARQ_URL, params={'arqs': arq_uuid}))

    def _subtract(self, dead: proof.Dead, instance: objects.Instance,
                  consumer: dict[str, ty.Any], amounts: Amounts) -> None:
        # An attach allocates before it binds, which looks like a surplus. If
        # it began before this check, we stop here. If it begins after, it
        # changes the consumer generation, and Placement refuses our PUT.
        if not self._operations.is_quiet(instance.uuid):
            raise plan.Wait(plan.Cause.INTERFACE_BUSY)
        allocations = consumer['allocations']
        for (provider, rc), amount in amounts.items():
            resources = allocations[provider]['resources']
            resources[rc] -= max(amount, 0)
            if not resources[rc]:
                del resources[rc]
            if not resources:
                del allocations[provider]
        self._call('put', instance, data=consumer)

    def _call(self, method: str, instance: objects.Instance,
              **body: ty.Any) -> ty.Any:
        client = copy.copy(self._placement)
        client._client = _with_deadline(client._client)
        return _checked(getattr(client, method)(
            '/allocations/' + instance.uuid,
            version=report.CONSUMER_GENERATION_VERSION, **body))
