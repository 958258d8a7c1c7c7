# SPDX-License-Identifier: Apache-2.0

"""Two fixes that keep Nova from destroying a port that is not its own."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

DEALLOCATE = 'API.deallocate_for_instance'
PREEXISTING = e.Call('self._get_preexisting_port_ids')
#: Nova's tests whose mocks have no info cache, or leave the ports out of it.
STUBBED = {
    '_get_more_ports_to_keep': (
        'TestAPI._test_deallocate_for_instance',
        'TestAPI.test_deallocate_for_instance_port_not_found',
        'TestAPI.test_deallocate_for_instance_uses_delete_helper'),
    '_clean_up_unbound_ports': (
        'TestAPI.test_allocate_for_instance_unbind',
        'TestAllocateForInstance.test_allocate_for_instance_minimal_args'),
}

_USER_PORTS = '''
    def _get_uncached_user_port_ids(self, context, instance, ports):
        """Return those uncached ports that nova may not have created."""
        cached = {vif['id'] for vif in instance.get_network_info()}
        return {port['id'] for port in ports if port['id'] not in cached and
                not self._was_created_by_nova(context, instance, port)}

    def _get_more_ports_to_keep(self, context, instance, ports):
        cached = {vif['id'] for vif in instance.get_network_info()}
        ports = [port for port in ports if port['id'] not in cached]
        if ports:
            # An attach may have ended since the caller loaded the instance.
            compute_utils.refresh_info_cache_for_instance(context, instance)
        return self._get_uncached_user_port_ids(
            context, instance, ports
        ).union(self._get_preexisting_port_ids(instance))

    def _was_created_by_nova(self, context, instance, port):
        # Nova creates a port, with no name, after the boot or attach request.
        # A user creates it before. Within one second, either may have.
        if port.get('name') or not port.get('created_at'):
            return False
        row = objects.VirtualInterface.get_by_uuid(context, port['id'])
        actions = objects.InstanceActionList.get_by_instance_uuid(
            context, instance.uuid)
        requested_at = max([instance.created_at] + [
            action.start_time for action in actions
            if action.action == instance_actions.ATTACH_INTERFACE and
            (not row or action.start_time <= row.created_at)])
        return port['created_at'] > utils.isotime(requested_at)

    def _clean_up_unbound_ports(self, context, instance, port_ids, created):
        """Finish a delete that has unbound ports while we attached them."""
        neutron = get_client(context)
        for port in neutron.list_ports(id=port_ids)['ports']:
            if port['device_id'] == instance.uuid:
                continue
            # A row that is newer than the delete would fail the next attach.
            row = objects.VirtualInterface.get_by_uuid(context, port['id'])
            if row and row.instance_uuid == instance.uuid:
                row.destroy()
            if port['id'] in created and not port['device_id']:
                self._delete_ports(neutron, instance, [port['id']])
    '''

_OWN_PORTS = '''
    def _is_taken(self, port, instance):
        owner = instance and port and port.get('device_id')
        return bool(owner) and owner != instance.uuid

    def _show_own_port(self, context, port_id, instance, fields, **kwargs):
        if instance:
            fields = fields + ['device_id', 'revision_number', 'status']
        port = self._show_port(context, port_id, fields=fields, **kwargs)
        if self._is_taken(port, instance):
            LOG.info('Port %s now belongs to another device.', port_id)
            raise exception.PortInUse(port_id=port_id)
        if port.get('status') == 'ACTIVE':
            # An unplugged port is about to go DOWN, and get a new revision.
            port.pop('revision_number', None)
        return port

    def _update_own_port(self, port_id, body, client, instance, port):
        """Raise PortInUse if the port was taken; retry on other changes."""
        for _try in range(3 if port and port.get('revision_number') else 0):
            try:
                return client.update_port(
                    port_id, body, revision_number=port.get('revision_number'))
            except neutron_client_exc.NeutronClientException as exc:
                if exc.status_code != 412:
                    raise
            port = self._show_own_port(
                None, port_id, instance, [], neutron_client=client)
        return client.update_port(port_id, body)
    '''


def steps(release: int) -> tuple[e.Step, ...]:
    return _user_ports(), _taken_ports(release)


def _user_ports() -> e.Step:
    allocate = 'API.allocate_for_instance'
    build = 'API._build_network_info_model'
    return e.Step('user-ports', (
        c.REGRESSIONS + 'test_user_port_deleted.py',
        c.NOTES + 'keep-user-port-5d1c8e37a90b46f2.yaml',
    ), (
        e.Import(c.NETWORK_API, 'from nova.compute import instance_actions'),
        e.AddMember(
            c.NETWORK_API, 'API._get_preexisting_port_ids', _USER_PORTS),
        e.Insert(c.NETWORK_API, allocate, after=e.Assign('nw_info'), code="""
            missing = set(ordered_port_ids) - {vif['id'] for vif in nw_info}
            if missing:
                self._clean_up_unbound_ports(
                    context, instance, list(missing), created_port_ids)
            """),
        e.Insert(c.NETWORK_API, DEALLOCATE, after=PREEXISTING, code="""
            if not requested_networks:
                ports_to_skip |= self._get_more_ports_to_keep(
                    context, instance, data.get('ports', []))
            """),
        e.Insert(c.NETWORK_API, build, before=PREEXISTING, code="""
            for cached in instance.get_network_info() if port_ids else ():
                if cached['id'] in port_ids:
                    # An event got here first and guessed. Our caller knows.
                    cached['preserve_on_delete'] = False
            """),
        e.Insert(c.NETWORK_API, build, after=PREEXISTING, code="""
            if force_refresh or refresh_vif_id:
                preexisting_port_ids |= self._get_uncached_user_port_ids(
                    context, instance, current_neutron_ports)
            """),
        *(e.Insert(c.NETWORK_TESTS, test, before=e.START, code=f"""
            self.stub_out('nova.network.neutron.API.{method}',
                          lambda *args: set())
            """) for method, tests in STUBBED.items() for test in tests),
    ), alone=True)


def _taken_ports(release: int) -> e.Step:
    api, unbind = c.NETWORK_API, 'API._unbind_ports'
    bind_all, detach = ('API._update_ports_for_instance',
                        'API.deallocate_port_for_instance')
    show, update = 'self._show_own_port', 'self._update_own_port'
    return e.Step('taken-ports', (
        c.REGRESSIONS + 'test_port_taken_from_server.py',
        c.NOTES + 'leave-taken-port-b83f0a6e41d7c925.yaml',
    ), (
        e.AddMember(api, 'API._update_port', _OWN_PORTS),
        e.AddParameter(api, 'API._update_port', 'port=None'),
        e.Insert(api, bind_all, before=e.Call('self._update_port'), code="""
            seen = (requested_ports_dict or {}).get(port_id, {})
            condition = {'port': seen} if 'revision_number' in seen else {}
            """),
        e.AddArgument(
            api, bind_all, e.Call('self._update_port'), '**condition'),
        e.AddParameter(api, unbind, 'instance=None'),
        *(e.AddArgument(api, method, e.Call('self._unbind_ports'),
                        'instance=instance')
          for method in (bind_all, DEALLOCATE, detach)),
        e.Insert(api, unbind, before=e.Assign('port_req_body'),
                 code='port = None'),
        e.Rename(api, unbind, 'self._show_port', show),
        e.AddArgument(api, unbind, e.Call(show), 'instance=instance'),
        *(edit for method in ('API._update_port', unbind) for edit in (
            e.Rename(api, method, 'port_client.update_port', update),
            e.AddArgument(
                api, method, e.Call(update), 'port_client, instance, port'))),
        *(e.Catch(api, unbind, e.Call(call), """
            except exception.PortInUse:
                continue
            """) for call in (show, update)),
        e.Wrap(api, detach, e.Call('self._delete_ports'),
               'if not self._is_taken(port, instance):'),
        e.Insert(api, detach, code="""
            if vif and 'instance_uuid' in vif:
                vif = vif if vif.instance_uuid == instance.uuid else None
            """, after=e.Call('objects.VirtualInterface.get_by_uuid')),
        *_pinned_calls(release),
    ), alone=True)


def _pinned_calls(release: int) -> tuple[e.Edit, ...]:
    """Add the new arguments to the calls that Nova's tests expect."""
    rollback = 'update_ports_for_instance_fails_'
    return (
        *(e.AddArgument(
            c.NETWORK_TESTS, f'TestAPI.test_{test}',
            e.Call(f'{mock}.assert_called_once_with'), 'instance=mock.ANY',
        ) for mock, test in (
            ('mock_unbind', 'allocate_for_instance_ex1'),
            ('mock_unbind', 'allocate_for_instance_unbind'),
            ('mock_unbind', 'preexisting_deallocate_for_instance'),
            ('mock_unbind', 'preexisting_deallocate_port_for_instance'),
            ('mock_unbind_ports', rollback + 'rollback_ports_and_vifs'),
            *[('mock_unbind_ports', rollback + 'delete_all_created_ports')] * (
                release >= 33))),
        e.Insert(c.NETWORK_TESTS, 'TestAPI._test_deallocate_for_instance',
                 after=e.Call('expected_show_port_calls.append'), code="""
            expected_show_port_calls[-1].kwargs['fields'].extend(
                ['device_id', 'revision_number', 'status'])
            """),
    )
