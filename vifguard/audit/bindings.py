# SPDX-License-Identifier: Apache-2.0

"""Find ports and guests that a move has left on different hosts.

In Neutron these look the same as a migration that is running or queued. So
Nova is asked whether the server is busy.
"""

from __future__ import annotations

from collections.abc import Collection
from collections.abc import Iterator
import shlex

from vifguard.audit import compare
from vifguard.audit import identity
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import nova_api

# Neutron's default policy keeps an admin from changing a binding directly.
_AS_NOVA = "With Nova's [neutron] account, send Neutron"


class Bindings:
    def __init__(
        self, me: identity.Identity, api: neutron.Neutron, nova: nova_api.Nova,
    ) -> None:
        self._me = me
        self._api = api
        self._nova = nova
        # Why Nova could not be asked, if it could not.
        self.obstacle = ''

    def _idle_server(self, uuid: str) -> nova_api.Server | None:
        if self.obstacle:
            return None  # Nova failed once. Do not wait for it again.
        try:
            server = self._nova.server(uuid)
        except nova_api.Unavailable as exc:
            self.obstacle = str(exc)
            return None
        return server if server and not server.busy else None

    def elsewhere(self, look: compare.Look) -> Iterator[model.Finding]:
        """Find guests on this host that have ports on another."""
        for guest in look.guests:
            bound = [
                port for port in look.owned[guest.uuid]
                if port.get('binding:host_id')]
            away = [port for port in bound if not self._me.holds(port)]
            if not away or guest.held:
                continue
            server = self._idle_server(guest.uuid)
            if server and self._me.among([server.host]):
                for port in away:
                    yield self._port_elsewhere(guest, port, server.host)
            elif guest.running and all(map(self._me.has_left, bound)):
                yield _guest_elsewhere(guest, away[0]['binding:host_id'])

    def _port_elsewhere(
        self, guest: model.Guest, port: neutron.Port, host: str,
    ) -> model.Finding:
        if host in self._api.binding_hosts(port['id']):
            advice = (
                f'{_AS_NOVA} PUT /v2.0/ports/{port["id"]}/bindings/{host}/'
                f'activate. Then audit {port["binding:host_id"]}.')
        else:
            advice = (
                f'openstack port set --host {shlex.quote(host)} {port["id"]}')
        return model.Finding(
            model.Problem.PORT_ELSEWHERE, guest.uuid, port['id'],
            port['mac_address'], '', guest.name,
            f'Port bound to {port["binding:host_id"]}, though its server is '
            f'here.', advice=advice, slow=True)

    def leftovers(
        self, look: compare.Look, servers: Collection[str] | None,
    ) -> Iterator[model.Finding]:
        """Find inactive bindings on this host, of these servers or of any.

        Neutron shows a port's active binding, but filters by all of them. So
        one listing does the work of a request for each port.
        """
        names = {self._me.name} | {
            port['binding:host_id'] for port in look.ports
            if self._me.holds(port)}
        here = {guest.uuid for guest in look.guests}
        for port in self._api.ports_bound_on(names):
            uuid = port['device_id'].lower()
            if (self._me.holds(port) or 'binding:host_id' not in port or
                    uuid in here or
                    servers is not None and uuid not in servers):
                continue
            server = None
            if uuid and not (
                    port['device_owner'].startswith('compute:') and
                    (server := self._idle_server(uuid))):
                continue
            if host := self._me.among(self._api.binding_hosts(port['id'])):
                yield model.Finding(
                    model.Problem.BINDING_LEFTOVER, uuid, port['id'],
                    port['mac_address'], '', server.name if server else '',
                    'Inactive binding that no move uses. A live migration to '
                    'this host would fail.',
                    advice=f'{_AS_NOVA} DELETE /v2.0/ports/{port["id"]}/'
                           f'bindings/{host}', slow=True)


def _guest_elsewhere(guest: model.Guest, other: str) -> model.Finding:
    return model.Finding(
        model.Problem.GUEST_ELSEWHERE, guest.uuid, '', '', guest.domain,
        guest.name, f'Running guest whose ports are on {other}.',
        # If a move failed half-way, this may be the only copy. Do not advise
        # undefine: Nova needs the domain to find an evacuated guest's files.
        advice=(
            f'Only if it also runs on {other}, end this copy: virsh destroy '
            f'{shlex.quote(guest.domain)}. After an evacuation, nova-compute '
            f'removes the rest when it starts.'))
