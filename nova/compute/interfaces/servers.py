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

"""What the state of an instance allows a teardown to do."""

from __future__ import annotations

from nova.compute import task_states
from nova.compute import vm_states
from nova import context as nova_context
from nova import exception
from nova import objects

# The NIC would come back from saved memory or from the XML for unrescue, and
# the guest would then not start for want of the plug.
STATES_THAT_RESTORE_NICS = (vm_states.SUSPENDED, vm_states.RESCUED)

# These save, move or start the guest, and fail if a plug goes halfway through.
TASKS_THAT_NEED_THE_PLUG = (
    *task_states.hard_reboot_states, *task_states.rebuild_states,
    task_states.SCHEDULING, task_states.BLOCK_DEVICE_MAPPING,
    task_states.NETWORKING, task_states.SPAWNING, task_states.POWERING_ON,
    task_states.RESTORING, task_states.UNSHELVING,
    task_states.SUSPENDING, task_states.RESUMING,
    task_states.RESCUING, task_states.UNRESCUING,
    task_states.MIGRATING, task_states.RESIZE_MIGRATED,
    task_states.RESIZE_FINISH, task_states.RESIZE_REVERTING,
)


def load(
    context: nova_context.RequestContext, instance_uuid: str,
) -> objects.Instance | None:
    try:
        return objects.Instance.get_by_uuid(
            context, instance_uuid,
            expected_attrs=['info_cache', 'flavor', 'system_metadata',
                            'pci_devices', 'pci_requests'])
    except exception.InstanceNotFound:
        return None


def describe(instance: objects.Instance) -> str:
    return 'The server is %s.' % (instance.task_state or instance.vm_state)


def is_settled(instance: objects.Instance) -> bool:
    """Tell whether the instance is neither busy nor between two hosts."""
    return not instance.task_state and instance.vm_state not in (
        vm_states.BUILDING, vm_states.RESIZED)


def is_at_rest(instance: objects.Instance, host: str) -> bool:
    """Tell whether nothing has a copy of the instance's NICs or claims."""
    # With no host it is offloaded, and nobody else will see to it.
    return (instance.host in (host, None) and is_settled(instance) and
            instance.vm_state not in STATES_THAT_RESTORE_NICS)


def has_left(instance: objects.Instance | None, host: str) -> bool:
    """Tell whether the instance is deleted, or is settled on another host."""
    return instance is None or (
        instance.host not in (host, None) and is_settled(instance))
