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

"""Decide whether Neutron's "no such port" can be acted on."""

from __future__ import annotations

from nova.compute.interfaces import tasks
from nova import context as nova_context
from nova.i18n import _
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.virt import vif_records

Presence = port_presence.Presence


def ask(
    context: nova_context.RequestContext, records: vif_records.VIFRecords,
    record: vif_records.Record, instance: objects.Instance,
) -> port_presence.Presence:
    """Ask about a port. GONE comes only with a witness, or it is UNKNOWN."""
    client = neutron.get_client(context, admin=True)
    presence, _port = port_presence.check(
        client, record.port_id, record.instance_uuid)
    if presence is not Presence.GONE:
        return presence
    vif = record.vif
    network_id = vif and vif['network']['id']
    if network_id and port_presence.is_network_witness(client, network_id):
        return presence
    known = [other['id'] for other in instance.get_network_info()]
    known += [other.port_id for other in records.all()]
    try:
        ports = port_presence.list_ports(
            client, set(known[:port_presence.BATCH_SIZE]))
    except Exception:
        return Presence.UNKNOWN
    if port_presence.has_port_witness(ports.values()):
        return presence
    return Presence.UNKNOWN


def wait_if_unknown(presence: port_presence.Presence) -> None:
    """Make the teardown wait, unless Neutron has given an answer."""
    if presence is Presence.UNKNOWN:
        raise tasks.Wait(
            tasks.Cause.NEUTRON_UNKNOWN,
            _('Neutron did not say whether the port exists, or nothing shows '
              'that the [neutron] account is an admin of the right cloud.'))
