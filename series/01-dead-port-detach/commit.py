# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

COMMIT = series.Commit(stable=True, edits=(
    e.AddException(
        'nova/network/neutron.py', 'API.deallocate_port_for_instance',
        'neutron_client_exc.PortNotFoundClient',
        beside='exception.PortNotFound'),
), files=(
    'nova/tests/functional/regressions/test_detach_deleted_port.py',
    'releasenotes/notes/detach-deleted-port-a3d95c7e1f60b482.yaml',
))
