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

"""Put ports that the info cache has lost back into it."""

from __future__ import annotations

from collections.abc import Collection

from oslo_concurrency import lockutils
from oslo_log import log as logging

from nova import context as nova_context
from nova.network import model as network_model
from nova.network import neutron
from nova import objects

LOG = logging.getLogger(__name__)

NOT_BOUND = (network_model.VIF_TYPE_UNBOUND,
             network_model.VIF_TYPE_BINDING_FAILED)


def restore(
    network_api: neutron.API, context: nova_context.RequestContext,
    instance: objects.Instance, port_ids: Collection[str],
    created_by_nova: Collection[str] = (),
) -> None:
    """Add those of the ports that Neutron has bound for the instance.

    Only the cache said who had made a port. So any but created_by_nova is
    taken for the user's, and will not be deleted with its interface.
    """
    with lockutils.lock('refresh_cache-%s' % instance.uuid):
        listed = network_api._get_instance_nw_info(
            context, instance, force_refresh=True, preexisting_port_ids=[
                port_id for port_id in port_ids
                if port_id not in created_by_nova])
        # The other entries stay as they are, listed or not.
        cached = {vif['id']: vif for vif in instance.get_network_info()}
        found = [vif['id'] for vif in listed
                 if vif['id'] in port_ids and vif['id'] not in cached and
                 vif['type'] not in NOT_BOUND]
        if not found:
            return
        LOG.warning('Putting ports %s back into the info cache', found,
                    instance=instance)
        # The listing is in the order of attachment, which the guest relies on.
        vifs = [cached.pop(vif['id'], vif) for vif in listed
                if vif['id'] in cached or vif['id'] in found]
        neutron.update_instance_cache_with_nw_info(
            network_api, context, instance,
            nw_info=network_model.NetworkInfo([*vifs, *cached.values()]))


def restore_if_missing(
    network_api: neutron.API, context: nova_context.RequestContext,
    instance: objects.Instance, port_id: str,
) -> None:
    """Let a detach find a port that Neutron says is the instance's."""
    if any(vif['id'] == port_id for vif in instance.get_network_info()):
        return
    try:
        client = neutron.get_client(context, admin=True)
        port = client.show_port(port_id)['port']
        if port['device_id'] != instance.uuid:
            return
        profile = neutron.get_binding_profile(port)
        if (profile.get('pci_slot') or profile.get('allocation')) and not (
                objects.VirtualInterface.get_by_uuid(context, port_id)):
            # Those were freed with the row. A detach would free them again,
            # at the cost of whoever has them now.
            network_api._unbind_ports(context, [port_id], client, client)
        else:
            restore(network_api, context, instance, [port_id])
    except Exception as exc:
        LOG.warning('Could not look for port %(port)s: %(error)r',
                    {'port': port_id, 'error': exc}, instance=instance)
