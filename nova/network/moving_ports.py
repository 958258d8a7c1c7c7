# SPDX-License-Identifier: Apache-2.0

"""Let a move go on without a port that is deleted under it."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import typing as ty

from neutronclient.common import exceptions as neutron_client_exc


@contextlib.contextmanager
def not_found_if_deleted(client: ty.Any, port_id: str) -> Iterator[None]:
    """Turn a failed request into PortNotFoundClient if its port is gone.

    Neutron gives that answer only if the port went before the request came.
    One that a delete overtakes can get a 500, or a 404 for a binding.

    :param client: An admin's, since a tenant cannot see every port.
    """
    try:
        yield
    except neutron_client_exc.PortNotFoundClient:
        raise
    except neutron_client_exc.NeutronClientException as failure:
        try:
            client.show_port(port_id)
        except neutron_client_exc.PortNotFoundClient:
            raise
        except Exception:
            raise failure
        raise


@contextlib.contextmanager
def unless_deleted(client: ty.Any, port_id: str) -> Iterator[None]:
    """Ignore the failure of a request if its port is gone."""
    with contextlib.suppress(neutron_client_exc.PortNotFoundClient):
        with not_found_if_deleted(client, port_id):
            yield
