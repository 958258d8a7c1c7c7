# Only our members of Nova's compute manager. They are copied into it by name.
# SPDX-License-Identifier: Apache-2.0

"""The fix: wait for the lock, recheck, detach.

Nova's handler of network-vif-deleted now calls _remove_deleted_vif(), and its
attach_interface() ends by calling _recheck_attached_port(). Those two hooks
are in series/04-race/commit.py. Each member after those has a commit of its
own.
"""

import contextlib
import functools
import typing as ty

from oslo_log import log as logging

from nova.compute.manager import LOG  # Nova's own
from nova.compute import vm_states
import nova.context
from nova import exception
from nova.network import model as network_model
from nova import objects
from nova import utils


class ComputeManager:

    # series/04-race: the lock and the recheck

    def _remove_deleted_vif(
        self,
        context: nova.context.RequestContext,
        instance: 'objects.Instance',
        vif: network_model.VIF,
    ) -> None:
        """Take a deleted port's NIC out of the guest, then out of the cache.

        This waits for any attach or detach of the port, and is safe to repeat.
        """
        port_id = vif['id']

        @utils.synchronized('interface-%s-%s' % (instance.uuid, port_id))
        def do_remove_deleted_vif() -> None:
            if (
                vif['vnic_type'] in network_model.VNIC_TYPES_SRIOV and
                not objects.VirtualInterface.get_by_uuid(context, port_id)
            ):
                # A detach got the lock first, deleted that record and freed
                # the VF. An unplug now could reset it under its next guest.
                LOG.debug('Deleted port %s is detached already', port_id,
                          instance=instance)
                return

            try:
                self.driver.detach_interface(context, instance, vif)
            except NotImplementedError:
                pass  # This driver has no hot-unplug: only the cache changes.
            except exception.NovaException as exc:
                # Leave the cache alone: a VIF in it can still be detached.
                guest_is_gone = isinstance(exc, exception.InstanceNotFound)
                LOG.log(logging.DEBUG if guest_is_gone else logging.WARNING,
                        'Detach interface failed for deleted port %s: %s',
                        port_id, exc, instance=instance)
                return

            self.network_api.remove_cached_vif(context, instance, port_id)

        do_remove_deleted_vif()

    def _recheck_attached_port(
        self,
        context: nova.context.RequestContext,
        instance: 'objects.Instance',
        vif: network_model.VIF,
    ) -> None:
        """Undo an attach whose port was deleted while it ran.

        The port's network-vif-deleted event is not enough: it may have been
        handled before the VIF was in the info cache, or never be sent.

        :raises: PortNotFound if the port is gone
        """
        if self.network_api.is_port_deleted(context, vif['id']):
            LOG.info('Port %s was deleted during its attach; removing its NIC',
                     vif['id'], instance=instance)
            # The handler reports this too, but may no longer find the VIF.
            providers = (vif['profile'] or {}).get('allocation')
            if providers:
                LOG.error('The resource allocation of port %s on %s is leaked '
                          'until the instance is deleted',
                          vif['id'], providers, instance=instance)
            self._remove_deleted_vif(context, instance, vif)
            raise exception.PortNotFound(port_id=vif['id'])

    # series/05-failed-attach

    @contextlib.contextmanager
    def _blame_deleted_port(
        self,
        context: nova.context.RequestContext,
        instance: 'objects.Instance',
        port_id: 'str | None',
    ) -> 'ty.Iterator[None]':
        """Turn a failure into PortNotFound if the user's port is gone."""
        try:
            yield
        except Exception:
            if port_id and self.network_api.is_port_deleted(context, port_id):
                LOG.warning('The attach of port %s failed, and the port has '
                            'been deleted', port_id, exc_info=True,
                            instance=instance)
                raise exception.PortNotFound(port_id=port_id)
            raise

    # series/07-uncached-nic

    def _remove_uncached_vif(
        self,
        context: nova.context.RequestContext,
        instance: 'objects.Instance',
        port_id: str,
    ) -> None:
        """Remove a deleted port's NIC if a refresh has dropped its VIF."""
        if any(vif['id'] == port_id for vif in instance.get_network_info()):
            return

        # Do any long wait first, and only then read the guest and the state.
        @utils.synchronized('interface-%s-%s' % (instance.uuid, port_id))
        def find_vif() -> 'network_model.VIF | None':
            return self.driver.get_vif_from_guest(instance, port_id)

        vif = find_vif()
        if not vif:
            return

        # The API allows a detach in these states only. In the others an unplug
        # can break a move, a resume or an unrescue. The event may be old.
        instance = objects.Instance.get_by_uuid(context, instance.uuid)
        if instance.task_state or instance.vm_state not in (
            vm_states.ACTIVE, vm_states.PAUSED, vm_states.STOPPED,
        ):
            LOG.warning('The guest keeps the NIC %s of deleted port %s, since '
                        'the instance is %s. A hard reboot removes it.',
                        vif['address'], port_id,
                        instance.task_state or instance.vm_state,
                        instance=instance)
            return

        LOG.info('Deleted port %s is no longer in the info cache, but the '
                 'guest has its NIC; removing it', port_id, instance=instance)
        self._remove_deleted_vif(context, instance, vif)


# series/02-deletes-last

def handles_deleted_ports_last(
    function: 'ty.Callable[..., None]',
) -> 'ty.Callable[..., None]':
    """Split a batch of external events so that no delete hinders another.

    Removing a NIC can take minutes, and can fail. So the other events go
    first, and then each network-vif-deleted by itself.
    """

    @functools.wraps(function)
    def decorated_function(
        self: 'ComputeManager',
        context: nova.context.RequestContext,
        instances: 'list[objects.Instance]',
        events: 'list[objects.InstanceExternalEvent]',
    ) -> None:
        deletes = [e for e in events if e.name == 'network-vif-deleted']
        # Only a refresh of the same instance comes later still. Before the
        # delete, it would drop the VIF that the delete needs.
        with_deletes = {event.instance_uuid for event in deletes}
        refreshes = [e for e in events if e.name == 'network-changed' and
                     e.instance_uuid in with_deletes]
        put_off = deletes + refreshes
        others = [event for event in events if event not in put_off]

        try:
            function(self, context, instances, others)
        finally:
            for event in put_off:
                try:
                    function(self, context, instances, [event])
                except Exception:
                    LOG.exception('Failed to handle event %s', event.key,
                                  instance_uuid=event.instance_uuid)

    return decorated_function
