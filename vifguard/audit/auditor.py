# SPDX-License-Identifier: Apache-2.0

"""Run an audit: look, look again, and delete if told to."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Sequence
import contextlib
import dataclasses
import time
import typing as ty

from vifguard.audit import bindings as binding_checks
from vifguard.audit import compare
from vifguard.audit import deadline
from vifguard.audit import devices
from vifguard.audit import host as host_view
from vifguard.audit import hypervisor
from vifguard.audit import identity
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import switch
from vifguard.audit import text
from vifguard import errors

# An attach binds the port, and adds the NIC only after more calls to Neutron.
# This many waits of the default --settle (5 s) match Nova's RPC timeout.
_SLOW_WAITS = 12

_NO_WITNESS = (
    'Cannot tell which ports are gone: Neutron shows no admin-only field of '
    'any port or network of this host, and no agent that vouches for it. It '
    'may be the wrong Neutron, or the account may lack admin rights.')
_DELETABLE = (model.Problem.OVS_LEFTOVER, model.Problem.OVS_STALE)


@dataclasses.dataclass
class Report:
    servers: int = 0
    nics: int = 0
    plugs: int = 0
    findings: list[model.Finding] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    # Why the findings may be incomplete, or why a --delete failed.
    failures: list[str] = dataclasses.field(default_factory=list)

    def fail(self, reason: str) -> None:
        if reason not in self.failures:
            self.failures.append(reason)


@dataclasses.dataclass
class Auditor:
    me: identity.Identity
    libvirt: hypervisor.Hypervisor
    ovsdb: switch.Switch | None
    # Whether the user named the OVSDB, so that its absence is an error.
    ovsdb_required: bool
    api: neutron.Neutron
    bindings: binding_checks.Bindings
    settle: float
    progress: Callable[[str], None]
    # Whether --connect or --ovsdb names another machine.
    remote: bool = False
    # Wraps each sleep, so that a fleet audit can read another host meanwhile.
    idle: Callable[[], ty.ContextManager[None]] = contextlib.nullcontext
    report: Report = dataclasses.field(default_factory=Report)

    def run(self, names: Sequence[str], delete: bool) -> Report:
        """Audit the named servers, or the whole host if none is named."""
        report = self.report
        ovsdb_expected = self.ovsdb is not None
        host = self._read_host()
        servers = host.select(names) if names else host.servers()
        look = compare.Look(host, servers, self.api, self.me)
        report.servers = len(look.guests)
        report.nics = sum(len(guest.nics) for guest in look.guests)
        report.plugs = sum(plug.server in servers for plug in host.plugs)

        if self.ovsdb is None and ovsdb_expected and any(
                port.get('binding:vif_type') == 'ovs' for port in look.ports):
            report.fail(
                "Cannot tell whether OVS ports are left over: this host's "
                "servers use OVS. Give its address with --ovsdb.")
        suspects = self._suspects(look, servers if names else None)
        if not (look.knows_host or report.failures):
            report.notes.append(
                f'Neutron knows no host {text.cause(self.me.name)}, so '
                f'servers and ports that have moved away were not looked for.')
        del host, look  # Free their memory before the next look.

        report.findings = _spare_fragile_nics(sorted(
            self._lasting(suspects), key=lambda each: (
                each.server, each.mac, each.problem.value, each.device)))
        if self.bindings.obstacle:
            report.notes.append(
                f'Some ports have a binding on another host. Cannot ask Nova '
                f'whether they are moving: {self.bindings.obstacle}')
        if delete and not report.failures:
            self._delete_leftovers()
        return report

    def _read_host(self) -> host_view.Host:
        self.progress('Reading libvirt')
        guests = self.libvirt.guests()
        plugs = []
        if self.ovsdb:
            self.progress('Reading OVSDB')
            try:
                plugs = self.ovsdb.plugs()
            except switch.Absent as exc:
                if self.ovsdb_required:
                    raise
                self.ovsdb = None
                self.report.notes.append(f'{exc} Audited without OVS.')
            else:
                # OVSDB has answered once, so a later silence is an error.
                self.ovsdb_required = True
        return host_view.Host(guests, plugs)

    def _suspects(
        self, look: compare.Look, servers: Collection[str] | None,
    ) -> set[model.Finding]:
        suspects = {*look.untagged_plugs(), *look.duplicate_macs()}
        if not look.is_believable(self.ovsdb):
            self.report.fail(_NO_WITNESS)
            return suspects
        suspects.update(
            look.stray_nics(), look.unused_plugs(), look.missing_nics(),
            look.mismatches(),
            look.missing_plugs(self.ovsdb) if self.ovsdb else ())
        if look.knows_host:
            suspects.update(
                self.bindings.elsewhere(look),
                self.bindings.leftovers(look, servers))
        return suspects

    def _lasting(self, suspects: set[model.Finding]) -> set[model.Finding]:
        """Keep the suspects that outlast an attach, detach or move."""
        slow = {each for each in suspects if each.slow}
        suspects = suspects - slow
        for waits in range(_SLOW_WAITS, 1, -1):
            if not slow:
                break
            slow &= self._look_again(slow, waits)
        suspects |= slow
        if not suspects:
            return suspects
        latest = self._look_again(suspects, 1)
        return {each for each in latest if each in suspects}

    def _look_again(
        self, suspects: set[model.Finding], waits: int,
    ) -> set[model.Finding]:
        self.progress(
            f'Watching {text.count(len(suspects), "suspect")} for up to '
            f'{waits * self.settle:g} s')
        with self.idle():
            time.sleep(self.settle)
        servers = {each.server for each in suspects}
        return self._suspects(
            compare.Look(self._read_host(), servers, self.api, self.me),
            servers)

    def _delete_leftovers(self) -> None:
        findings = self.report.findings
        leftovers = {
            (each.device, each.port): index
            for index, each in enumerate(findings)
            if each.problem in _DELETABLE}
        if not leftovers or self.ovsdb is None:
            return
        # Read the host again: while we waited for Neutron, Nova may have
        # defined a domain that uses one of these OVS ports.
        for plug in self._read_host().unused_plugs():
            index = leftovers.get((plug.name, plug.port_id))
            if index is None:
                continue
            self.progress(f'Deleting {plug.name}')
            try:
                if (findings[index].problem is model.Problem.OVS_STALE and
                        not self._is_still_stale(plug, self.ovsdb)):
                    continue
                # Remove the OVS port last. If a device cannot be removed, the
                # next audit finds it again only through that port.
                devices.remove(plug)
                self.ovsdb.remove(plug)
            except errors.Error as exc:
                self.report.fail(
                    f'Did not delete {text.cause(plug.name)}. {exc}')
                if isinstance(exc, deadline.Expired):
                    return  # OVSDB hangs, so the rest would time out too.
            else:
                findings[index] = dataclasses.replace(
                    findings[index], deleted=True)

    def _is_still_stale(self, plug: model.Plug, ovsdb: switch.Switch) -> bool:
        """Check again that the port is on another host, before a delete.

        The port still exists, so a mistake would cut off a guest. Given host
        A's libvirt and host B's OVSDB, all of B's healthy ports look stale.
        """
        if self.remote:
            raise errors.Error(
                'Delete a stale port on the host itself, with no host in '
                '--connect or --ovsdb.')
        port = self.api.confirm(plug.port_id)
        if port is None:
            return True
        if not self.me.has_left(port):
            return False
        owner = port['binding:host_id']
        if identity.same_host(ovsdb.hostname(), owner):
            raise errors.Error(f'This OVSDB is that of {text.cause(owner)}.')
        return True


def _spare_fragile_nics(findings: list[model.Finding]) -> list[model.Finding]:
    """Add a warning to each remedy whose reboot would lose a working NIC."""
    fragile = {each.server: each.port for each in findings if each.fragile}
    return [
        dataclasses.replace(each, advice=(
            f'A reboot would lose the working NIC of port '
            f'{fragile[each.server]}, so see to that first. {each.remedy}'))
        if (each.server in fragile and not each.fragile and
            'hard-reboot' in each.remedy.lower())
        else each for each in findings]
