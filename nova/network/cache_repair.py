# SPDX-License-Identifier: Apache-2.0

"""Let a detach find a port that the info cache has lost."""

from __future__ import annotations

from oslo_log import log as logging

from nova import context as nova_context
from nova.network import neutron
from nova import objects

LOG = logging.getLogger(__name__)


def restore_if_missing(
    network_api: neutron.API, context: nova_context.RequestContext,
    instance: objects.Instance, port_id: str,
) -> None:
    """Cache the port again if both Neutron and its row name the instance."""
    if any(vif['id'] == port_id for vif in instance.get_network_info()):
        return
    # A port with no row has had its VF and allocation freed. A detach would
    # free them again, at the cost of whoever has them now.
    row = objects.VirtualInterface.get_by_uuid(context, port_id)
    if row and row.instance_uuid == instance.uuid:
        LOG.warning('Looking for port %s, which the info cache has lost',
                    port_id, instance=instance)
        # Only the cache said who made the port. So take it for the user's.
        network_api.get_instance_nw_info(
            context, instance, refresh_vif_id=port_id, force_refresh=True,
            preexisting_port_ids=[
                each.uuid for each in
                objects.VirtualInterfaceList.get_by_instance_uuid(
                    context, instance.uuid)])
