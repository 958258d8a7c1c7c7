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

"""Show an operator what waits, and take their orders, through files.

They are beside the VIF records:

status.json   written here: the sweep, counters, and each port that waits
hold          while it exists, the sweep marks nothing
sweep-now     starts a sweep, and is removed
approve.json  {"version": 1, "ports": [ID...]}: starts a sweep in which these
              ports are exempt from the limit, and is removed
"""

from __future__ import annotations

from concurrent import futures
import contextlib
import os
import pathlib
import time
import typing as ty

from oslo_log import log as logging
from oslo_serialization import jsonutils
from oslo_service import periodic_task

from nova.compute.interfaces import manager
from nova.compute.interfaces import sweep
from nova.compute.interfaces import tasks
import nova.conf
from nova import context as nova_context
from nova.virt import vif_records

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

VERSION = 1
# Seconds after which an unchanged status is written again, as a sign of life.
REFRESH = 45
COUNTERS = ('sweeps', 'sweeps_failed', 'teardowns_finished', 'attempts_failed',
            'nics_removed', 'marks_withdrawn')


def _read_approval(path: pathlib.Path) -> list[str]:
    try:
        if path.stat().st_size > vif_records.MAX_FILE_SIZE:
            raise ValueError('it is too large')
        data = jsonutils.loads(path.read_text(encoding='utf-8-sig'))
        if data['version'] != VERSION or not isinstance(data['ports'], list):
            raise ValueError('it is no list of ports in version 1')
        return data['ports']
    except Exception as exc:
        LOG.warning('Ignoring %(path)s: %(error)r',
                    {'path': path, 'error': exc})
        return []


class Status:

    def __init__(
        self, interfaces: manager.InterfaceManager, port_sweep: sweep.Sweep,
    ) -> None:
        self._interfaces = interfaces
        self._sweep = port_sweep
        self._folder = vif_records.directory(interfaces.host)
        self._process: dict[str, ty.Any] = {}
        self._job: futures.Future | None = None
        self._written: tuple[ty.Any, float] = (None, 0)
        self._failing = False
        self._nics_removed = 0
        interfaces.nics.observers.append(self._count_removal)

    def start(self, context: nova_context.RequestContext) -> None:
        namespace = None
        with contextlib.suppress(OSError):
            namespace = os.stat('/proc/self/ns/pid').st_ino
        self._process = {
            'version': VERSION, 'host': self._interfaces.host,
            'pid': os.getpid(), 'pid_namespace': namespace,
            'started_at': time.time(), 'stopped': False}
        # In this thread, so that a hold is known before the first sweep.
        self._update(context)
        LOG.info('Cleaning up after deleted ports. Sweep: action %(action)s, '
                 'interval %(interval)s, limit %(limit)s, held %(held)s',
                 self._sweep_settings())

    def tick(self, context: nova_context.RequestContext) -> None:
        # In the background, as the disk may hang.
        if self._job is None or self._job.done():
            self._job = self._interfaces.worker.spawn(self._update, context)

    def stop(self) -> None:
        if self._process and (self._job is None or self._job.done()):
            self._process['stopped'] = True
            with contextlib.suppress(OSError):
                self._write()

    def _count_removal(self, *port: object) -> None:
        self._nics_removed += 1

    def _update(self, context: nova_context.RequestContext) -> None:
        try:
            self._take_orders(context)
            self._write()
            self._failing = False
        except OSError as exc:
            if not self._failing:
                LOG.warning('Could not update the status in %(path)s: '
                            '%(error)s', {'path': self._folder, 'error': exc})
            self._failing = True

    def _take_orders(self, context: nova_context.RequestContext) -> None:
        self._sweep.brakes.operator_hold = (self._folder / 'hold').exists()
        approval = self._folder / 'approve.json'
        orders = [path for path in (approval, self._folder / 'sweep-now')
                  if path.exists()]
        approved = _read_approval(approval) if approval in orders else []
        if orders and self._sweep.start(context, approved, periodic=False):
            for path in orders:
                path.unlink()

    def _sweep_settings(self) -> dict[str, ty.Any]:
        interval = (CONF.compute.orphaned_interface_interval or
                    periodic_task.DEFAULT_INTERVAL)
        runs = self._sweep.is_enabled and interval > 0
        return {'action': CONF.compute.orphaned_interface_action,
                'interval': interval if runs else None,
                'limit': CONF.compute.orphaned_interface_limit,
                'held': self._sweep.brakes.operator_hold}

    def _pending(self) -> list[dict[str, ty.Any]]:
        interfaces = self._interfaces
        holds = dict(self._sweep.brakes.holds)
        waiting = {key: hold for key, hold in holds.items()
                   if interfaces.records.get(*key)}
        for record in interfaces.records.all():
            key = (record.instance_uuid, record.port_id)
            task = interfaces.worker.tasks.get(key)
            if record.gone or (record.stage and task):
                waiting[key] = task or tasks.Task(record.since)
        return [
            {'server': server, 'port': port, 'since': task.since,
             'attempts': task.attempts, 'cause': task.cause.value,
             'detail': task.detail}
            for (server, port), task in sorted(waiting.items())]

    def _write(self) -> None:
        counts = (self._sweep.counters + self._interfaces.worker.counters +
                  self._interfaces.teardown.counters)
        counts['nics_removed'] = self._nics_removed
        status = dict(
            self._process, pending=self._pending(),
            sweep=dict(self._sweep_settings(), last=self._sweep.last),
            counters={name: counts[name] for name in COUNTERS})
        now = time.time()
        if status == self._written[0] and now < self._written[1] + REFRESH:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        partial = self._folder / 'status.partial'
        partial.write_text(
            jsonutils.dumps(dict(status, written_at=now)), encoding='utf-8')
        partial.chmod(0o644)
        os.replace(partial, self._folder / 'status.json')
        self._written = (status, now)
