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

"""Ask Neutron once more about a port, shortly after its attach.

A delete that begins before the port is bound sends no event, since the port
had no instance then. The bind makes Neutron retry that delete, which often
commits only after the attach's recheck. Left to the sweep, such NICs can
pile up past the number that it may remove.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
import contextlib

from oslo_log import log as logging

from nova.compute.interfaces import evidence
from nova.compute.interfaces import manager
from nova.compute.interfaces import servers
from nova.compute.interfaces import sweep
from nova import context as nova_context
from nova.network import neutron
from nova.network import port_presence
from nova.virt import vif_records

LOG = logging.getLogger(__name__)


@contextlib.contextmanager
def _or_left_to_the_sweep(port_ids: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as exc:
        LOG.warning('Could not look again at ports %(ports)s, which are left '
                    'to the sweep: %(error)s',
                    {'ports': port_ids, 'error': exc})


class LateDeletes:
    """Each port is looked at once. What that misses is left to the sweep."""

    def __init__(
        self, interfaces: manager.InterfaceManager, sweeper: sweep.Sweep,
    ) -> None:
        self._interfaces = interfaces
        self._sweeper = sweeper
        # Instances and their ports, from this tick and from the one before.
        self._new: collections.deque[tuple[str, str]] = collections.deque()
        self._due: list[tuple[str, str]] = []

    def attached(self, instance_uuid: str, port_id: str) -> None:
        if self._sweeper.is_enabled:
            self._new.append((instance_uuid, port_id))

    def tick(self, context: nova_context.RequestContext) -> None:
        """Look at the ports that have been attached for a whole tick."""
        records = [
            record for key in self._due
            for record in [self._interfaces.records.get(*key)]
            if record and record.state is vif_records.State.PLUGGED]
        self._due = [self._new.popleft() for _ in range(len(self._new))]
        if records:
            self._interfaces.worker.spawn(self._look, context, records)

    def _look(
        self, context: nova_context.RequestContext,
        records: list[vif_records.Record],
    ) -> None:
        port_ids = [record.port_id for record in records]
        with _or_left_to_the_sweep(port_ids):
            listed = port_presence.list_ports(
                neutron.get_client(context, admin=True), port_ids)
            for record in records:
                if record.port_id not in listed:
                    with _or_left_to_the_sweep([record.port_id]):
                        self._mark_if_deleted(context, record)
            LOG.debug('Looked again at ports %s', port_ids)

    def _mark_if_deleted(
        self, context: nova_context.RequestContext, record: vif_records.Record,
    ) -> None:
        records = self._interfaces.records
        instance = servers.load(context, record.instance_uuid)
        if (instance and
                evidence.ask(context, records, record, instance) is
                port_presence.Presence.GONE and
                self._sweeper.admit_at_once(context, instance, record) and
                records.mark_if_current(record)):
            LOG.info('Port %s was deleted during or just after its attach; '
                     'cleaning up after it', record.port_id, instance=instance)
            self._interfaces.worker.wake(context, instance.uuid)
