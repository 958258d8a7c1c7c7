# SPDX-License-Identifier: Apache-2.0

"""What --delete does: cut off untagged zombies, and delete unused OVS ports.

Each step checks its port again, since the findings are some seconds old.
"""

from __future__ import annotations

from collections.abc import Callable
import dataclasses

from vifguard.audit import deadline
from vifguard.audit import devices
from vifguard.audit import host as host_view
from vifguard.audit import identity
from vifguard.audit import model
from vifguard.audit import neutron
from vifguard.audit import switch
from vifguard.audit import text
from vifguard import errors

_DELETABLE = (model.Problem.OVS_LEFTOVER, model.Problem.OVS_STALE)
# A leftover is cut off too, in case its tap is in use and so has to stay.
_MAY_BE_UNTAGGED = (model.Problem.OVS_UNTAGGED, model.Problem.OVS_LEFTOVER)


@dataclasses.dataclass
class Cleanup:
    report: model.Report
    me: identity.Identity
    api: neutron.Neutron
    ovsdb: switch.Switch
    read_host: Callable[[], host_view.Host]
    progress: Callable[[str], None]
    # Whether --connect or --ovsdb names another machine.
    remote: bool

    def run(self) -> None:
        """Act on the report's findings, and note each outcome in it."""
        try:
            self._cut_off_untagged()
            self._delete_unused()
        except deadline.Expired as exc:
            # A daemon hangs, so the remaining ports would time out too.
            self.report.fail(f'Stopped the clean-up. {exc}')

    def _cut_off_untagged(self) -> None:
        suspects = {
            each.port: each for each in self.report.findings
            if each.problem in _MAY_BE_UNTAGGED}
        if not suspects:
            return
        for plug in self.ovsdb.plugs():
            finding = suspects.get(plug.port_id)
            if finding is None or plug.wiring is not model.Wiring.UNTAGGED:
                continue
            done = self._attempt('cut off', plug, self._cut_off_if_missing)
            if done and finding.problem is model.Problem.OVS_UNTAGGED:
                self.report.mark(finding, model.Outcome.CUT_OFF)

    def _delete_unused(self) -> None:
        suspects = {
            (each.device, each.port): each for each in self.report.findings
            if each.problem in _DELETABLE}
        if not suspects:
            return
        # Read the host again: while we waited for Neutron, Nova may have
        # defined a domain that uses one of these OVS ports.
        for plug in self.read_host().unused_plugs():
            finding = suspects.get((plug.name, plug.port_id))
            if finding is None:
                continue
            is_stale = finding.problem is model.Problem.OVS_STALE
            step = self._delete_if_stale if is_stale else self._delete
            if self._attempt('delete', plug, step):
                self.report.mark(finding, model.Outcome.DELETED)

    def _attempt(
        self, verb: str, plug: model.Plug, step: Callable[[model.Plug], bool],
    ) -> bool:
        """Return whether a step was done. Its failure stops no other."""
        self.progress(f'Trying to {verb} {plug.name}')
        try:
            return step(plug)
        except deadline.Expired:
            raise
        except errors.Error as exc:
            self.report.fail(f'Did not {verb} {text.cause(plug.name)}. {exc}')
            return False

    def _cut_off_if_missing(self, plug: model.Plug) -> bool:
        # This needs no proof of a delete. The port has never worked, and the
        # OVS agent wires it if it returns to Neutron.
        if self.api.confirm(plug.port_id) is not None:
            return False
        return self.ovsdb.cut_off(plug)

    def _delete(self, plug: model.Plug) -> bool:
        # Remove the OVS port last. If a device cannot be removed, the next
        # audit finds it again only through that port.
        devices.remove(plug)
        self.ovsdb.remove(plug)
        return True

    def _delete_if_stale(self, plug: model.Plug) -> bool:
        """Delete an OVS port if its port is still on another host.

        The port exists, so a mistake would cut off a guest. Given host A's
        libvirt and host B's OVSDB, all of B's healthy ports look stale.
        """
        if self.remote:
            raise errors.Error(
                'Delete a stale port on the host itself, with no host in '
                '--connect or --ovsdb.')
        port = self.api.confirm(plug.port_id)
        if port is not None:
            if not self.me.has_left(port):
                return False
            owner = neutron.bound_host(port)
            if identity.same_host(self.ovsdb.hostname(), owner):
                raise errors.Error(
                    f'This OVSDB is that of {text.cause(owner)}.')
        return self._delete(plug)
