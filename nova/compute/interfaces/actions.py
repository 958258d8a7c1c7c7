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

"""Tell the owner of an instance that a teardown has removed a NIC."""

from __future__ import annotations

from oslo_log import log as logging

from nova.compute import instance_actions
from nova.compute import utils as compute_utils
from nova import context as nova_context
from nova import objects
from nova.objects import fields

LOG = logging.getLogger(__name__)


def report_removal(
    host: str, instance: objects.Instance, port_id: str,
) -> None:
    """Record the action, and send the notifications, that a detach would."""
    # An action is known by its request id, so this one needs its own.
    context = nova_context.get_admin_context()
    context.project_id = instance.project_id
    try:
        objects.InstanceAction.action_start(
            context, instance.uuid, instance_actions.DETACH_INTERFACE,
            want_result=False)
        with compute_utils.EventReporter(
                context, 'compute_detach_interface', host, instance.uuid):
            for phase in (fields.NotificationPhase.START,
                          fields.NotificationPhase.END):
                compute_utils.notify_about_instance_action(
                    context, instance, host, phase=phase,
                    action=fields.NotificationAction.INTERFACE_DETACH)
    except Exception as exc:
        LOG.warning('Could not report the removal of port %(port)s: %(error)s',
                    {'port': port_id, 'error': exc}, instance=instance)
