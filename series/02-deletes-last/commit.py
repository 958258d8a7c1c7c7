# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

MANAGER = 'nova/compute/manager.py'

COMMIT = series.Commit(stable=True, edits=(
    e.Members(MANAGER, 'wrap_instance_fault', ('handles_deleted_ports_last',)),
    e.Decorate(MANAGER, 'ComputeManager.external_instance_event',
               'handles_deleted_ports_last',
               parameters=('self', 'context', 'instances', 'events')),
), files=(
    'nova/tests/unit/compute/test_event_batches.py',
    'releasenotes/notes/deleted-ports-last-71b4d0e9c3a2f586.yaml',
))
