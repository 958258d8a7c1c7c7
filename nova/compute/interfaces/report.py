# SPDX-License-Identifier: Apache-2.0

"""Show an operator what waits and what was removed, and take their orders.

The files are beside the VIF records:

status.json      what waits, in the format of status.py
ledger.jsonl     one line for each port that was collected
last-sweep.json  the ports that the last sweep saw together
hold             while it exists, only the proofs in proof.DIRECT are acted on
sweep-now        starts a sweep, and is removed
approve.json     the same, with the port ids "ports" and "deleted": see Orders
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pathlib
import time

from oslo_log import log as logging
from oslo_serialization import jsonutils

from nova.compute import instance_actions
from nova.compute.interfaces import proof
from nova.compute.interfaces import status
from nova.compute import utils as compute_utils
from nova import context as nova_context
from nova import objects
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

# Seconds after which an unchanged status is written again, as a sign of life.
REFRESH = 45
LEDGER_SIZE = 4 * 1024 * 1024


@dataclasses.dataclass(frozen=True)
class Orders:
    # Ports that have a proof, and may go though the limit is exceeded.
    past_limit: frozenset[str] = frozenset()
    # Ports that the operator knows to be deleted.
    deleted: frozenset[str] = frozenset()


def record_action(host: str, instance: objects.Instance,
                  dead: proof.Dead) -> None:
    """Say in the instance's list of events that a NIC went, and why."""
    # An action is known by its request id, so this one needs its own.
    context = nova_context.get_admin_context()
    context.project_id = instance.project_id
    objects.InstanceAction.action_start(
        context, instance.uuid, instance_actions.DETACH_INTERFACE,
        want_result=False)
    event = 'compute_remove_deleted_port_' + dead.proof.value
    with compute_utils.EventReporter(context, event, host, instance.uuid):
        for phase in ('start', 'end'):
            compute_utils.notify_about_instance_action(
                context, instance, host, 'interface_detach', phase)


def _pid_namespace() -> int | None:
    try:
        return os.stat('/proc/self/ns/pid').st_ino
    except OSError:
        return None


class Files:

    def __init__(self, host: str) -> None:
        self._host = host
        self._started_at = time.time()
        self._pid_namespace = _pid_namespace()
        self._written: status.Status | None = None

    def _path(self, name: str) -> pathlib.Path:
        return vif_records.directory(self._host) / name

    def is_held(self) -> bool:
        return self._path('hold').exists()

    def take_orders(self) -> Orders | None:
        """Return what the operator has asked of a sweep, if anything."""
        orders = None
        taken = self._path('approve.taken')
        with contextlib.suppress(FileNotFoundError):
            self._path('sweep-now').unlink()
            orders = Orders()
        try:
            # Rename first: the operator may write a new file while we read.
            self._path('approve.json').rename(taken)
        except FileNotFoundError:
            return orders
        try:
            data = vif_records.read_json(taken)
            return Orders(frozenset(data.get('ports', ())),
                          frozenset(data.get('deleted', ())))
        except vif_records.BAD_FILE as exc:
            LOG.warning('Ignoring approve.json: %r', exc)
            return orders
        finally:
            taken.unlink()

    def read_last_sweep(self) -> dict[str, float]:
        """Return when each port of the last sweep's listing was created."""
        with contextlib.suppress(*vif_records.BAD_FILE):
            ports = vif_records.read_json(
                self._path('last-sweep.json'), LEDGER_SIZE)['ports']
            return {key: float(value) for key, value in ports.items()}
        return {}

    def write_last_sweep(self, created: dict[str, float]) -> None:
        vif_records.write_json(
            self._path('last-sweep.json'), {'ports': created})

    def add_to_ledger(self, **entry: object) -> None:
        line = jsonutils.dumps(
            {'version': vif_records.VERSION, 'time': time.time(), **entry})
        path = self._path('ledger.jsonl')
        try:
            if path.exists() and path.stat().st_size > LEDGER_SIZE:
                path.replace(self._path('ledger.jsonl.1'))
            with path.open('a+b') as ledger:
                # A full disk may have cut the last line short.
                ledger.seek(max(ledger.tell() - 1, 0))
                if ledger.read(1) not in (b'', b'\n'):
                    ledger.write(b'\n')
                ledger.write(line.encode() + b'\n')
        except OSError as exc:
            LOG.warning('Could not add to %s: %s. The line: %s',
                        path, exc, line)

    def write_status(self, stopped: bool, sweep: status.Sweep,
                     counters: dict[str, int],
                     pending: list[status.Pending]) -> None:
        """Write the status if it has changed, or is due as a sign of life."""
        new = status.Status(
            host=self._host, pid=os.getpid(),
            pid_namespace=self._pid_namespace, started_at=self._started_at,
            written_at=time.time(), stopped=stopped, sweep=sweep,
            counters=counters, pending=pending)
        old = self._written
        if old and 0 <= new.written_at - old.written_at < REFRESH:
            if dataclasses.replace(new, written_at=old.written_at) == old:
                return
        vif_records.write_json(
            self._path(status.FILE_NAME),
            {'version': status.VERSION, **vars(new)})
        self._written = new
