# SPDX-License-Identifier: Apache-2.0

"""Find ports and guests that a move has left on different hosts.

In Neutron these look the same as a migration that is running or queued. So
Nova is asked whether the server is busy.
"""

from __future__ import annotations

from collections.abc import Collection
from collections.abc import Iterator
import functools
import shlex

from vifguard.audit import hypervisor
from vifguard.audit import identity
from vifguard.audit import look as looks
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import nova_api

# Neutron's default policy keeps an admin from changing a binding directly.
_AS_NOVA = "With Nova's [neutron] account, send Neutron"
_LEAVE_SERVER = 'Do not start, reboot or move the server.'


class Bindings:
    def __init__(
        self, me: identity.Identity, api: neutron.Neutron, nova: nova_api.Nova,
        libvirt: hypervisor.Hypervisor,
    ) -> None:
        self._me = me
        self._api = api
        self._nova = nova
        self._libvirt = libvirt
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

    def elsewhere(self, look: looks.Look) -> Iterator[model.Finding]:
        """Find guests on this host that have ports on another."""
        for guest in look.guests:
            bound = [
                port for port in look.owned[guest.uuid]
                if neutron.bound_host(port)]
            away = [port for port in bound if not self._me.holds(port)]
            if not away or guest.held:
                continue
            server = self._idle_server(guest.uuid)
            if server and self._me.is_named(server.host):
                for port in away:
                    yield self._port_elsewhere(guest, port, server.host)
            elif guest.running and all(map(self._me.has_left, bound)):
                yield _guest_elsewhere(guest, neutron.bound_host(away[0]))

    def _port_elsewhere(
        self, guest: model.Guest, port: neutron.Port, host: str,
    ) -> model.Finding:
        other = neutron.bound_host(port)
        if host in self._api.binding_hosts(port['id']):
            advice = (
                f'{_AS_NOVA} PUT /v2.0/ports/{port["id"]}/bindings/{host}/'
                f'activate. Then audit {other}.')
        else:
            advice = (
                f'openstack port set --host {shlex.quote(host)} {port["id"]}')
        if not guest.running:
            # Taking the port back would cut off a copy that runs over there.
            advice = f'Only if the guest does not run on {other}: {advice}'
        return model.Finding(
            model.Problem.PORT_ELSEWHERE, server=guest.uuid, name=guest.name,
            port=port['id'], mac=port['mac_address'], device='',
            detail=f'Port bound to {other}, though its server is here.',
            advice=advice, slow=True)

    def inactive(
        self, look: looks.Look, servers: Collection[str] | None,
    ) -> Iterator[model.Finding]:
        """Judge the inactive bindings on this host, of these servers or any.

        If nova-compute dies in a live migration, libvirt finishes the move
        alone. The guest then runs here, while Nova and the active binding
        still name the source. Only the inactive binding makes Nova refuse a
        second try, whose rollback would destroy the guest.
        """
        for port, host, server in self._unused_bindings(look, servers):
            guest = look.host.domain_with(port)
            nova_says_here = bool(server and self._me.is_named(server.host))
            if guest and (server is None or nova_says_here):
                continue  # That is port-disowned, or port-elsewhere.
            if server and guest:
                yield _guest_has_arrived(port, server, guest)
            elif server and nova_says_here:
                yield _guest_has_gone(port, server)
            else:
                yield _leftover(port, server, host, self._has_read(look, host))

    def _unused_bindings(
        self, look: looks.Look, servers: Collection[str] | None,
    ) -> Iterator[tuple[neutron.Port, str, nova_api.Server | None]]:
        """Yield the ports with an inactive binding here that no move uses.

        With each come the binding's host, and its server if it has one.
        """
        names = {self._me.name}
        names.update(
            neutron.bound_host(port) for port in look.ports
            if self._me.holds(port))
        # Neutron shows a port's active binding, but filters by all of them.
        # So one listing does the work of a request for each port.
        for port in self._api.ports_bound_on(names):
            uuid = port['device_id'].lower()
            if 'binding:host_id' not in port or self._me.holds(port):
                continue
            if servers is not None and uuid not in servers:
                continue
            server = None
            if uuid:
                if not port['device_owner'].startswith('compute:'):
                    continue
                server = self._idle_server(uuid)
                if server is None:
                    continue
            if host := self._me.among(self._api.binding_hosts(port['id'])):
                yield port, host, server

    def _has_read(self, look: looks.Look, host: str) -> bool:
        """Tell whether the libvirt that we read is this host's.

        The host's name may have come from a nova.conf of another machine.
        """
        if identity.same_host(self._libvirt_hostname, host):
            return True
        running = {
            uuid for uuid, guest in look.host.guests.items() if guest.running}
        return any(
            port['device_id'].lower() in running and self._me.holds(port)
            for port in [*look.ports, *look.ports_of_other_guests()])

    @functools.cached_property
    def _libvirt_hostname(self) -> str:
        return self._libvirt.hostname()


def _about_binding(
    problem: model.Problem, port: neutron.Port, server: nova_api.Server | None,
    detail: str, advice: str,
) -> model.Finding:
    return model.Finding(
        problem, server=port['device_id'].lower(),
        name=server.name if server else '', port=port['id'],
        mac=port['mac_address'], device='', detail=detail, advice=advice,
        slow=True)


def _leftover(
    port: neutron.Port, server: nova_api.Server | None, host: str,
    has_read_host: bool,
) -> model.Finding:
    detail = (
        'Inactive binding that no move uses. A live migration to this host '
        'would fail.')
    if has_read_host:
        detail += ' No guest here has the port.'
        advice = f'{_AS_NOVA} DELETE /v2.0/ports/{port["id"]}/bindings/{host}'
    else:
        advice = (
            f'Keep the binding for now: the guest may be running on {host}, '
            f'and nothing shows that the audit read the libvirt of that host. '
            f'Look for the guest there with virsh list --all --uuid.')
    return _about_binding(
        model.Problem.BINDING_LEFTOVER, port, server, detail, advice)


def _guest_has_arrived(
    port: neutron.Port, server: nova_api.Server, guest: model.Guest,
) -> model.Finding:
    state = 'runs' if guest.running else 'is defined'
    return _about_binding(
        model.Problem.MOVE_UNFINISHED, port, server,
        f'The guest {state} here, but its binding here is inactive, and Nova '
        f'has the server on {server.host or "no host"}.',
        f'Keep the binding: without it, another live migration would destroy '
        f'this guest, which may be the only copy. {_LEAVE_SERVER} If it is '
        f"the only copy, correct the server's host in Nova, and audit again.")


def _guest_has_gone(
    port: neutron.Port, server: nova_api.Server,
) -> model.Finding:
    other = neutron.bound_host(port) or 'the other hosts'
    return _about_binding(
        model.Problem.MOVE_UNFINISHED, port, server,
        'Nova has the server here, but its guest is not here, and its binding '
        'here is inactive.',
        f'Keep the binding. {_LEAVE_SERVER} Look for the guest on {other}.')


def _guest_elsewhere(guest: model.Guest, other: str) -> model.Finding:
    return model.Finding(
        model.Problem.GUEST_ELSEWHERE, server=guest.uuid, name=guest.name,
        port='', mac='', device=guest.domain,
        detail=f'Running guest whose ports are on {other}.',
        # If a move failed half-way, this may be the only copy. Do not advise
        # undefine: Nova needs the domain to find an evacuated guest's files.
        advice=(
            f'Only if it also runs on {other}, end this copy: virsh destroy '
            f'{shlex.quote(guest.domain)}. After an evacuation, nova-compute '
            f'removes the rest when it starts.'))
