# SPDX-License-Identifier: Apache-2.0

from lab.harness import cloud as lab_cloud
from lab.harness import gates
from lab.harness import traces
from lab.tests import base
from lab import util

# Well below the lab's vif_plugging_timeout.
PROMPT_SECONDS = 60


@base.full
class BuildTest(base.TestCase):

    def test_build_does_not_wait_for_a_deleted_port(self):
        base.run_nova()
        cloud = lab_cloud.Cloud()
        port = cloud.create_port()
        self.addCleanup(cloud.delete_port, port)
        listed = (f'answer {gates.update(port)}', gates.PORTS_LISTED[-1])
        with gates.neutron(listed) as wait_until_held:
            server = cloud.create_server('build', port)
            self.addCleanup(cloud.delete_server, server)
            wait_until_held()
            cloud.delete_port(port)
            lab_cloud.wait_for_event(port.id)

        util.wait('the build to end', lambda: (
            cloud.status(server) in ('ACTIVE', 'ERROR')), PROMPT_SECONDS, 1)
        self.assertEqual([], traces.left(server, port, base.TEARDOWN_SECONDS))
