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

"""Attach and delete ports for a long time, and see whether anything grows."""

import gc
import pathlib
import sys
import threading
import typing as ty
from unittest import mock

from oslo_concurrency import lockutils
import psutil

from nova.db.main import api as db

CHECKS = 10
CYCLES_PER_TICK = 10


def _forget_history(cloud: ty.Any) -> None:
    """Drop what the fixtures keep, and what would be in a database server."""
    cloud.neutron.events.clear()
    cloud.notifier.reset()
    for thing in gc.get_objects():
        if isinstance(thing, mock.NonCallableMock):
            thing.reset_mock()
    with db.get_engine().begin() as connection:
        connection.exec_driver_sql(
            'DELETE FROM virtual_interfaces WHERE deleted != 0')
        connection.exec_driver_sql('DELETE FROM instance_actions')
    gc.collect()


def _sizes(cloud: ty.Any) -> dict[str, float]:
    interfaces = cloud.manager.interfaces
    worker, accounting = interfaces.worker, interfaces.accounting
    return {
        'locks': (len(lockutils._semaphores) + len(accounting._readers) +
                  len(accounting._writers)),
        'threads': threading.active_count(),
        'jobs': len(worker._jobs) + len(worker.tasks),
        'records': len(interfaces.records.all()),
        'files': len(list(pathlib.Path('vifs').rglob('*'))),
        'objects': len(gc.get_objects()),
        'blocks': sys.getallocatedblocks(),
        'MiB': round(psutil.Process().memory_info().rss / 2**20, 1),
    }


def measure(cloud: ty.Any, count: int) -> list[dict[str, float]]:
    # Or collecting Nova's own heap would take a quarter of the time.
    gc.collect()
    gc.freeze()
    checks = []
    for done in range(1, count + 1):
        port, server = cloud.neutron.add_port(), cloud.load()
        cloud.attach_now(port, server)
        cloud.neutron.delete_port(port['id'])
        cloud.manager._process_instance_vif_deleted_event(
            cloud.ctxt, server, port['id'])
        cloud.threads.settle()
        # A host keeps each attach in mind until its periodic task has run.
        if done % CYCLES_PER_TICK == 0:
            cloud.retry()
        if done % (count // CHECKS) == 0:
            cloud.assert_no_trace(port)
            gc.unfreeze()
            _forget_history(cloud)
            checks.append({'cycles': done, **_sizes(cloud)})
            print(checks[-1], file=sys.stderr, flush=True)
            gc.freeze()
    return checks
