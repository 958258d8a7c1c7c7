# Only our members of Nova's network API. They are copied into it by name.
# SPDX-License-Identifier: Apache-2.0

from collections.abc import Callable
from collections.abc import Iterator
import contextlib

from neutronclient.common import exceptions as neutron_client_exc
from oslo_concurrency import lockutils

from nova.compute import utils as compute_utils
from nova import context as nova_context
from nova.network import model as network_model
from nova.network.neutron import ClientWrapper  # Nova's own
from nova.network.neutron import get_client  # Nova's own
from nova.network.neutron import LOG  # Nova's own
from nova.network.neutron import update_instance_cache_with_nw_info  # Nova's
from nova import objects


# series/04-race: what the lock and the recheck need of the network API

def port_exists(client: ClientWrapper, port_id: str) -> bool:
    """Ask neutron whether a port exists. Any other error is raised.

    :param client: An admin client, since a user cannot see every port.
    """
    try:
        client.show_port(port_id)
    except neutron_client_exc.PortNotFoundClient:
        # Not its parent NotFound, which a proxy or a wrong URL gives too.
        return False
    return True


class API:

    def is_port_deleted(
        self, context: nova_context.RequestContext, port_id: str,
    ) -> bool:
        """Return True only if neutron says that the port does not exist."""
        try:
            return not port_exists(get_client(context, admin=True), port_id)
        except Exception as exc:
            LOG.warning('Unable to check port %s: %s', port_id, exc)
            return False

    def remove_cached_vif(
        self,
        context: nova_context.RequestContext,
        instance: 'objects.Instance',
        port_id: str,
    ) -> None:
        """Drop one VIF from the info cache as the database has it now.

        The caller's copy of the cache may lack ports that were attached since
        it was loaded, so it is neither saved nor changed. A stand-in for the
        instance takes the fresh one.
        """
        instance = objects.Instance(
            uuid=instance.uuid, deleted=False,
            info_cache=objects.InstanceInfoCache(
                context, instance_uuid=instance.uuid,
                network_info=network_model.NetworkInfo()))
        with lockutils.lock('refresh_cache-%s' % instance.uuid):
            compute_utils.refresh_info_cache_for_instance(context, instance)
            cached = instance.get_network_info()
            others = network_model.NetworkInfo(
                vif for vif in cached if vif['id'] != port_id)
            if len(others) < len(cached):
                update_instance_cache_with_nw_info(
                    self, context, instance, nw_info=others)


# series/09-moving-ports, in a full install only

class MovingPortsClient:
    """An admin client for a move, which passes over a deleted port."""

    def __init__(self, client: ClientWrapper) -> None:
        self._client = client

    def __getattr__(self, name: str) -> 'Callable[..., dict]':
        return getattr(self._client, name)

    @contextlib.contextmanager
    def _unless_deleted(self, port_id: str) -> 'Iterator[None]':
        """Ignore the failure of a request if its port is gone.

        The failure itself does not tell. A request that the delete overtakes
        inside neutron can get a 500, or a 404 for the binding.
        """
        try:
            yield
        except neutron_client_exc.NeutronClientException as failure:
            try:
                is_deleted = not port_exists(self._client, port_id)
            except Exception:
                is_deleted = False
            if not is_deleted:
                raise failure
            LOG.info('Port %s was deleted, and the move goes on without it',
                     port_id)

    def update_port(
        self, port_id: str, *args: object, **kwargs: object,
    ) -> 'dict | None':
        with self._unless_deleted(port_id):
            return self._client.update_port(port_id, *args, **kwargs)
        return None

    def show_port_binding(
        self, port_id: str, *args: object, **kwargs: object,
    ) -> dict:
        with self._unless_deleted(port_id):
            return self._client.show_port_binding(port_id, *args, **kwargs)
        # As with an active binding, nothing is left to activate. The caller
        # would take a 404 to mean that no other port has a binding either.
        return {'binding': {'status': 'ACTIVE'}}

    def activate_port_binding(
        self, port_id: str, *args: object, **kwargs: object,
    ) -> 'dict | None':
        with self._unless_deleted(port_id):
            return self._client.activate_port_binding(port_id, *args, **kwargs)
        return None
