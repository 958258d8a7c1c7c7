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

"""Run the teardown of deleted ports in the background, until it succeeds.

A guest can take minutes to give up a NIC, which no RPC worker or periodic
task may wait for. The work to do is simply the ports that are marked as gone
in the VIF records, so a restart loses none.
"""

from __future__ import annotations

from collections.abc import Callable
import dataclasses
import threading

import futurist
from oslo_log import log as logging

from nova import context as nova_context
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

# Seconds between two calls of tick().
TICK = 10
MAX_BACKOFF_TICKS = 64
MAX_WORKERS = 16


@dataclasses.dataclass
class _Backoff:
    period: int
    ticks_left: int


class TeardownQueue:
    """One job per instance, repeated if it is woken while it runs."""

    def __init__(
        self, records: vif_records.VIFRecords,
        tear_down: Callable[[nova_context.RequestContext, str, str], bool],
    ) -> None:
        self._records = records
        self._tear_down = tear_down
        self._executor = futurist.ThreadPoolExecutor(max_workers=MAX_WORKERS)
        self._lock = threading.Lock()
        # The instances that have a job, and whether it has to go round again.
        self._jobs: dict[str, bool] = {}
        self._backoff: dict[tuple[str, str], _Backoff] = {}
        self._stopped = False

    def wake(
        self, context: nova_context.RequestContext, instance_uuid: str,
    ) -> None:
        """Have this instance's deleted ports looked at, if it has any."""
        with self._lock:
            if self._stopped or not self._due(instance_uuid):
                return
            if instance_uuid not in self._jobs:
                self._executor.submit(
                    self._job, context.elevated(), instance_uuid)
            self._jobs[instance_uuid] = True

    def tick(self, context: nova_context.RequestContext) -> None:
        """Try again whatever had to wait, or has failed and is due."""
        with self._lock:
            for backoff in self._backoff.values():
                backoff.ticks_left -= 1
        for instance_uuid in {record.instance_uuid
                              for record in self._records.all()
                              if record.gone}:
            self.wake(context, instance_uuid)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        self._executor.shutdown(wait=False)

    def _due(self, instance_uuid: str) -> list[str]:
        due = []
        for record in self._records.of(instance_uuid):
            backoff = self._backoff.get((instance_uuid, record.port_id))
            if record.gone and (backoff is None or backoff.ticks_left <= 0):
                due.append(record.port_id)
        return due

    def _job(
        self, context: nova_context.RequestContext, instance_uuid: str,
    ) -> None:
        context.update_store()
        while True:
            with self._lock:
                if self._stopped or not self._jobs[instance_uuid]:
                    del self._jobs[instance_uuid]
                    return
                self._jobs[instance_uuid] = False
                port_ids = self._due(instance_uuid)
            for port_id in port_ids:
                self._try(context, instance_uuid, port_id)

    def _try(
        self, context: nova_context.RequestContext, instance_uuid: str,
        port_id: str,
    ) -> None:
        key = (instance_uuid, port_id)
        try:
            if not self._tear_down(context, instance_uuid, port_id):
                LOG.debug('The clean-up after deleted port %s has to wait',
                          port_id, instance_uuid=instance_uuid)
            with self._lock:
                self._backoff.pop(key, None)
        except Exception as exc:
            with self._lock:
                last = self._backoff.get(key)
                period = min(2 * last.period, MAX_BACKOFF_TICKS) if last else 1
                self._backoff[key] = _Backoff(period, period)
            LOG.log(logging.DEBUG if last else logging.WARNING,
                    'Could not clean up after deleted port %(port)s, and will '
                    'keep trying: %(type)s: %(error)s',
                    {'port': port_id, 'type': type(exc).__name__,
                     'error': exc}, instance_uuid=instance_uuid)
