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

"""Forget the deleted ports of an instance that no compute host looks after.

nova-api drops the events of an offloaded instance, and a host that is down
handles none. The scheduler would then refuse the instance for good.
"""

from __future__ import annotations

from oslo_log import log as logging

from nova import context as nova_context
from nova.network import neutron
from nova.network import port_presence
from nova import objects

LOG = logging.getLogger(__name__)


def forget(
    network_api: neutron.API, context: nova_context.RequestContext,
    instance: objects.Instance,
) -> None:
    """Drop them from the info cache, as the new host's refresh would.

    That host finds the rest by the rows. This raises nothing.
    """
    try:
        cached = {vif['id'] for vif in instance.get_network_info()}
        if not cached:
            return
        client = neutron.get_client(context, admin=True)
        listed = port_presence.list_ports(client, cached)
        for vif in instance.get_network_info():
            if vif['id'] in listed:
                continue
            presence, _port = port_presence.check(
                client, vif['id'], instance.uuid)
            # The ports of an offloaded instance have no host to show, but
            # only the right Neutron lists any of them.
            if presence is port_presence.Presence.GONE and (
                    listed or port_presence.is_network_witness(
                        client, vif['network']['id'])):
                LOG.info('Forgetting deleted port %s', vif['id'],
                         instance=instance)
                neutron.drop_from_cache(
                    network_api, context, instance, vif['id'])
    except Exception as exc:
        LOG.warning('Could not check for deleted ports: %r', exc,
                    instance=instance)
