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

"""The compute manager's way in."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib

from oslo_log import log as logging

from nova.compute.interfaces import departures
from nova.compute.interfaces import guest
from nova.compute.interfaces import locks
from nova.compute.interfaces import resources
from nova.compute.interfaces import teardown
from nova.compute.interfaces import worker
from nova.compute import resource_tracker
from nova import context as nova_context
from nova.network import model as network_model
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import driver as virt_driver
from nova.virt import vif_records

LOG = logging.getLogger(__name__)


class InterfaceManager:
    """Puts the teardown together, and hands it the ports that need it."""

    def __init__(
        self, host: str, driver: virt_driver.ComputeDriver,
        network_api: neutron.API, rt: resource_tracker.ResourceTracker,
    ) -> None:
        self.host = host
        self.driver = driver
        self.network_api = network_api
        self.records = vif_records.VIFRecords()
        self.accounting = locks.AccountingLock()
        self.nics = guest.GuestNICs(driver, self.records)
        self.departures = departures.Departures(host, driver, self.records)
        self.teardown = teardown.Teardown(
            host, network_api, self.records, self.accounting, self.nics,
            resources.Resources(
                host, driver, rt, self.records, self.accounting),
            self.departures)
        self.worker = worker.Worker(
            self.records, self.teardown.attempt, self.departures.review)
        # Whether the records have all that is plugged on this host.
        self.sees_every_plug = False

    def init_host(self) -> None:
        self.records.load(self.host)
        with contextlib.suppress(NotImplementedError):
            self.driver.register_vif_listener(self.records)
            self.sees_every_plug = True

    @contextlib.contextmanager
    def request(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> Iterator[None]:
        """Surround an attach or a detach, outside the port's lock."""
        try:
            with self.accounting.shared(instance.uuid):
                yield
        finally:
            # For what it has left, and for what gave way to it.
            self.worker.wake(context, instance.uuid)

    def port_deleted(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str, network_info: network_model.NetworkInfo,
    ) -> None:
        """Take the word of an event or a recheck, and wait for nothing."""
        cached = [vif for vif in network_info if vif['id'] == port_id]
        if not (cached or self.records.get(instance.uuid, port_id) or
                self._has_row(context, instance, port_id)):
            return
        self.mark(instance, port_id, reported=bool(cached))
        for vif in cached:
            self.records.identify(instance.uuid, vif)
        self.worker.wake(context, instance.uuid)

    def mark(
        self, instance: objects.Instance, port_id: str, reported: bool = False,
    ) -> None:
        LOG.info('Port %s is reported as deleted in Neutron; cleaning up '
                 'after it', port_id, instance=instance)
        self.records.mark(instance.uuid, port_id)
        task = self.worker.task(instance.uuid, port_id)
        task.reported = task.reported or reported
        task.due = 0

    def ask(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str,
    ) -> port_presence.Presence:
        """Ask Neutron about a port. It raises nothing."""
        try:
            client = neutron.get_client(context, admin=True)
        except Exception as exc:
            LOG.warning('Could not reach Neutron: %s', exc, instance=instance)
            return port_presence.Presence.UNKNOWN
        return port_presence.check(client, port_id, instance.uuid)[0]

    def remove_nic_now(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str,
    ) -> None:
        """Remove a marked port's NIC in this thread. It raises nothing."""
        try:
            self.teardown.remove_nic_now(
                context, instance, port_id,
                self.worker.task(instance.uuid, port_id))
        except Exception as exc:
            LOG.warning('Could not remove deleted port %(port)s ahead of '
                        'this operation: %(error)s',
                        {'port': port_id, 'error': exc}, instance=instance)
        self.worker.wake(context, instance.uuid)

    def _has_row(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str,
    ) -> bool:
        # A port that was deleted during a move has nothing else here.
        row = port_id and objects.VirtualInterface.get_by_uuid(
            context, port_id)
        return bool(row and row.instance_uuid == instance.uuid)
