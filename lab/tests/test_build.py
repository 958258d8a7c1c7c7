# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

import testtools

from lab.harness import cloud as lab_cloud
from lab.harness import gates
from lab.harness import traces
from lab.tests import base
from lab import util

# Well below the lab's vif_plugging_timeout.
PROMPT_SECONDS = 60


class BuildTest(testtools.TestCase):

    def test_build_does_not_wait_for_a_deleted_port(self):
        base.run_nova()
        cloud = lab_cloud.Cloud()
        port = cloud.create_port()
        self.addCleanup(cloud.delete_port, port)
        listed = (f'answer {gates.update(port)}', gates.PORTS_LISTED[-1])
        with gates.neutron(listed) as wait_until_held:
            server = cloud.create_server(self.id(), port)
            self.addCleanup(cloud.delete_server, server)
            wait_until_held()
            cloud.delete_port(port)
            lab_cloud.wait_for_event(port.id)

        util.wait('the build to end', lambda: (
            cloud.status(server) in ('ACTIVE', 'ERROR')), PROMPT_SECONDS, 1)
        self.assertEqual([], traces.left(server, port, base.TEARDOWN_SECONDS))
