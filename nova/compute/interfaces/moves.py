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
from nova.compute import utils as compute_utils
from nova.compute import vm_states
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
NIC_HAS_LEFT = (vif_records.Stage.DETACHING, vif_records.Stage.DETACHED)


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
        # Tells whether a missing port may lose its NIC with no event.
        self.may_remove_unreported: Callable[
            [nova_context.RequestContext, objects.Instance,
             vif_records.Record], bool] = lambda *args: False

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
                        if record.needs_teardown and
                        self._interfaces.sees_every_plug]:
            with _best_effort(instance), deleted_ports.lock(
                    instance.uuid, port_id):
                record = self._records.get(instance.uuid, port_id)
                vif = record and record.vif
                if record and vif and not _is_passthrough(record) and (
                        (record.gone and record.stage not in NIC_HAS_LEFT) or
                        self._interfaces.nics.has(instance, vif)):
                    self._interfaces.driver.plug_vifs(instance, [vif])

    def refuse_if_unsafe(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> None:
        """Refuse a live migration that would leave the instance in ERROR.

        The conductor goes by its own copy of the cache. If that lacks a NIC
        that has to stay, mend the cache, so that the next try succeeds.
        Also wait for one more attempt at a port that has yet to be freed.
        """
        wrong = []
        with _best_effort(instance):
            wrong = self._mismatches(context, instance)
        if wrong:
            raise exception.MigrationPreCheckError(reason=_(
                'The NICs of the guest and its ports in Neutron disagree '
                'about %s. Try again later.') % ', '.join(sorted(wrong)))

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
            if (self._is_bound_with_no_nic(context, instance, record) and
                    self._gets_a_last_attempt(record)):
                wrong.append(record.port_id)
                continue
            if record.port_id in copied:
                continue
            vif = nics.find_vif(context, instance, record)
            if vif and nics.has(instance, vif) and not (
                    record.port_id in gone and
                    self._condemn(context, instance, record) and
                    self._may_let_go(instance, record)):
                wrong.append(record.port_id)
        return wrong

    def _is_bound_with_no_nic(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record,
    ) -> bool:
        """Tell whether a failed request has left the port so.

        No other host would know to free it, and later moves would wait in
        vain for its network-vif-plugged.
        """
        if record.stage not in self._interfaces.teardown.finishers:
            return False
        nics = self._interfaces.nics
        vif = nics.find_vif(context, instance, record)
        return not (vif and nics.has(instance, vif)) and self._interfaces.ask(
            context, instance, record.port_id) is Presence.OURS

    def _gets_a_last_attempt(self, record: vif_records.Record) -> bool:
        """Ask for one on the next tick. Return False once it has failed.

        A port that cannot be freed must not tie the instance to this host.
        """
        task = self._interfaces.worker.task(
            record.instance_uuid, record.port_id)
        if not task.held_a_move:
            task.held_a_move, task.backoff, task.due = True, 0, 0
        return not task.backoff

    def _may_let_go(
        self, instance: objects.Instance, record: vif_records.Record,
    ) -> bool:
        task = self._interfaces.worker.task(instance.uuid, record.port_id)
        return instance.vm_state != vm_states.PAUSED and not task.refused

    def _check(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        is_in_the_way: Callable[[vif_records.Record], bool],
    ) -> None:
        with _best_effort(instance):
            for port_id in self._compare(context, instance):
                record = self._records.get(instance.uuid, port_id)
                if (record and is_in_the_way(record) and
                        self._condemn(context, instance, record)):
                    self._interfaces.remove_nic_now(context, instance, port_id)

    def _condemn(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        record: vif_records.Record,
    ) -> bool:
        """Mark a missing port if that is safe. Return whether it is marked."""
        if not record.gone:
            if not self.may_remove_unreported(context, instance, record):
                return False
            self._interfaces.mark(instance, record.port_id)
        return True

    def _compare(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> list[str]:
        """Put living ports back into the cache, and list the missing ones."""
        if not self._interfaces.sees_every_plug:
            return []
        records = self._records.of(instance.uuid)
        cached = {vif['id'] for vif in instance.get_network_info()}
        if (cached == {record.port_id for record in records} and
                not any(record.needs_teardown for record in records)):
            return []
        compute_utils.refresh_info_cache_for_instance(context, instance)
        gone, lost = [], []
        for record in records:
            if not record.gone and guest.cached_vif(instance, record.port_id):
                continue
            presence = self._interfaces.ask(context, instance, record.port_id)
            if presence is Presence.OURS and not record.stage:
                lost.append(record)
            elif presence is Presence.GONE or (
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
