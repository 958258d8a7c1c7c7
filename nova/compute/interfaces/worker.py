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

"""Run teardowns in the background, until they succeed.

A guest can take minutes to give up a NIC, which no RPC worker or periodic
task may wait for. The work to do is simply the records that need a teardown,
so a restart loses none.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from concurrent import futures
import threading
import time

from oslo_log import log as logging

from nova.compute.interfaces import tasks
from nova import context as nova_context
from nova import exception
from nova import thread_pool_factory
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

# The size of the thread pool: as many as there are RPC workers by default.
POOL_SIZE = 64
MAX_BACKOFF_TICKS = 64
# A teardown that has had to wait for this long is warned about.
WARNING_TICKS = 30
# For this long after an unplug, look on each tick whether the guest has left.
REVIEW_SECONDS = 600
FAILURES = (tasks.Cause.ERROR, tasks.Cause.GUEST_REFUSED,
            tasks.Cause.NEUTRON_UNKNOWN)


class Worker:
    """One job per instance, repeated if it is woken while it runs.

    :param tear_down: makes one attempt, and raises unless it has finished
    :param review: is called for an instance whose VIFs were unplugged
    """

    def __init__(
        self, records: vif_records.VIFRecords,
        tear_down: Callable[
            [nova_context.RequestContext, str, str, tasks.Task], None],
        review: Callable[[nova_context.RequestContext, str], None],
    ) -> None:
        self._records = records
        self._tear_down = tear_down
        self._review = review
        self._lock = threading.RLock()
        self._running = False
        # The instances that have a job, and whether it has to go round again.
        self._jobs: dict[str, bool] = {}
        # The instances that wait for a retry, oldest first.
        self._backlog: dict[str, None] = {}
        self.tasks: dict[tuple[str, str], tasks.Task] = {}
        self.counters: collections.Counter[str] = collections.Counter()

    def start(self, context: nova_context.RequestContext) -> None:
        self._running = True
        self.tick(context)

    def stop(self) -> None:
        self._running = False

    def spawn(
        self, job: Callable[..., None], context: nova_context.RequestContext,
        *args: object,
    ) -> futures.Future | None:
        """Run a job in the pool, unless the service is not running."""
        def run() -> None:
            context.update_store()
            if self._running:
                job(context, *args)

        return self._executor().submit(run) if self._running else None

    def task(self, instance_uuid: str, port_id: str) -> tasks.Task:
        record = self._records.get(instance_uuid, port_id)
        since = record.since if record and record.gone else time.time()
        return self.tasks.setdefault(
            (instance_uuid, port_id), tasks.Task(since))

    def forget(self, instance_uuid: str, port_id: str) -> None:
        self.tasks.pop((instance_uuid, port_id), None)

    def wake(
        self, context: nova_context.RequestContext, instance_uuid: str,
    ) -> None:
        """Have this instance's teardowns attempted, if any is due."""
        if self._due(instance_uuid):
            self._submit(context, instance_uuid)

    def tick(self, context: nova_context.RequestContext) -> None:
        """Try again whatever had to wait, or has failed and is due."""
        for key, task in list(self.tasks.items()):
            task.ticks += 1
            record = self._records.get(*key)
            if not (record and record.needs_teardown):
                self.forget(*key)
        recent = time.time() - REVIEW_SECONDS
        with self._lock:
            self._backlog.update(dict.fromkeys(
                record.instance_uuid for record in self._records.all()
                if self._is_due(record) or (record.unplugged or 0) > recent))
        self._drain_backlog(context)

    def _executor(self) -> futures.Executor:
        return thread_pool_factory.get_executor(
            thread_pool_factory.ExecutorType.INTERFACES)

    def _drain_backlog(self, context: nova_context.RequestContext) -> None:
        with self._lock:
            # Retries get half of the pool, so that guests that keep refusing
            # cannot delay the next event.
            while self._backlog and len(self._jobs) < POOL_SIZE // 2:
                self._submit(context, next(iter(self._backlog)))

    def _submit(
        self, context: nova_context.RequestContext, instance_uuid: str,
    ) -> None:
        with self._lock:
            self._backlog.pop(instance_uuid, None)
            if instance_uuid in self._jobs or self.spawn(
                    self._job, context.elevated(), instance_uuid):
                self._jobs[instance_uuid] = True

    def _is_due(self, record: vif_records.Record) -> bool:
        task = self.tasks.get((record.instance_uuid, record.port_id))
        return record.needs_teardown and (not task or task.ticks >= task.due)

    def _due(self, instance_uuid: str) -> list[str]:
        return [record.port_id for record in self._records.of(instance_uuid)
                if self._is_due(record)]

    def _job(
        self, context: nova_context.RequestContext, instance_uuid: str,
    ) -> None:
        while self._go_round(instance_uuid):
            for port_id in self._due(instance_uuid):
                if self._running:
                    self.attempt(context, instance_uuid, port_id)
            try:
                if any(r.unplugged for r in self._records.of(instance_uuid)):
                    self._review(context, instance_uuid)
            except Exception as exc:
                LOG.debug('Could not review the unplugged VIFs: %s', exc,
                          instance_uuid=instance_uuid)
        self._drain_backlog(context)

    def _go_round(self, instance_uuid: str) -> bool:
        with self._lock:
            if self._jobs.pop(instance_uuid) and self._running:
                self._jobs[instance_uuid] = False
                return True
            return False

    def attempt(
        self, context: nova_context.RequestContext, instance_uuid: str,
        port_id: str,
    ) -> None:
        """Make one attempt in this thread. It raises nothing."""
        task = self.task(instance_uuid, port_id)
        task.attempts += 1
        try:
            self._tear_down(context, instance_uuid, port_id, task)
        except tasks.Wait as wait:
            task.cause, task.detail = wait.cause, str(wait)
        except exception.DeviceDetachFailed as exc:
            task.cause, task.detail = tasks.Cause.GUEST_REFUSED, str(exc)
            task.refused = True
        except Exception as exc:
            task.cause = tasks.Cause.ERROR
            task.detail = '%s: %s' % (type(exc).__name__, exc)
        else:
            if port_id not in self._due(instance_uuid):
                self.forget(instance_uuid, port_id)
            return

        failed = task.cause in FAILURES or (
            task.cause is tasks.Cause.PLACEMENT_CHECK and
            task.ticks >= WARNING_TICKS)
        if failed:
            self.counters['attempts_failed'] += 1
            task.backoff = min(2 * task.backoff or 1, MAX_BACKOFF_TICKS)
            task.due = task.ticks + task.backoff
        warn = not task.warned and (failed or task.ticks >= WARNING_TICKS)
        task.warned = task.warned or warn
        LOG.log(logging.WARNING if warn else logging.DEBUG,
                'Could not clean up after port %(port)s yet, and will keep '
                'trying (%(cause)s): %(detail)s',
                {'port': port_id, 'cause': task.cause.value,
                 'detail': task.detail}, instance_uuid=instance_uuid)
