# SPDX-License-Identifier: Apache-2.0

"""Run an audit: look, look again, and clean up if told to."""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Sequence
import contextlib
import dataclasses
import pathlib
import time
import typing as ty

from vifguard.audit import bindings as binding_checks
from vifguard.audit import cleanup
from vifguard.audit import collector
from vifguard.audit import host as host_view
from vifguard.audit import hypervisor
from vifguard.audit import identity
from vifguard.audit import isolation as isolate_vif
from vifguard.audit import look as looks
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import nic_checks
from vifguard.audit import plug_checks
from vifguard.audit import switch
from vifguard.audit import text
from vifguard.audit import witness

# An attach binds the port, and adds the NIC only after more calls to Neutron.
# This many waits of the default --settle (5 s) match Nova's RPC timeout.
_SLOW_WAITS = 12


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
    # These two are known only on the host itself.
    state_folder: pathlib.Path | None = None
    isolation: isolate_vif.Isolation = isolate_vif.Isolation()
    # Wraps each sleep, so that a fleet audit can read another host meanwhile.
    idle: Callable[[], ty.ContextManager[None]] = contextlib.nullcontext
    report: model.Report = dataclasses.field(default_factory=model.Report)

    def run(self, names: Sequence[str], delete: bool) -> model.Report:
        """Audit the named servers, or the whole host if none is named."""
        report = self.report
        findings = self._lasting(self._first_look(names))
        report.findings = _spare_fragile_nics(sorted(findings, key=_order))
        self._add_notes(whole_host=not names)
        if delete and self.ovsdb and not report.failures:
            cleanup.Cleanup(
                report, self.me, self.api, self.ovsdb, self._read_host,
                self.progress, self.remote).run()
        return report

    def _first_look(self, names: Sequence[str]) -> set[model.Finding]:
        """Count what is on the host, and return the suspects."""
        report = self.report
        ovsdb_expected = self.ovsdb is not None
        host = self._read_host()
        servers = host.select(names) if names else host.servers()
        look = self._look_at(host, servers)
        report.servers = len(look.guests)
        report.nics = sum(len(guest.nics) for guest in look.guests)
        report.plugs = sum(1 for plug in host.plugs if plug.server in servers)

        uses_ovs = any(
            port.get('binding:vif_type') == 'ovs' for port in look.ports)
        if uses_ovs and ovsdb_expected and self.ovsdb is None:
            report.fail(
                "Cannot tell whether OVS ports are left over: this host's "
                "servers use OVS. Give its address with --ovsdb.")
        suspects = self._suspects(look, servers if names else None)
        if not (look.knows_host or report.failures):
            report.notes.append(
                f'Neutron knows no host {text.cause(self.me.name)}, so '
                f'servers and ports that have moved away were not looked for.')
        return suspects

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

    def _look_at(self, host: host_view.Host, servers: set[str]) -> looks.Look:
        return looks.Look(
            host, servers, self.api, self.me,
            collector.read(self.state_folder))

    def _suspects(
        self, look: looks.Look, servers: Collection[str] | None,
    ) -> set[model.Finding]:
        """Run every check. With no servers given, cover all bindings."""
        suspects = set(plug_checks.untagged_plugs(look))
        suspects.update(nic_checks.duplicate_macs(look))
        if not witness.is_believable(look, self.ovsdb):
            self.report.fail(witness.MISSING)
            return suspects
        suspects.update(nic_checks.stray_nics(look))
        suspects.update(nic_checks.missing_nics(look))
        suspects.update(nic_checks.mismatches(look))
        suspects.update(plug_checks.unused_plugs(look))
        if self.ovsdb:
            suspects.update(plug_checks.missing_plugs(look, self.ovsdb))
        if look.knows_host:
            suspects.update(self.bindings.elsewhere(look))
        suspects.update(self.bindings.inactive(look, servers))
        return suspects

    def _lasting(self, suspects: set[model.Finding]) -> set[model.Finding]:
        """Keep the suspects that outlast an attach, detach or move."""
        slow = {each for each in suspects if each.slow}
        quick = suspects - slow
        waits_left = _SLOW_WAITS
        while slow and waits_left > 1:
            slow &= self._look_again(slow, waits_left)
            waits_left -= 1
        suspects = quick | slow
        if not suspects:
            return suspects
        # Return the last look's own findings: their advice is the newest.
        latest = self._look_again(suspects, waits_left=1)
        return {each for each in latest if each in suspects}

    def _look_again(
        self, suspects: set[model.Finding], waits_left: int,
    ) -> set[model.Finding]:
        self.progress(
            f'Watching {text.count(len(suspects), "suspect")} for up to '
            f'{waits_left * self.settle:g} s')
        with self.idle():
            time.sleep(self.settle)
        servers = {each.server for each in suspects}
        look = self._look_at(self._read_host(), servers)
        return self._suspects(look, servers)

    def _add_notes(self, whole_host: bool) -> None:
        report = self.report
        if self.bindings.obstacle:
            report.notes.append(
                f'Some ports have a binding on another host. Cannot ask Nova '
                f'whether they are moving: {self.bindings.obstacle}')
        found_untagged = any(
            each.problem is model.Problem.OVS_UNTAGGED
            for each in report.findings)
        if advice := self.isolation.advice(found_untagged):
            report.notes.append(advice)
        if whole_host and not report.failures:
            unseen = collector.read(self.state_folder).ports_beyond(
                report.findings)
            if unseen:
                report.notes.append(
                    f'The collector lists {text.count(len(unseen), "port")} '
                    f'with no finding here. The audit does not check PCI '
                    f'claims or Placement: see vifguard pending.')


def _order(finding: model.Finding) -> tuple[str, ...]:
    return finding.server, finding.mac, finding.problem.value, finding.device


def _spare_fragile_nics(findings: list[model.Finding]) -> list[model.Finding]:
    """Add a warning to each remedy whose reboot would lose a working NIC."""
    fragile_ports = {
        each.server: each.port for each in findings if each.fragile}
    spared = []
    for finding in findings:
        port = fragile_ports.get(finding.server)
        reboots = 'hard-reboot' in finding.remedy.lower()
        if port and reboots and not finding.fragile:
            finding = dataclasses.replace(finding, advice=(
                f'A reboot would lose the working NIC of port {port}, so see '
                f'to that first. {finding.remedy}'))
        spared.append(finding)
    return spared
