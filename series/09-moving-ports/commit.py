# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

NETWORK_API = 'nova/network/neutron.py'

COMMIT = series.Commit(edits=(
    e.Members(NETWORK_API, 'port_exists', ('MovingPortsClient',)),
    e.Insert(NETWORK_API, 'API._update_port_with_migration_profile',
             'admin_client = MovingPortsClient(admin_client)', before=e.START),
    e.Insert(NETWORK_API, 'API.migrate_instance_start',
             'client = MovingPortsClient(client)', after=e.Call('get_client')),
    e.Insert(NETWORK_API, 'API._update_port_binding_for_instance',
             'neutron = MovingPortsClient(neutron)',
             after=e.Call('get_client')),
), files=(
    'nova/tests/functional/interfaces/test_moving_ports.py',
    'releasenotes/notes/moving-deleted-port-c7a05f3e2d9b8146.yaml',
))
