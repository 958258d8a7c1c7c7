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

"""Keep guests free of NICs whose Neutron port has been deleted.

A port can be deleted at any point of an attach or a detach, and the event for
it can come at any time after that. So whatever notices that a port is gone
only marks it in the host's VIF records. One teardown, in the background and
under the port's lock, then removes whatever it finds to be left.
"""

from __future__ import annotations

from collections.abc import Iterator
import contextlib
import typing as ty

from neutronclient.common import exceptions as neutron_client_exc
from oslo_log import log as logging
from oslo_utils import uuidutils

from nova.compute import interface_locks
from nova.compute import interface_queue
from nova.compute import interface_teardown
from nova.compute import utils as compute_utils
from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import model as network_model
from nova.network import neutron
from nova.network import port_presence
from nova import objects
from nova.objects import fields
from nova.virt import nics as virt_nics

LOG = logging.getLogger(__name__)

Presence = port_presence.Presence


def _cached_vif(
    instance: objects.Instance, port_id: str | None,
) -> network_model.VIF | None:
    if 'info_cache' in instance:
        for vif in instance.get_network_info():
            if vif['id'] == port_id:
                return vif
    return None


class InterfaceReconciler:
    """The compute manager's way in."""

    def __init__(self, compute: ty.Any) -> None:
        self._compute = compute
        self.nics = (getattr(compute.driver, 'nics', None) or
                     virt_nics.NICs(compute.driver))
        self._records = self.nics.records
        self._accounting = interface_locks.AccountingLock()
        self._teardown = interface_teardown.Teardown(
            compute, self.nics, self._accounting)
        self.queue = interface_queue.TeardownQueue(
            self._records, self._teardown.run)

    def load_records(self) -> None:
        if self.nics.records_plugs:
            self._records.load(self._compute.host)

    def port_deleted(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str | None,
    ) -> None:
        """Handle network-vif-deleted, without waiting for anything."""
        if port_id:
            self._mark_gone(instance, port_id, _cached_vif(instance, port_id))
            self.queue.wake(context, instance.uuid)

    @contextlib.contextmanager
    def attaching(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str | None,
    ) -> Iterator[None]:
        """Surround an attach. If its port vanishes, raise PortNotFound."""
        # A request for a port that is attached already fails, and must have
        # no say in that NIC's fate.
        is_new = port_id is not None and not (
            self._records.get_vif(instance.uuid, port_id)
            if self.nics.records_plugs else _cached_vif(instance, port_id))
        with self._working_on(context, instance):
            if port_id and is_new and self.nics.records_plugs:
                # The attach claims resources before it leaves any other
                # trace of the port, and could be killed in between.
                self._records.save(instance.uuid, port_id, None)
            try:
                yield
            except Exception as exc:
                self._records.rows_read.discard(instance.uuid)
                error = self._explain(
                    context, instance, port_id if is_new else None, exc)
                if error is None:
                    raise
                # The manager has sent one if it was the driver that failed.
                if not isinstance(exc, exception.InterfaceAttachFailed):
                    compute_utils.notify_about_instance_action(
                        context, instance, self._compute.host,
                        action=fields.NotificationAction.INTERFACE_ATTACH,
                        phase=fields.NotificationPhase.ERROR, exception=error)
                raise error

    def check_binding(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str | None,
        network_info: network_model.NetworkInfo,
    ) -> None:
        """Stop an attach short of the guest if its port is seen to be gone."""
        if network_info:
            port_id = network_info[0]['id']
            if self._records.is_gone(instance.uuid, port_id):
                raise exception.PortNotFound(port_id=port_id)
            return
        # The port was bound, and yet Neutron did not list it.
        port_id = port_id or self._port_just_created(context, instance)
        if port_id and self._ask(context, instance, port_id) is Presence.GONE:
            raise exception.PortNotFound(port_id=port_id)

    @contextlib.contextmanager
    def plugging(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, vif: network_model.VIF,
    ) -> Iterator[None]:
        """Surround the driver's attach, clearing a dead NIC with its MAC.

        Libvirt would take the second NIC, and could then detach neither.
        """
        with interface_locks.mac(instance.uuid, vif['address']):
            twins = [
                record.port_id for record in self._records.of(instance.uuid)
                if record.port_id != vif['id'] and record.vif and
                record.vif['address'] == vif['address']]
            if twins:
                # Ours may be the dead one.
                self.recheck(context, instance, vif)
            for twin in twins:
                self._clear_twin(context, instance, twin)
            try:
                yield
            except Exception as exc:
                if self.nics.records_plugs:
                    # A call can add the NIC and then lose its connection.
                    self._records.save(instance.uuid, vif['id'], vif)
                    # Only after such an error is the port deallocated.
                    if isinstance(exc, exception.NovaException):
                        with contextlib.suppress(Exception):
                            self.nics.remove(context, instance, vif['id'])
                raise

    def recheck(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, vif: network_model.VIF,
    ) -> None:
        """Fail the attach if its port is gone. In doubt, the attach stands."""
        if self._ask(context, instance, vif['id']) is Presence.GONE:
            if not self.nics.records_plugs:
                self._records.save(instance.uuid, vif['id'], vif)
            raise exception.PortNotFound(port_id=vif['id'])

    @contextlib.contextmanager
    def detaching(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str,
    ) -> Iterator[None]:
        """Surround a detach. If its port vanishes, finish the job."""
        vif = self._records.get_vif(instance.uuid, port_id)
        with self._working_on(context, instance), interface_locks.mac(
                instance.uuid, vif and vif['address']):
            if 'device_metadata' in instance:
                # The API's copy can predate a teardown, and would be saved.
                del instance.device_metadata
            try:
                yield
            except Exception:
                if vif is not None:
                    # The driver unplugs even if the guest keeps the NIC.
                    self._records.save(instance.uuid, port_id, vif)
                self._ask(context, instance, port_id)
                raise
            # For the hypervisor's information only, so it may fail.
            with contextlib.suppress(Exception):
                self.nics.update_metadata(instance)
            # If the port was gone, the detach could not learn from it what to
            # release. And another request may save the port back from its
            # older copy of the instance.
            if vif is not None and (
                    vif.has_allocation() or
                    self._accounting.has_other_readers(instance.uuid)):
                if self._ask(context, instance, port_id) is Presence.UNKNOWN:
                    return
            # An unbind that fails is only logged, and leaves the port cached.
            if not _cached_vif(instance, port_id):
                self._records.unplugged(instance.uuid, port_id)

    def check_removal(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> None:
        """Follow the driver's detach, before the port is deallocated."""
        if self.nics.records_plugs and not self._records.get(
                instance.uuid, vif['id']):
            # The detach could be killed after its last other trace has gone,
            # and before it has released the port's resources.
            self._records.save(instance.uuid, vif['id'], None)
        if self.nics.was_overlooked(instance, vif):
            raise exception.DeviceDetachFailed(
                device=vif['address'], reason=_('It is still in the guest.'))

    def remove_dead_nics(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        passthrough_only: bool = False,
    ) -> None:
        """Remove dead NICs now, ahead of an operation that they would fail.

        Those operations go by the info cache, which no longer has them.
        """
        for record in self._records.of(instance.uuid):
            vif = record.vif
            if not record.gone or vif is None or (
                    passthrough_only and vif['vnic_type'] not in
                    network_model.VNIC_TYPES_DIRECT_PASSTHROUGH):
                continue
            try:
                with interface_locks.port(instance.uuid, vif['id']):
                    self._teardown.remove_nic(context, instance, vif['id'])
            except Exception as exc:
                LOG.warning('Could not remove deleted port %(port)s ahead of '
                            'this operation: %(error)s',
                            {'port': vif['id'], 'error': exc},
                            instance=instance)

    @contextlib.contextmanager
    def _working_on(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> Iterator[None]:
        try:
            with self._accounting.shared(instance.uuid):
                yield
        finally:
            # For what we marked, and for what gave way to us.
            self.queue.wake(context, instance.uuid)

    def _mark_gone(
        self, instance: objects.Instance, port_id: str,
        vif: network_model.VIF | None = None,
    ) -> None:
        LOG.info('Port %s was deleted in Neutron; cleaning up after it',
                 port_id, instance=instance)
        self._records.mark_gone(instance.uuid, port_id, vif)

    def _ask(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str,
    ) -> port_presence.Presence:
        """Find out what has become of a port, and mark it if it is gone."""
        if self._records.is_gone(instance.uuid, port_id):
            return Presence.GONE
        try:
            client = neutron.get_client(context, admin=True)
        except Exception as exc:
            LOG.warning('Neutron did not say whether port %(port)s exists: '
                        '%(error)s', {'port': port_id, 'error': exc},
                        instance=instance)
            return Presence.UNKNOWN
        presence, _port = port_presence.check(client, port_id, instance.uuid)
        if presence is Presence.GONE:
            self._mark_gone(instance, port_id, _cached_vif(instance, port_id))
        # The event may have come while we waited for the answer.
        gone = self._records.is_gone(instance.uuid, port_id)
        return Presence.GONE if gone else presence

    def _explain(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str | None, exc: Exception,
    ) -> exception.PortNotFound | None:
        """Return the error for an attach that failed for want of its port."""
        if port_id:
            presence = self._ask(context, instance, port_id)
            if presence is Presence.GONE:
                return exception.PortNotFound(port_id=port_id)
            if presence is Presence.DISOWNED and not self._records.get_vif(
                    instance.uuid, port_id):
                # It was never bound, or the attach has undone that.
                self._records.unplugged(instance.uuid, port_id)
        if isinstance(exc, exception.PortNotFound):
            return exc
        if isinstance(exc, neutron_client_exc.PortNotFoundClient):
            # The port that Nova made went before it could be bound. The heal
            # task may have cached it, and only the message names it.
            message = exc.message.splitlines()[0]
            for named in filter(uuidutils.is_uuid_like, message.split()):
                self._ask(context, instance, named)
            return exception.PortNotFound(message)
        return None

    def _port_just_created(
        self, context: nova_context.RequestContext, instance: objects.Instance,
    ) -> str | None:
        # Attaches by network take turns, and those by port are on record or
        # in the cache. So of the other rows, the newest is this attach's.
        rows = [
            row for row in objects.VirtualInterfaceList.get_by_instance_uuid(
                context, instance.uuid)
            if self._records.is_gone(instance.uuid, row.uuid) or not (
                self._records.get(instance.uuid, row.uuid) or
                _cached_vif(instance, row.uuid))]
        return max(rows, key=lambda row: row.id).uuid if rows else None

    def _clear_twin(
        self, context: nova_context.RequestContext,
        instance: objects.Instance, port_id: str,
    ) -> None:
        presence = self._ask(context, instance, port_id)
        try:
            if presence is Presence.UNKNOWN:
                raise exception.PortInUse(port_id=port_id)
            if presence is Presence.GONE:
                self.nics.remove(context, instance, port_id)
        except Exception as exc:
            LOG.warning('Refusing to attach a port that has the MAC address '
                        'of port %(port)s, whose NIC could not be removed: '
                        '%(error)s', {'port': port_id, 'error': exc},
                        instance=instance)
            raise exception.InterfaceAttachFailed(instance_uuid=instance.uuid)
