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

"""Follow a detach: see that the NIC leaves, and that nothing stays behind."""

from __future__ import annotations

from collections.abc import Iterator
import contextlib

from nova.compute.interfaces import guest
from nova.compute.interfaces import manager
from nova import context as nova_context
from nova import exception
from nova.network import model as network_model
from nova.network import port_presence
from nova import objects
from nova.virt import vif_records

Stage = vif_records.Stage


class Detaches:

    def __init__(self, interfaces: manager.InterfaceManager) -> None:
        self._interfaces = interfaces
        self._records = interfaces.records

    @contextlib.contextmanager
    def detaching(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        port_id: str,
    ) -> Iterator[None]:
        """Surround a detach. If its port vanishes, finish the job."""
        if 'device_metadata' in instance:
            # The API's copy can predate a teardown, and would be saved.
            del instance.device_metadata
        try:
            yield
        except Exception as exc:
            record = self._records.get(instance.uuid, port_id)
            presence = record and self._interfaces.ask(
                context, instance, port_id)
            if presence is port_presence.Presence.GONE:
                self._interfaces.mark(instance, port_id)
            elif (record and record.unplugged and not record.stage and
                    isinstance(exc, exception.PortNotFound) and
                    presence is port_presence.Presence.DISOWNED):
                # It came back with a restore, after its NIC was removed. All
                # that the detach could do was to unbind it.
                self._records.reach(instance.uuid, port_id, Stage.DETACHED)
            raise
        # For the hypervisor's information only, so it may fail.
        with contextlib.suppress(Exception):
            self._interfaces.driver.update_vif_metadata(instance)

        record = self._records.get(instance.uuid, port_id)
        # An unbind that fails is only logged, and leaves the port cached.
        if record is None or guest.cached_vif(instance, port_id):
            return
        vif = record.vif
        # If the port was deleted, the detach could not learn from it what to
        # release. And another request may save the port back from its older
        # copy of the instance.
        if (vif and vif.has_allocation() or
                self._interfaces.accounting.has_overlapped(instance.uuid) or
                # An operation has plugged it again.
                self._interfaces.sees_every_plug and not record.unplugged):
            self._records.reach(instance.uuid, port_id, Stage.DETACHED)
        elif record.stage is Stage.DETACHING and not record.gone:
            self._records.release(record)
            self._interfaces.worker.forget(instance.uuid, port_id)

    def verify(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        vif: network_model.VIF,
    ) -> None:
        """Follow the driver's detach, before the port is deallocated.

        The driver takes a NIC that it cannot find for a removed one, and it
        finds none if the port's binding has changed since the plug.
        """
        record = self._records.get(instance.uuid, vif['id'])
        plugged = (record and record.vif) or vif
        stage = Stage.DETACHING
        if self._interfaces.nics.has(instance, plugged):
            # The teardown will look again. For a NIC that cannot be removed
            # now, the detach goes on, as it always has.
            stage = Stage.DETACHED
            if self._interfaces.driver.has_vif(instance, plugged):
                with contextlib.suppress(exception.InstanceNotRunning):
                    self._interfaces.nics.detach(context, instance, plugged)
                    stage = Stage.DETACHING
        self._records.reach(instance.uuid, vif['id'], stage)
        self._records.identify(instance.uuid, vif)
        task = self._interfaces.worker.task(instance.uuid, vif['id'])
        task.nic_removed = True
