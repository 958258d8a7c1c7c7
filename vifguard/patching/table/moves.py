# SPDX-License-Identifier: Apache-2.0

"""Moves that strand a living port. Each fix stands alone on bare Nova."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

RPC_API = 'nova/compute/rpcapi.py'

_CREATE_BINDING = '''
    def _create_port_binding(self, context, client, instance, port_id, data):
        """Bind a port to a host, in place of what an earlier move left."""
        host = data['binding']['host']
        try:
            return client.create_port_binding(port_id, data)['binding']
        except neutron_client_exc.Conflict as conflict:
            try:
                # Ask neutron last: a move may activate it before it ends.
                if self._is_earlier_move_running(context, instance):
                    raise conflict
                old = client.show_port_binding(port_id, host)['binding']
                if old['status'] != 'INACTIVE':
                    raise conflict
                # Its profile may name a VF that another guest has by now.
                client.delete_port_binding(port_id, host)
            except exception.NovaException:
                raise conflict
        LOG.warning('Deleted the inactive binding of port %s that an earlier '
                    'move left on host %s.', port_id, host, instance=instance)
        return client.create_port_binding(port_id, data)['binding']

    @staticmethod
    def _is_earlier_move_running(context, instance):
        # An admin who resets the state can begin a second live migration.
        # The one that is binding ports is still 'accepted', and not listed.
        if objects.MigrationList.get_in_progress_by_instance(
                context, instance.uuid):
            return True
        # The destination rolls back after the migration is marked as failed,
        # and would destroy the guest that a new one sends there. An event
        # that has been open for an hour belongs to a service that died.
        actions = objects.InstanceActionList.get_by_instance_uuid(
            context, instance.uuid, limit=20)
        return any(
            'rollback_live_migration' in event.event and
            not event.finish_time and
            time.time() - event.start_time.timestamp() < 3600
            for action in actions
            for event in objects.InstanceActionEventList.get_by_action(
                context, action.id))
    '''

_LEFT_BEHIND = '''
    @staticmethod
    def _discard_flavor_changes(instance):
        """Keep save() from overwriting what a resize has stored meanwhile."""
        # Merely loading these fields marks them as changed.
        instance.obj_reset_changes(
            ['flavor', 'old_flavor', 'new_flavor', 'numa_topology',
             'migration_context'], recursive=True)

    def _get_instance_if_port_left_behind(self, context, instance, port_id):
        """Return the instance as it is now, if it has moved without a port.

        A cold migration takes along each port that is bound when it finishes.
        """
        try:
            # The domain that it leaves on this host is shut off.
            if self.driver.get_info(instance).state != power_state.SHUTDOWN:
                return None
            moved = objects.Instance.get_by_uuid(context, instance.uuid)
            if (moved.host != self.host and moved.task_state is None and
                    moved.vm_state == vm_states.RESIZED):
                port = self.network_api.show_port(
                    nova.context.get_admin_context(), port_id)['port']
                if port['binding:host_id'] == self.host:
                    return moved
        except exception.NotFound:
            pass  # With no domain or no port, nothing has to follow.
        except Exception as exc:
            LOG.warning('Unable to tell whether the instance has moved: %s',
                        exc, instance=instance)
        return None
    '''

_FOLLOW_THE_GUEST = """
    self._discard_flavor_changes(instance)
    moved = self._get_instance_if_port_left_behind(
        context, instance, network_info[0]['id'])
    if moved:
        self._deallocate_port_for_instance(
            context, instance, network_info[0]['id'],
            pci_device=pci_device)
        if pci_device or resources:
            # A revert would have no VF or allocation for this port.
            raise exception.InterfaceAttachFailed(
                instance_uuid=instance.uuid)
        return self.compute_rpcapi.attach_interface(
            context, moved, network_id, port_id, requested_ip, tag=tag)
    """

_FREE_CLAIMS = '''
    def free_pci_claims_at_destination(self, ctxt, instance, host):
        """Roll back a live migration that has PCI claims but no move claim.

        This is a cast, since the destination may be down. It uses the topic
        of the requests that claim devices, and so arrives before a later one.
        """
        # The destination subtracts the flavor from its usage, to which only
        # a move claim would have added it.
        instance = instance.obj_clone()
        for size in ('vcpus', 'memory_mb', 'root_gb', 'ephemeral_gb', 'swap'):
            setattr(instance.flavor, size, 0)
        instance.migration_context = None
        instance.obj_reset_changes(recursive=True)
        cctxt = self.router.client(ctxt).prepare(
            server=host, version=self._ver(ctxt, '5.3'))
        cctxt.cast(ctxt, 'drop_move_claim_at_destination', instance=instance)
    '''

_ALLOW_SURPLUS = '''
    @contextlib.contextmanager
    def _allow_surplus(self, context, allocations, request_spec):
        """If the ports do not use up the allocation, map them all the same.

        It still has the share of any port that went during the resize.
        """
        try:
            yield
        except ValueError:
            groups, fits = request_spec.requested_resources, []
            traits = {
                rp: self.reportclient.get_provider_traits(context, rp).traits
                for rp in allocations}
            for rps in itertools.product(*(
                [rp for rp in traits if group.required_traits <= traits[rp]]
                for group in groups
            )):
                left = {rp: collections.Counter(allocations[rp]['resources'])
                        for rp in rps}
                for group, rp in zip(groups, rps):
                    left[rp].subtract(group.resources)
                amounts = [n for each in left.values() for n in each.values()]
                if min(amounts) >= 0:
                    fits.append((sum(amounts), rps))
            if not fits:
                raise
            # The tightest fit avoids a provider that only such a port used.
            for group, rp in zip(groups, min(fits)[1]):
                group.provider_uuids = [rp]
    '''


def steps() -> tuple[e.Step, ...]:
    return (_leftover_binding(), _overtaken_attach(), _claimed_vf(),
            _revert_surplus())


def _leftover_binding() -> e.Step:
    bind = 'API.bind_ports_to_host'
    return e.Step('leftover-binding', alone=True, files=(
        c.REGRESSIONS + 'test_bug_1979072.py',
        c.NOTES + 'leftover-port-binding-5d0c8e3a71b94f26.yaml',
    ), edits=(
        e.Replace(c.NETWORK_API, bind, e.Call('client.create_port_binding'),
                  """
            binding = self._create_port_binding(
                context, client, instance, port_id, data)
            """),
        e.AddMember(c.NETWORK_API, bind, _CREATE_BINDING),
    ))


def _overtaken_attach() -> e.Step:
    return e.Step('overtaken-attach', alone=True, files=(
        c.REGRESSIONS + 'test_resize_during_attach.py',
        c.NOTES + 'resize-during-attach-a93f17c6e0d2485b.yaml',
    ), edits=(
        e.AddMember(
            c.MANAGER, 'ComputeManager._claim_pci_device_for_interface_attach',
            _LEFT_BEHIND),
        e.Insert(c.MANAGER, c.ATTACH, before=e.Assign('image_meta'),
                 code=_FOLLOW_THE_GUEST),
        e.Insert(c.MANAGER, c.DETACH,
                 before=e.Call('self._deallocate_port_for_instance'),
                 code='self._discard_flavor_changes(instance)'),
    ))


def _claimed_vf() -> e.Step:
    drop = 'drop_move_claim_at_destination'
    return e.Step('claimed-vf', alone=True, files=(
        c.REGRESSIONS + 'test_live_migration_pci_claims.py',
        c.NOTES + 'live-migration-pci-claims-6be48d2f90a3c715.yaml',
    ), edits=(
        e.AddMember(RPC_API, f'ComputeAPI.{drop}', _FREE_CLAIMS),
        e.Insert(c.MANAGER, 'ComputeManager._rollback_live_migration',
                 before=e.Assign('instance.task_state'), code="""
            # On shared storage the destination has heard of no rollback.
            pci = instance.pci_requests
            if (not do_cleanup and 'requests' in pci and pci.requests and
                    'src_supports_numa_live_migration' not in migrate_data):
                self.compute_rpcapi.free_pci_claims_at_destination(
                    context, instance, dest)

            """),
        e.Insert(c.MANAGER, f'ComputeManager.{drop}', before=e.START, code="""
            # A live migration claims PCI devices apart from its move claim.
            if self.rt.pci_tracker:
                self.rt.free_pci_device_claims_for_instance(context, instance)
            """),
    ))


def _revert_surplus() -> e.Step:
    fill = 'ComputeManager._fill_provider_mapping_based_on_allocs'
    return e.Step('revert-surplus', alone=True, files=(
        c.REGRESSIONS + 'test_revert_with_a_port_gone.py',
        c.NOTES + 'revert-port-gone-8c27d4f1b05e93a6.yaml',
    ), edits=(
        e.Import(c.MANAGER, 'import collections'),
        e.Import(c.MANAGER, 'import itertools'),
        e.AddMember(c.MANAGER, fill, _ALLOW_SURPLUS),
        e.Wrap(c.MANAGER, fill, e.Call(
            'scheduler_utils.fill_provider_mapping_based_on_allocation'),
            'with self._allow_surplus(context, allocations, request_spec):'),
    ))
