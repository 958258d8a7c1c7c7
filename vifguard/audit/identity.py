# SPDX-License-Identifier: Apache-2.0

"""Tell the audited host from the other hosts that Neutron names."""

from __future__ import annotations

from collections.abc import Iterable

from vifguard.audit import neutron


def same_host(one: str, other: str) -> bool:
    """Compare two names, either of which may lack its domain."""
    short, full = sorted((one.lower(), other.lower()), key=len)
    return short in (full, full.partition('.')[0])


class Identity:
    """The host's name, which is a guess until Nova or Neutron confirms it."""

    def __init__(self, name: str, listed: bool, api: neutron.Neutron) -> None:
        """:param listed: whether the name is from Nova's list of hosts"""
        self.name = name
        self.listed = self._confirmed = listed
        self._api = api
        self._agents: set[str] | None = None

    def agents(self) -> set[str]:
        if self._agents is None:
            self._agents = self._api.agents_on(self.name)
        return self._agents

    def confirm(self, ports: Iterable[neutron.Port]) -> bool:
        """Look for the name on these ports, and then among the agents."""
        self._confirmed = (
            self._confirmed or any(map(self.holds, ports)) or
            bool(self.agents()))
        return self._confirmed

    def is_named(self, host: str) -> bool:
        return same_host(self.name, host)

    def holds(self, port: neutron.Port) -> bool:
        """Tell whether the port's active binding is on this host."""
        return self.is_named(neutron.bound_host(port))

    def has_left(self, port: neutron.Port) -> bool:
        """Tell whether a port is on another host, with no binding here."""
        if (not neutron.bound_host(port) or self.holds(port) or
                neutron.is_migrating(port)):
            return False
        # A live migration binds the port to its target before it plugs it
        # there, and sets migrating_to only afterwards.
        hosts = self._api.binding_hosts(port['id'])
        return bool(hosts) and not self.among(hosts)

    def among(self, hosts: Iterable[str]) -> str:
        """Return this host's name as the list spells it, or ''."""
        return next((host for host in hosts if self.is_named(host)), '')
