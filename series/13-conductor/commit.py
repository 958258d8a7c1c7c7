# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

EVENTS_API = 'nova/api/openstack/compute/server_external_events.py'

COMMIT = series.Commit(edits=(
    e.Import(EVENTS_API, 'from nova.conductor import deleted_ports'),
    e.Insert(EVENTS_API, 'ServerExternalEventsController.create',
             'deleted_ports.forget_on_event(instances, response_events)\n\n',
             before=e.Assign('robj')),
), files=(
    'nova/conductor/deleted_ports.py',
    'nova/tests/functional/interfaces/test_conductor.py',
    'releasenotes/notes/unshelve-deleted-port-b5e26c90d17a43f8.yaml',
))
