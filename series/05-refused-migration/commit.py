# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

COMMIT = series.Commit(stable=True, edits=(
    e.AddException(
        'nova/conductor/manager.py', 'ComputeTaskManager._live_migrate',
        'exception.PortNotFound', beside='exception.MigrationPreCheckError'),
), files=(
    'nova/tests/functional/regressions/test_live_migrate_deleted_port.py',
    'releasenotes/notes/live-migrate-deleted-port-4e8a27f5b0d1c639.yaml',
))
