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

"""What the teardown of a deleted port needs from a virt driver."""

from __future__ import annotations

import typing as ty

from nova import context as nova_context
from nova import exception
from nova.network import model as network_model
from nova import objects
from nova.virt import vif_records


class NICs:
    """The default, for drivers that offer only detach_interface().

    A driver that can do better sets its ``nics`` attribute to a subclass.
    """

    # Whether the driver records each plug and unplug. If not, the records
    # hold only deleted ports, and only in memory.
    records_plugs = False

    def __init__(
        self, driver: ty.Any, records: vif_records.VIFRecords | None = None,
    ) -> None:
        self.driver = driver
        self.records = records or vif_records.VIFRecords(bound_only=False)

    def remove(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str,
    ) -> None:
        """Take a deleted port from the guest and the host, or raise.

        It can be repeated.
        """
        vif = self.records.get_vif(instance.uuid, port_id)
        if vif is None:
            return
        try:
            self.driver.detach_interface(context, instance, vif)
        except (NotImplementedError, exception.NotFound):
            pass
        except exception.NovaException:
            # With no row it was detached already: Nova's own deletes send
            # the event too.
            if objects.VirtualInterface.get_by_uuid(context, port_id):
                raise
        self.records.save(instance.uuid, port_id, None)

    def was_overlooked(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> bool:
        """Tell whether a detach that reported success has left its NIC."""
        return False

    def abandon(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> None:
        """Unplug a VIF of an instance that is no longer on this host."""

    def update_metadata(self, instance: objects.Instance) -> None:
        """Make the hypervisor's list of ports match the info cache."""

    def pci_addresses(self, instance: objects.Instance) -> set[str]:
        """Return the host PCI devices that are passed to the guest."""
        return set()
