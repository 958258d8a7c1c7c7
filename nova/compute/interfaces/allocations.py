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

"""Release the placement allocation of a port that is no longer in use.

What a deleted port asked for is lost with it. So instead of subtracting, this
works out what the instance's other ports need, and releases the surplus on
the providers that the port named. That is safe to repeat.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from collections.abc import Iterator
import typing as ty

from keystoneauth1 import loading as ks_loading
from oslo_log import log as logging

from nova.accelerator import cyborg
from nova.compute.interfaces import tasks
import nova.conf
from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import constants
from nova.network import neutron
from nova import objects
from nova.scheduler.client import report
from nova.virt import vif_records

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

# Bandwidth and packet rate.
PORT_RESOURCE_PREFIXES = ('NET_BW_', 'NET_PACKET_RATE_')


def _needs(
    port: dict[str, ty.Any],
) -> Iterator[tuple[str | None, dict[str, int]]]:
    """Yield the provider and the resources of each of a port's groups."""
    request = port[constants.RESOURCE_REQUEST] or {}
    placed = neutron.get_binding_profile(port).get(constants.ALLOCATION)
    if constants.REQUEST_GROUPS in request:
        providers = placed if isinstance(placed, dict) else {}
        for group in request[constants.REQUEST_GROUPS]:
            yield providers.get(group['id']), group['resources']
    elif request:
        yield placed if isinstance(placed, str) else None, request['resources']


def _providers(
    record: vif_records.Record, task: tasks.Task,
) -> set[str] | None:
    """Return the providers that the port named, or None if it may be any."""
    if task.allocation is not None:
        return set(task.allocation)
    vif = record.vif
    if vif is None:
        # Only an attach that was killed has resources and no VIF.
        return None if record.stage else set()
    placed = (vif['profile'] or {}).get(constants.ALLOCATION) or {}
    return {placed} if isinstance(placed, str) else set(placed.values())


def _balance(
    allocations: dict[str, ty.Any], held: list[tuple[str, str]],
    ports: list[dict[str, ty.Any]],
) -> dict[tuple[str, str], int]:
    """Return how much more is held than these ports need, if it differs."""
    # An admin gets the key even for a port that asks for nothing.
    if any(constants.RESOURCE_REQUEST not in port for port in ports):
        raise tasks.Wait(
            tasks.Cause.NEUTRON_UNKNOWN,
            _('Neutron did not say what the other ports need.'))
    needed: collections.Counter = collections.Counter()
    for port in ports:
        for provider, resources in _needs(port):
            # The port can name the source of a move that has just begun.
            provider = provider if provider in allocations else None
            for rc, amount in resources.items():
                needed[provider, rc] += amount
    # A need whose provider is not known is kept on each of them.
    spare = {
        (provider, rc): allocations[provider]['resources'][rc] -
        needed[provider, rc] - needed[None, rc] for provider, rc in held}
    return {key: amount for key, amount in spare.items() if amount}


class Allocations:

    def __init__(self, placement: report.SchedulerReportClient) -> None:
        self._placement = placement

    def release(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record, task: tasks.Task,
        neighbours: Callable[[], list[dict[str, ty.Any]]],
    ) -> None:
        """Release the port's bandwidth and packet rate.

        :param neighbours: fetches the instance's other ports from Neutron
        """
        providers = _providers(record, task)
        if providers == set():
            return
        consumer = self._placement.get_allocs_for_consumer(
            context, instance.uuid)
        held = [
            (provider, rc)
            for provider, allocation in consumer['allocations'].items()
            for rc in allocation['resources']
            if (providers is None or provider in providers) and
            rc.startswith(PORT_RESOURCE_PREFIXES) and not any(
                key.endswith(':' + rc) for key in instance.flavor.extra_specs)]
        if not held:
            return
        balance = _balance(consumer['allocations'], held, neighbours())
        surplus = {key: max(amount, 0) for key, amount in balance.items()}
        if task.allocation is not None:
            surplus = {
                (provider, rc): min(
                    amount, task.allocation[provider].get(rc, 0))
                for (provider, rc), amount in surplus.items()}
        # When a port's QoS policy changes, Neutron raises the allocation
        # first and commits the port after. In between it looks like surplus.
        elif balance and not task.seen_twice(
                (consumer['consumer_generation'], balance)):
            raise tasks.Wait(tasks.Cause.PLACEMENT_CHECK)
        self._subtract(context, instance, record.port_id, consumer, surplus)
        task.allocation = {}

    def release_accelerator(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str, arq_uuid: str,
    ) -> None:
        """Release the port's Cyborg request, and the one unit that it has."""
        # A teardown may have no user's token, and Cyborg no account.
        client = cyborg.get_client(nova_context.RequestContext(
            user_auth_plugin=ks_loading.load_auth_from_conf_options(
                CONF, nova.conf.neutron.NEUTRON_GROUP)))
        arqs = self._list_arqs(client, instance)
        if arq_uuid not in arqs:
            return
        provider = arqs.pop(arq_uuid)
        consumer = self._placement.get_allocs_for_consumer(
            context, instance.uuid)
        held = consumer['allocations'].get(provider, {}).get('resources', {})
        others = list(arqs.values()).count(provider)
        # With several classes there, nothing says which one is the port's.
        if len(held) == 1 and sum(held.values()) > others:
            self._subtract(context, instance, port_id, consumer,
                           {(provider, rc): 1 for rc in held})
        client.delete_arqs_by_uuid([arq_uuid])
        # That call only logs its failure.
        if arq_uuid in self._list_arqs(client, instance):
            raise exception.AcceleratorRequestOpFailed(
                op='delete', msg=_('Cyborg still has %s.') % arq_uuid)

    def _list_arqs(
        self, client: cyborg._CyborgClient, instance: objects.Instance,
    ) -> dict[str, str]:
        """Return the provider of each of the instance's requests."""
        # Not get_arqs_for_instance(), for which "none" is an error too.
        response, error = client._call_cyborg(
            'get', client.ARQ_URL, params={'instance': instance.uuid})
        if error:
            raise exception.AcceleratorRequestOpFailed(op='get', msg=error)
        return {arq['uuid']: arq['device_rp_uuid']
                for arq in response.json()['arqs']}

    def _subtract(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str, consumer: dict[str, ty.Any],
        amounts: dict[tuple[str, str], int],
    ) -> None:
        if not any(amounts.values()):
            return
        LOG.info('Releasing the allocation of port %(port)s: %(amounts)s',
                 {'port': port_id, 'amounts': amounts}, instance=instance)
        allocations = consumer['allocations']
        for (provider, rc), amount in amounts.items():
            resources = allocations[provider]['resources']
            resources[rc] -= amount
            if not resources[rc]:
                del resources[rc]
            if not resources:
                del allocations[provider]
        # The consumer generation makes this fail if anyone wrote meanwhile.
        if not self._placement.put_allocations(
                context, instance.uuid, consumer):
            raise exception.AllocationUpdateFailed(
                consumer_uuid=instance.uuid, error=_('Placement refused it.'))
