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

"""Undo an attach that Neutron may have carried out, though it failed here."""

from __future__ import annotations

from nova.compute.interfaces import manager
from nova.compute import port_release
from nova import context as nova_context
from nova.virt import vif_records

Stage = vif_records.Stage


def register(interfaces: manager.InterfaceManager) -> None:
    """Have the teardown free the port, once it has seen that there is no NIC.

    Only an attach that found the port free, or made it, gets to these stages.
    """
    def undo(
        context: nova_context.RequestContext, record: vif_records.Record,
    ) -> None:
        port_release.release(
            interfaces.network_api, context, record.instance_uuid,
            interfaces.host, record.port_id,
            delete=record.stage is Stage.CREATED)

    interfaces.teardown.finishers.update(
        {Stage.BINDING: undo, Stage.CREATED: undo})
