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

"""Ask Neutron about ports, by the same rules as the fix."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Iterator
import contextlib
import types
import typing as ty

from keystoneauth1 import exceptions as ks_exc
from neutronclient.common import exceptions as neutron_exc

from vifguard.audit import text
from vifguard import errors
from vifguard import payload

Port = dict[str, ty.Any]

_FIELDS = [
    'id', 'device_id', 'device_owner', 'mac_address', 'binding:host_id',
    'binding:vif_type', 'binding:vnic_type', 'binding:profile']
_NO_SERVER = '00000000-0000-0000-0000-000000000000'


def _load_rules() -> ty.Any:
    """Load our own copy of the fix's module: this host's Nova may be stock."""
    path = payload.path('nova/network/port_presence.py')
    module = types.ModuleType('vifguard.audit.port_presence')
    # Not importlib, which would leave bytecode among the files we ship.
    exec(compile(path.read_bytes(), path, 'exec'), module.__dict__)
    return module


port_presence = _load_rules()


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
        # Unchained, or --debug would show the password in a URL.
        raise errors.Error(f'Cannot ask Neutron: {text.cause(exc)}') from None


class _Recorder:
    """A client that keeps the error which port_presence.check() only logs."""

    def __init__(self, client: ty.Any) -> None:
        self._client = client
        self.error: object = "the reply is not Neutron's"

    def show_port(self, port_id: str) -> ty.Any:
        try:
            return self._client.show_port(port_id)
        except Exception as exc:
            self.error = exc
            raise


class Neutron:
    def __init__(self, client: ty.Any, progress: Callable[[str], None]):
        self._client = client
        self._progress = progress

    def ports_of(self, servers: Iterable[str]) -> list[Port]:
        # Ask even on an empty host, so that bad credentials show there too.
        return self._list('device_id', sorted(servers) or [_NO_SERVER])

    def ports_with(self, macs: Iterable[str]) -> list[Port]:
        return self._list('mac_address', sorted(macs))

    def ports_by_id(self, port_ids: Iterable[str]) -> dict[str, Port]:
        with _explained():
            return dict(port_presence.list_ports(self._client, port_ids))

    def confirm(self, port_id: str, server: str) -> Port | None:
        """Return the port, or None if it is gone. In doubt, raise."""
        self._progress(f'Confirming port {port_id}')
        recorder = _Recorder(self._client)
        presence, port = port_presence.check(recorder, port_id, server)
        if presence is port_presence.Presence.UNKNOWN:
            raise errors.Error(
                f'Cannot tell whether port {text.cause(port_id)} exists: '
                f'{text.cause(recorder.error)}')
        return None if presence is port_presence.Presence.GONE else port

    def is_witness(
        self, ports: Iterable[Port] = (), network_id: str | None = None,
    ) -> bool:
        return bool(port_presence.has_witness(self._client, ports, network_id))

    def _list(self, field: str, values: list[str]) -> list[Port]:
        ports: list[Port] = []
        size = port_presence.BATCH_SIZE
        for start in range(0, len(values), size):
            self._progress(f'Asking Neutron: {start} of {len(values)}')
            with _explained():
                ports += self._client.list_ports(
                    fields=_FIELDS, **{field: values[start:start + size]},
                )['ports']
        return ports
