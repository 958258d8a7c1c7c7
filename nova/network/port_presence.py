# SPDX-License-Identifier: Apache-2.0

"""Ask Neutron which ports exist. Nothing here writes, or waits for long."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
import contextlib
import typing as ty

from keystoneauth1 import exceptions as ks_exc
from keystoneauth1 import loading as ks_loading
from neutronclient.common import exceptions as neutron_client_exc

import nova.conf
from nova import context as nova_context
from nova import exception
from nova.network import constants
from nova.network import neutron

CONF = nova.conf.CONF

# Ids in one listing. Each takes 40 of the 8192 characters allowed in a URL.
BATCH_SIZE = 100
# The timeout of each request, in seconds. By default Nova's clients have none.
DEADLINE = 20
FIELDS = ('id', 'device_id', 'created_at', constants.BINDING_HOST_ID)

# As Neutron shows it.
Port = ty.Dict[str, ty.Any]


class NoAnswer(Exception):
    """Neutron did not say whether a port exists."""


class Ports:

    def __init__(self) -> None:
        self._client: neutron.ClientWrapper | None = None

    @contextlib.contextmanager
    def _neutron(self) -> Iterator[neutron.ClientWrapper]:
        try:
            # Reuse the client: each new one logs a deprecation warning.
            if self._client is None:
                client = neutron.get_client(
                    nova_context.get_admin_context(), admin=True)
                client.httpclient.session = (
                    ks_loading.load_session_from_conf_options(
                        CONF, nova.conf.neutron.NEUTRON_GROUP,
                        timeout=DEADLINE))
                # The client would retry a timeout, and multiply the deadline.
                client.httpclient.connect_retries = 0
                self._client = client
            yield self._client
        except (neutron_client_exc.NeutronClientException,
                ks_exc.ClientException, exception.NovaException) as exc:
            raise NoAnswer(repr(exc)) from exc

    def exists(self, port_id: str) -> bool:
        with self._neutron() as client:
            return neutron.port_exists(client, port_id)

    def matching(self, fields: Iterable[str],
                 **filters: str | list[str]) -> dict[str, Port]:
        with self._neutron() as client:
            listing = client.list_ports(fields=list(fields), **filters)
        return {port['id']: port for port in listing['ports']}

    def among(self, port_ids: Iterable[str],
              fields: Iterable[str] = FIELDS) -> dict[str, Port]:
        """Return those of the ports that Neutron lists, by id."""
        ids = sorted(set(port_ids))
        found: dict[str, Port] = {}
        # No ids must mean no request: an empty filter lists every port.
        for start in range(0, len(ids), BATCH_SIZE):
            found.update(
                self.matching(fields, id=ids[start:start + BATCH_SIZE]))
        return found
