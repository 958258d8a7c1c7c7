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

"""Remove a NIC that an operation has put back while it was being detached."""

from __future__ import annotations

from nova.compute.interfaces import guest
from nova.compute.interfaces import manager
from nova import context as nova_context
from nova import exception
from nova import objects
from nova.virt import vif_records


def look_again_if_needed(
    interfaces: manager.InterfaceManager, context: nova_context.RequestContext,
    instance: objects.Instance, port_id: str,
) -> None:
    """End a detach that has freed its port.

    A hard reboot that read the network info before the unbind rebuilds the
    guest with the NIC. If it has plugged the port by now, the record shows
    that. If it is still under way, the teardown has to look when it is over.
    """
    if not interfaces.sees_every_plug or guest.cached_vif(instance, port_id):
        return
    try:
        busy = objects.Instance.get_by_uuid(
            context, instance.uuid, expected_attrs=[]).task_state
    except exception.InstanceNotFound:
        return
    if busy:
        interfaces.records.reach(
            instance.uuid, port_id, vif_records.Stage.DETACHED)
