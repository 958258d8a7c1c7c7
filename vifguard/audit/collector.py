# SPDX-License-Identifier: Apache-2.0

"""What a full install's collector says of the ports that the audit finds."""

from __future__ import annotations

from collections.abc import Iterable
import pathlib

from vifguard.audit import model
from vifguard import errors
from vifguard.monitoring import causes
from vifguard.monitoring import service as services
from vifguard.monitoring import status_file


class Collector:
    """The host's collector at one moment."""

    def __init__(self, pending: Iterable[status_file.Pending] | None) -> None:
        """:param pending: None unless a collector is known to be running"""
        self._is_running = pending is not None
        self._pending = {each.port: each for each in pending or ()}

    def port_of(self, guest: model.Guest, nic: model.Nic) -> str:
        """Return the id of a NIC's port if it is pending, or else ''."""
        for each in self._pending.values():
            if nic.stem:
                matches = nic.stem == model.port_stem(each.port)
            else:
                matches = nic.mac == (each.mac or '').lower()
            if matches and each.server == guest.uuid:
                return each.port
        return ''

    def acts_on_proof(self, port_id: str) -> bool:
        """Tell whether the port has a proof that nothing holds back."""
        pending = self._pending.get(port_id)
        return bool(
            pending and pending.proof and pending.cause not in causes.BRAKES)

    def how_to_remove(self, port_id: str) -> str:
        """Return the remedy for the NIC of a deleted port."""
        if not self._is_running:
            return (
                'Hard-reboot the server. If the host has a full install, see '
                'vifguard pending there first.')
        pending = self._pending.get(port_id)
        if pending is None:
            return (
                'Run vifguard sweep --now and see vifguard pending, or '
                'hard-reboot the server.')
        if pending.proof:
            return (
                f'See vifguard pending: the collector has a proof '
                f'({pending.proof}), and waits with the cause '
                f'{pending.cause}. Or hard-reboot the server.')
        return (
            f'Run vifguard sweep --approve {port_id}, or hard-reboot the '
            f'server.')

    def ports_beyond(self, findings: Iterable[model.Finding]) -> set[str]:
        """Return the pending ports that none of these findings is about."""
        return set(self._pending) - {each.port for each in findings}


def read(folder: pathlib.Path | None) -> Collector:
    """Read the status file, without which the audit only advises less.

    :param folder: None for another machine, or if the folder is unknown
    """
    if folder is None:
        return Collector(None)
    try:
        service = services.examine(folder)
    except errors.Error:
        return Collector(None)
    if service.alive and service.status:
        return Collector(service.status.pending)
    return Collector(None)
