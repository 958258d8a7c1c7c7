# SPDX-License-Identifier: Apache-2.0

"""Ask Neutron about ports."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Iterator
import contextlib
import re
import typing as ty

from keystoneauth1 import exceptions as ks_exc
from neutronclient.common import exceptions as neutron_exc
from neutronclient.v2_0 import client as neutron_client

from vifguard.audit import text
from vifguard import errors

#: A listing leaves out the fields that were not asked for, and Neutron hides
#: most of the binding from an account that is no admin.
Port = ty.TypedDict('Port', {
    'id': str,
    'device_id': str,
    'device_owner': str,
    'mac_address': str,
    'revision_number': int,
    'binding:host_id': ty.Optional[str],
    'binding:vif_type': str,
    'binding:vnic_type': str,
    'binding:profile': ty.Optional[ty.Dict[str, object]],
    'binding:vif_details': ty.Optional[ty.Dict[str, object]],
}, total=False)
T = ty.TypeVar('T')

_BRIEF_FIELDS = (
    'id', 'device_id', 'device_owner', 'mac_address', 'binding:host_id')
_FIELDS = (
    *_BRIEF_FIELDS, 'binding:vif_type', 'binding:vnic_type', 'binding:profile',
    'binding:vif_details')
_NO_SERVER = '00000000-0000-0000-0000-000000000000'
# Values in one listing. An id takes 47 of the 8192 characters of a URL.
_BATCH_SIZE = 100


def bound_host(port: Port) -> str:
    """Return the host of the active binding, or '' if none is shown."""
    return port.get('binding:host_id') or ''


def is_migrating(port: Port) -> bool:
    return bool((port.get('binding:profile') or {}).get('migrating_to'))


def _unless_port_is_gone(request: Callable[[], T]) -> T | None:
    """Make a request about one port, and return None if there is none."""
    try:
        return request()
    except neutron_exc.PortNotFoundClient:
        # Do not catch any 404: a proxy or a wrong URL gives one too.
        return None


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except errors.Error:
        raise
    except (ks_exc.Unauthorized, neutron_exc.Unauthorized) as exc:
        raise errors.Error(
            f'The credentials for Neutron were refused: {text.cause(exc)}')
    except (KeyError, TypeError, neutron_exc.MalformedResponseBody):
        raise errors.Error(
            "Cannot ask Neutron: the reply is not Neutron's. Check the "
            "endpoint.")
    except Exception as exc:
        # Cut the URL's long query, or the shortened message has no cause.
        cause = text.cause(re.sub(r'\?\S{80,}', '', str(exc)) or exc)
        # Drop the original error, or --debug would show a URL's password.
        raise errors.Error(f'Cannot ask Neutron: {cause}') from None


class Neutron:
    def __init__(
        self, client: neutron_client.Client, progress: Callable[[str], None],
    ) -> None:
        self._client = client
        self._progress = progress

    def ports_of(self, servers: Iterable[str]) -> list[Port]:
        # Ask even on an empty host, so that bad credentials show there too.
        return self._list('device_id', sorted(servers) or [_NO_SERVER])

    def ports_with(self, macs: Iterable[str]) -> list[Port]:
        return self._list('mac_address', sorted(macs))

    def ports_bound_on(self, hosts: Iterable[str]) -> list[Port]:
        """Return the ports with a binding there, be it an inactive one."""
        return self._list('binding:host_id', sorted(hosts), _BRIEF_FIELDS)

    def ports_by_id(self, port_ids: Iterable[str]) -> dict[str, Port]:
        """List the ports. Call confirm() before believing one is missing."""
        return {
            port['id']: port for port in self._list('id', sorted(port_ids))}

    def confirm(self, port_id: str) -> Port | None:
        """Return the port, or None if it is gone. In doubt, raise."""
        self._progress(f'Confirming port {port_id}')
        try:
            return _unless_port_is_gone(
                lambda: self._client.show_port(port_id)['port'])
        except Exception as exc:
            raise errors.Error(
                f'Cannot tell whether port {text.cause(port_id)} exists: '
                f'{text.cause(exc)}') from None

    def shows_provider(self, network_id: str) -> bool:
        """Tell whether Neutron shows the network's admin-only fields."""
        with _explained():
            try:
                network = self._client.show_network(network_id)['network']
            except (neutron_exc.NotFound, neutron_exc.Forbidden):
                return False
        # A network with several segments has these in place of the type.
        return bool(
            network.get('provider:network_type') or network.get('segments'))

    def agents_on(self, host: str) -> set[str]:
        """Return the ids of a host's agents, which only an admin sees."""
        with _explained():
            try:
                agents = self._client.list_agents(host=host)['agents']
            except (neutron_exc.NotFound, neutron_exc.Forbidden):
                return set()
            return {agent['id'] for agent in agents}

    def binding_hosts(self, port_id: str) -> set[str]:
        """Return where a port is bound: during a move, on two hosts."""
        with _explained():
            path = f'/ports/{port_id}/bindings'
            bindings = _unless_port_is_gone(
                lambda: self._client.get(path)['bindings'])
            return {binding['host'] for binding in bindings or ()}

    def _list(
        self, field: str, values: list[str],
        fields: tuple[str, ...] = _FIELDS,
    ) -> list[Port]:
        ports: list[Port] = []
        # No values must mean no request: an empty filter lists every port.
        for start in range(0, len(values), _BATCH_SIZE):
            self._progress(f'Asking Neutron: {start} of {len(values)}')
            with _explained():
                ports += self._client.list_ports(
                    fields=list(fields),
                    **{field: values[start:start + _BATCH_SIZE]})['ports']
        return ports
