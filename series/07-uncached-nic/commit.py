# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

MANAGER = 'nova/compute/manager.py'

COMMIT = series.Commit(stable=True, edits=(
    e.Members('nova/virt/driver.py', 'ComputeDriver.detach_interface',
              ('get_vif_from_guest',)),
    e.Members('nova/virt/libvirt/driver.py', 'LibvirtDriver.detach_interface',
              ('get_vif_from_guest',)),
    e.Members(MANAGER, 'ComputeManager._remove_deleted_vif',
              ('_remove_uncached_vif',)),
    e.Insert(
        MANAGER, 'ComputeManager._process_instance_vif_deleted_event',
        'self._remove_uncached_vif(context, instance, deleted_vif_id)\n\n',
        before=e.START),
), files=(
    'nova/tests/functional/regressions/test_port_deleted_before_refresh.py',
    'nova/tests/unit/compute/test_uncached_ports.py',
    'releasenotes/notes/uncached-deleted-port-d62f18b7a4c0e935.yaml',
))
