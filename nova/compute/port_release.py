# SPDX-License-Identifier: Apache-2.0

"""Give back the user's port when its binding fails in an attach."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib

from oslo_concurrency import lockutils

from nova import context as nova_context
from nova import exception
from nova.network import neutron
from nova import objects


@contextlib.contextmanager
def if_binding_fails(
    network_api: neutron.API, context: nova_context.RequestContext,
    instance: objects.Instance, port_id: str | None,
) -> Iterator[None]:
    """The network API deletes a port that it made, but leaves this one."""
    try:
        yield
    except exception.PortBindingFailed:
        with contextlib.suppress(exception.NovaException):
            port = port_id and network_api.show_port(context, port_id)['port']
            if port and port['device_id'] == instance.uuid:
                network_api._unbind_ports(
                    context, [port_id], neutron.get_client(context))
                # A network-changed event may have cached it.
                with lockutils.lock('refresh_cache-%s' % instance.uuid):
                    network_api.remove_cached_vif(context, instance, port)
        raise
