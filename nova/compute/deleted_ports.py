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

"""Keep the NIC of a port deleted during its attach out of the guest."""

import contextlib
import threading
import typing as ty

from neutronclient.common import exceptions as neutron_client_exc
from oslo_concurrency import lockutils
from oslo_log import log as logging

from nova.compute import utils as compute_utils
from nova import context as nova_context
from nova import exception
from nova.network import model as network_model
from nova.network import neutron
from nova import objects
from nova.objects import fields

LOG = logging.getLogger(__name__)


def lock(uuid: str, port_id: str, blocking: bool = True) -> ty.ContextManager:
    """Return the lock that attach_interface and detach_interface hold."""
    return lockutils.lock(f'interface-{uuid}-{port_id}', blocking=blocking)


def lock_created_port(
    uuid: str, requested_port_id: ty.Optional[str], vif: network_model.VIF,
) -> ty.ContextManager:
    """Lock the port of an attach by network, which began with no port id."""
    if requested_port_id:
        return contextlib.nullcontext()
    return lock(uuid, vif['id'])


def handle_event(
    context: nova_context.RequestContext, instance: objects.Instance,
    port_id: str, network_info: network_model.NetworkInfo, remove: ty.Callable,
) -> None:
    """Call remove() under the port's lock, for network-vif-deleted."""
    # Take the VIF before any wait: a refresh drops a deleted port's VIF.
    for vif in [vif for vif in network_info if vif['id'] == port_id]:
        try:
            with lock(instance.uuid, port_id, blocking=False):
                _remove_unless_detached(context, instance, vif, remove)
        except lockutils.AcquireLockFailedException:
            # Waiting here would hold up the other events in the batch.
            _remove_later(context, instance, vif, remove)


def recheck(
    context: nova_context.RequestContext, instance: objects.Instance,
    host: str, vif: network_model.VIF, remove: ty.Callable,
) -> None:
    """End an attach: if its port is gone, fail and have the NIC removed."""
    # The event may be lost, or may have come before there was a NIC.
    try:
        # Not the network API's show_port(), which asks with the user's token.
        neutron.get_client(context, admin=True).show_port(vif['id'])
    except neutron_client_exc.PortNotFoundClient:
        _remove_later(context, instance, vif, remove)
        error = exception.PortNotFound(port_id=vif['id'])
        compute_utils.notify_about_instance_action(
            context, instance, host, exception=error,
            action=fields.NotificationAction.INTERFACE_ATTACH,
            phase=fields.NotificationPhase.ERROR)
        raise error
    except Exception as exc:
        # No other error, not even a proxy's 404, shows that the port is gone.
        LOG.warning('Could not recheck port %s, so it is taken to exist: %s',
                    vif['id'], exc, instance=instance)


def _remove_later(
    context: nova_context.RequestContext, instance: objects.Instance,
    vif: network_model.VIF, remove: ty.Callable,
) -> None:
    def remove_when_free() -> None:
        context.update_store()
        try:
            with lock(instance.uuid, vif['id']):
                _remove_unless_detached(context, instance, vif, remove)
        except Exception:
            LOG.exception('Could not remove the NIC of deleted port %s',
                          vif['id'], instance=instance)

    # Not in the default pool: a few slow guests would fill it and stop builds.
    threading.Thread(target=remove_when_free, daemon=False).start()


def _remove_unless_detached(
    context: nova_context.RequestContext, instance: objects.Instance,
    vif: network_model.VIF, remove: ty.Callable,
) -> None:
    # The batch's next event needs the cache as the API loaded it.
    instance = instance.obj_clone()
    with contextlib.suppress(Exception):  # In doubt, go by the event.
        compute_utils.refresh_info_cache_for_instance(context, instance)
        if (vif.get('profile') or {}).get('pci_slot'):
            if all(v['id'] != vif['id'] for v in instance.get_network_info()):
                row = objects.VirtualInterface.get_by_uuid(context, vif['id'])
                if row is None or row.instance_uuid != instance.uuid:
                    return  # A detach has freed its VF for another guest.
    remove(context, instance, vif['id'], [vif])
