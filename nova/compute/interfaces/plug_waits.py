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

"""Stop waiting for the network-vif-plugged event of a deleted port.

Neutron will never send it. A build or a move would wait for the whole of
vif_plugging_timeout, and then fail.
"""

from __future__ import annotations

import typing as ty

from oslo_log import log as logging

from nova.compute.interfaces import manager
from nova.compute.interfaces import tasks
import nova.conf
from nova import context as nova_context
from nova.network import port_presence
from nova import objects

if ty.TYPE_CHECKING:
    from nova.compute import manager as compute_manager

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

EVENT = 'network-vif-plugged'
# Most plugs take less than this, and so cost no request.
TICKS_BETWEEN_QUESTIONS = 2


class PlugWaits:

    def __init__(
        self, interfaces: manager.InterfaceManager,
        events: compute_manager.InstanceEvents,
    ) -> None:
        self._interfaces = interfaces
        self._events = events
        self._ticks: dict[tuple[str, str], int] = {}
        interfaces.teardown.observers.append(self._end_wait)

    def tick(self, context: nova_context.RequestContext) -> None:
        """Ask about the ports that take long, in case the event was lost."""
        self._ticks = {
            (uuid, tag): self._ticks.get((uuid, tag), 0) + 1
            for uuid, events in list((self._events._events or {}).items())
            for name, tag in list(events) if name == EVENT}
        for (uuid, port_id), ticks in self._ticks.items():
            # An entry can outlive the wait for it.
            if (ticks % TICKS_BETWEEN_QUESTIONS == 0 and
                    ticks * tasks.TICK <= CONF.vif_plugging_timeout):
                self._interfaces.worker.spawn(
                    self._ask, context, objects.Instance(uuid=uuid), port_id)

    def _ask(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str,
    ) -> None:
        # This removes nothing: with no event, that is for the sweep to decide.
        if self._interfaces.ask(
                context, instance, port_id) is port_presence.Presence.GONE:
            self._end_wait(instance, port_id)

    def _end_wait(self, instance: objects.Instance, port_id: str) -> None:
        event = objects.InstanceExternalEvent(
            instance_uuid=instance.uuid, name=EVENT, tag=port_id,
            status='completed', data={})
        waiting = self._events.pop_instance_event(instance, event)
        if waiting:
            LOG.info('No longer waiting for the plug of deleted port %s',
                     port_id, instance_uuid=instance.uuid)
            waiting.set(event)
