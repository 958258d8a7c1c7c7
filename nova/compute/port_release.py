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

"""Give back a port that an attach or a detach has left bound."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib

from neutronclient.common import exceptions as neutron_client_exc
from oslo_log import log as logging
from oslo_utils import excutils

from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import constants
from nova.network import neutron
from nova import objects

LOG = logging.getLogger(__name__)


def _is_bound_here(
    client: neutron.ClientWrapper, instance_uuid: str, host: str, port_id: str,
) -> bool:
    try:
        port = client.show_port(port_id)['port']
    except neutron_client_exc.PortNotFoundClient:
        return False
    return port['device_id'] == instance_uuid and (
        port.get(constants.BINDING_HOST_ID) or host) == host


def release(
    network_api: neutron.API, context: nova_context.RequestContext,
    instance_uuid: str, host: str, port_id: str, delete: bool = False,
) -> None:
    """Unbind or delete a port, unless it has been put to another use."""
    client = neutron.get_client(context, admin=True)
    if not _is_bound_here(client, instance_uuid, host, port_id):
        return
    if delete:
        client.delete_port(port_id)
        return
    network_api._unbind_ports(context, [port_id], client, client)
    # That call only logs its failure.
    if _is_bound_here(client, instance_uuid, host, port_id):
        raise exception.PortUpdateFailed(
            port_id=port_id, reason=_('It could not be unbound.'))


@contextlib.contextmanager
def if_binding_fails(
    network_api: neutron.API, context: nova_context.RequestContext,
    instance: objects.Instance, host: str, port_id: str | None,
) -> Iterator[None]:
    """Surround the binding of an attach, and free a port that it fails on.

    The network API deletes a port that it has created, but leaves the user's
    own port with the instance.
    """
    try:
        yield
    except exception.PortBindingFailed:
        with excutils.save_and_reraise_exception():
            try:
                if port_id:
                    release(network_api, context, instance.uuid, host, port_id)
                    # An event may have made a refresh cache it.
                    neutron.drop_from_cache(
                        network_api, context, instance, port_id)
            except Exception as exc:
                LOG.warning('Could not free port %(port)s: %(error)s',
                            {'port': port_id, 'error': exc}, instance=instance)
