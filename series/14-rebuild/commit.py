# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

NETWORK_API = 'nova/network/neutron.py'

HOOKS = (
    e.Import(NETWORK_API, 'from nova.network import batching'),
    e.Insert(NETWORK_API, 'API._build_network_info_model', """
        client = batching.for_rebuild(
            client, current_neutron_ports, refresh_vif_id)
        """, after=e.Assign('current_neutron_ports')),
    e.AddArgument(NETWORK_API, 'API._build_vif_model', 'client=client',
                  to=e.Call('self._nw_info_build_network')),
    e.Expect(NETWORK_API, 'API._nw_info_build_network', e.Call('get_client'),
             known=('d9adac3a9d947716',)),
    e.AddParameter(NETWORK_API, 'API._nw_info_build_network', 'client=None'),
    e.Insert(NETWORK_API, 'API._nw_info_build_network',
             'neutron = batching.prefer(client, over=neutron)',
             after=e.Call('get_client')),
    # It asks twice about each network.
    e.Insert(NETWORK_API, 'API.create_resource_requests',
             'neutron = batching.BatchingClient(neutron)',
             after=e.Call('get_client')),
)

# Nova's tests that expect each call to reach their own mock client.
TESTS = 'nova/tests/unit/network/test_neutron.py'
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
TURN_BATCHING_OFF = 'self.useFixture(test_batching.Unbatched())'

CHANGED_TESTS = (
    e.Import(TESTS, 'from nova.tests.unit.network import test_batching'),
    *(e.Insert(TESTS, test, TURN_BATCHING_OFF, before=e.START)
      for test in UNBATCHED_TESTS),
)

COMMIT = series.Commit(edits=(*HOOKS, *CHANGED_TESTS), files=(
    'nova/network/batching.py',
    'nova/tests/unit/network/test_batching.py',
    'releasenotes/notes/batched-cache-rebuild-7c1e4b90d35fa268.yaml',
))
