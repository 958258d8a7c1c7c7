# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

COMMIT = series.Commit(first=33, edits=(
    e.Replace('nova/virt/libvirt/host.py', 'Host.__init__', """
        # If the daemon dies while _get_connection() waits for it, libvirt
        # calls _connection_closed() in that thread, which holds this lock.
        self._wrapped_conn_lock = threading.RLock()
        """, old=e.Assign('self._wrapped_conn_lock'),
        known=('5bd79da6cabc117e',)),
), files=(
    'nova/tests/unit/virt/test_libvirt_reconnect.py',
    'releasenotes/notes/libvirt-reconnect-3e9a51d07c6b24f8.yaml',
))
