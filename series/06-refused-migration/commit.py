# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

CONDUCTOR = 'nova/conductor/manager.py'

COMMIT = series.Commit(stable=True, edits=(
    e.Members(CONDUCTOR, 'ComputeTaskManager._live_migrate',
              ('_refusing_deleted_port',)),
    e.Wrap(CONDUCTOR, 'ComputeTaskManager._live_migrate',
           'with self._refusing_deleted_port():',
           around=e.Call('task.execute')),
), files=(
    'nova/tests/functional/regressions/test_live_migrate_deleted_port.py',
    'releasenotes/notes/live-migrate-deleted-port-4e8a27f5b0d1c639.yaml',
))
