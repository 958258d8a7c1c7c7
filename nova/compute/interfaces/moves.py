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

"""Check an instance's NICs before an operation that rebuilds or moves it.

Those operations go by the info cache. They lose a living NIC that the cache
lacks, and some of them fail on a dead one.
"""

from __future__ import annotations

from collections.abc import Callable
from collections.abc import Iterator
import contextlib

from oslo_log import log as logging

from nova.compute import deleted_ports
from nova.compute.interfaces import guest
from nova.compute.interfaces import manager
from nova.compute.interfaces import tasks
from nova.compute import utils as compute_utils
from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import cache_repair
from nova.network import model as network_model
from nova.network import port_presence
from nova import objects
from nova.virt import vif_records

LOG = logging.getLogger(__name__)

Presence = port_presence.Presence
# The sweep has seen a reason to doubt Neutron, or was told to remove nothing.
DOUBTS = (tasks.Cause.TRAFFIC, tasks.Cause.LIMIT, tasks.Cause.OPERATOR_HOLD,
          tasks.Cause.LOG_ONLY)


@contextlib.contextmanager
def _best_effort(instance: objects.Instance) -> Iterator[None]:
    try:
        yield
    except Exception as exc:
        LOG.warning('Could not check the NICs ahead of this operation: %r',
                    exc, instance=instance)


def _is_passthrough(record: vif_records.Record) -> bool:
    vif = record.vif
    return bool(vif and vif['vnic_type'] in
                network_model.VNIC_TYPES_DIRECT_PASSTHROUGH)


class Moves:
    """The methods that are named before_... raise nothing."""

    def __init__(self, interfaces: manager.InterfaceManager) -> None:
        self._interfaces = interfaces
        self._records = interfaces.records

    def before_rebuilding(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> None:
        """The guest is about to be defined anew, which drops dead NICs."""
        self._check(context, instance, lambda record: False)

    def before_saving(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> None:
        """The guest's memory is about to be saved, which a VF prevents."""
        self._check(context, instance, _is_passthrough)

    def before_snapshot(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> None:
        """It may save the memory, or not. So only a known-dead VF goes."""
        self._check(context, instance,
                    lambda record: record.gone and _is_passthrough(record))

    def before_migrating(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> None:
        """The running guest is about to move, with all of its NICs."""
        self._check(context, instance, lambda record: True)

    def before_restoring(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> None:
        """The guest is about to start from a saved definition.

        That may have a NIC which a teardown has unplugged since.
        """
        self.before_rebuilding(context, instance)
        for port_id in [record.port_id
                        for record in self._records.of(instance.uuid)
                        if record.needs_teardown]:
            with _best_effort(instance), deleted_ports.lock(
                    instance.uuid, port_id):
                record = self._records.get(instance.uuid, port_id)
                if record and record.vif and not _is_passthrough(record):
                    self._interfaces.driver.plug_vifs(instance, [record.vif])

    def refuse_if_unsafe(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> None:
        """Refuse a live migration that would leave the instance in ERROR.

        The conductor goes by its own copy of the cache. If that lacks a NIC
        that has to stay, mend the cache, so that the next try succeeds.
        """
        wrong = []
        with _best_effort(instance):
            wrong = self._mismatches(context, instance)
        if wrong:
            raise exception.MigrationPreCheckError(reason=_(
                'The NICs of the guest and its ports in Neutron disagree '
                'about %s. Try again.') % ', '.join(sorted(wrong)))

    def _mismatches(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> list[str]:
        if not self._interfaces.sees_every_plug:
            return []
        copied = {vif['id'] for vif in instance.get_network_info()}
        # The port of a NIC that came with the last move may have only a row.
        for row in objects.VirtualInterfaceList.get_by_instance_uuid(
                context, instance.uuid):
            self._records.track(instance.uuid, row.uuid)
        gone = self._compare(context, instance)
        nics, wrong = self._interfaces.nics, []
        for record in self._records.of(instance.uuid):
            if record.port_id not in copied and record.port_id not in gone:
                vif = nics.find_vif(context, instance, record)
                if vif and nics.has(instance, vif):
                    wrong.append(record.port_id)
        return wrong

    def _check(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        is_in_the_way: Callable[[vif_records.Record], bool],
    ) -> None:
        with _best_effort(instance):
            for port_id in self._compare(context, instance):
                record = self._records.get(instance.uuid, port_id)
                if record and is_in_the_way(record):
                    self._interfaces.remove_nic_now(context, instance, port_id)

    def _compare(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> list[str]:
        """Put living ports back into the cache, and list the deleted ones."""
        if not self._interfaces.sees_every_plug:
            return []
        records = self._records.of(instance.uuid)
        if {vif['id'] for vif in instance.get_network_info()} == {
                record.port_id for record in records
                if not record.needs_teardown} == {
                record.port_id for record in records}:
            return []
        compute_utils.refresh_info_cache_for_instance(context, instance)
        gone, lost = [], []
        for record in records:
            if not record.gone and guest.cached_vif(instance, record.port_id):
                continue
            presence = self._interfaces.ask(context, instance, record.port_id)
            if presence is Presence.OURS and not record.stage:
                lost.append(record)
            elif (presence is Presence.GONE and
                  not self._is_held(instance, record.port_id) or
                  presence is Presence.UNKNOWN and record.gone):
                gone.append(record.port_id)
        if lost:
            self._restore(context, instance, lost)
        return gone

    def _restore(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        records: list[vif_records.Record],
    ) -> None:
        # A port with no row has no VF and no allocation either.
        rows = {row.uuid for row in objects.VirtualInterfaceList.
                get_by_instance_uuid(context, instance.uuid)}
        vifs = [record.vif for record in records]
        cache_repair.restore(
            self._interfaces.network_api, context, instance,
            rows.intersection(record.port_id for record in records),
            created_by_nova=[vif['id'] for vif in vifs
                             if vif and not vif['preserve_on_delete']])

    def _is_held(self, instance: objects.Instance, port_id: str) -> bool:
        record = self._records.get(instance.uuid, port_id)
        hold = self._interfaces.holds.get((instance.uuid, port_id))
        return bool(hold and hold.cause in DOUBTS and
                    not (record and record.gone))
