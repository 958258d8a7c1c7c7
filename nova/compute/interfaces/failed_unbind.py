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

"""Finish a detach that has removed the NIC, but could not free the port."""

from __future__ import annotations

from nova.compute.interfaces import manager
from nova.compute import port_release
from nova import context as nova_context
from nova.virt import vif_records


def register(interfaces: manager.InterfaceManager) -> None:
    """Have the teardown unbind or delete the port, as the detach meant to."""
    def free(
        context: nova_context.RequestContext, record: vif_records.Record,
    ) -> None:
        vif = record.vif
        port_release.release(
            interfaces.network_api, context, record.instance_uuid,
            interfaces.host, record.port_id,
            delete=bool(vif and vif['preserve_on_delete'] is False))

    interfaces.teardown.finishers[vif_records.Stage.DETACHING] = free
