# SPDX-License-Identifier: Apache-2.0

"""The batched rebuild of the network info cache. It needs no other step."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c


#: Nova's tests that expect each call to reach their own mock client.
UNBATCHED_TESTS = (
    'TestAPI._test_deallocate_port_for_instance',
    'TestAPI._test_get_instance_nw_info',
    'TestAPI._test_get_instance_nw_info_helper',
    'TestAPI.test_build_network_info_model',
    'TestAPI.test_create_resource_request_extended',
    'TestAPI.test_create_resource_requests',
    'TestGetInstanceNetworkInfo.test_get_instance_nw_info_force_refresh',
    'TestGetInstanceNetworkInfo.test_get_nw_info_refresh_vif_id_add_vif',
    'TestGetInstanceNetworkInfo.test_get_nw_info_refresh_vif_id_update_vif',
)


def step(release: int) -> e.Step:
    return e.Step('rebuild', files=(
        'nova/network/batching.py',
        'nova/tests/unit/network/test_batching.py',
        'releasenotes/notes/batched-cache-rebuild-7c1e4b90d35fa268.yaml',
    ), edits=(*_hooks(), *_pinned_tests()))


def _hooks() -> tuple[e.Edit, ...]:
    return (
        e.Import(c.NETWORK_API, 'from nova.network import batching'),
        e.Insert(c.NETWORK_API, 'API._build_network_info_model',
                 after=e.Assign('current_neutron_ports'), code="""
            client = batching.BatchingClient(client, [
                port for port in current_neutron_ports
                if refresh_vif_id in (None, port['id'])])
            """),
        e.AddArgument(c.NETWORK_API, 'API._build_vif_model',
                      e.Call('self._nw_info_build_network'), 'client=client'),
        e.AddParameter(
            c.NETWORK_API, 'API._nw_info_build_network', 'client=None'),
        e.ReplaceStatement(
            c.NETWORK_API, 'API._nw_info_build_network', e.Call('get_client'),
            'neutron = client or get_client(context, admin=True)'),
        # It asks twice about each network.
        e.Insert(c.NETWORK_API, 'API.create_resource_requests',
                 after=e.Call('get_client'),
                 code='neutron = batching.BatchingClient(neutron)'),
    )


def _pinned_tests() -> tuple[e.Edit, ...]:
    """Change the tests that pin the calls; the message says why."""
    return (
        *(e.Insert(c.NETWORK_TESTS, test, before=e.START, code="""
            # Let each call reach the mock client. See test_batching.
            self.stub_out('nova.network.batching.BatchingClient',
                          lambda client, ports=(): client)
            """) for test in UNBATCHED_TESTS),
        # These counted one more client for each port.
        *(e.ReplaceStatement(
            c.NETWORK_TESTS, test, e.Call('mock_get_client.assert_has_calls'),
            'mock_get_client.assert_called_once_with(mock.ANY, admin=True)',
        ) for test in ('TestAPI.test_build_network_info_model',
                       'TestAPI.test_get_instance_nw_info_without_subnet')),
        e.ReplaceStatement(
            c.NETWORK_TESTS, 'TestAPI._test_deallocate_port_for_instance',
            e.Call('expected_get_client_calls.append'), ''),
    )
