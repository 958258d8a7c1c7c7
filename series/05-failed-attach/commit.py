# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

MANAGER = 'nova/compute/manager.py'

COMMIT = series.Commit(stable=True, edits=(
    e.Members(MANAGER, 'ComputeManager._recheck_attached_port',
              ('_blame_deleted_port',)),
    e.Wrap(MANAGER, 'ComputeManager.attach_interface',
           'with self._blame_deleted_port(context, instance, port_id):',
           around=e.Call('do_attach_interface')),
), files=(
    'nova/tests/functional/regressions/test_port_deleted_during_bind.py',
    'releasenotes/notes/port-deleted-during-bind-0c6e93d1a85f47b2.yaml',
))
