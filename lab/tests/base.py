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

from concurrent import futures

import testtools

from lab.harness import cloud
from lab.harness import gates
from lab.harness import traces
from lab import util

TEARDOWN_SECONDS = 30

short = testtools.testcase.attr('short')


class ServerTestCase(testtools.testcase.WithAttributes, testtools.TestCase):
    """The tests of a class share one server, since a boot is slow.

    Each test ends by checking that the server's first NIC still works.
    """

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.cloud = cloud.Cloud()
        cls.server = cls.cloud.create_server(cls.__name__)
        try:
            cls.cloud.wait_for_guest(cls.server)
            cls.first_port, = cls.cloud.ports(device_id=cls.server)
        except BaseException:
            cls.tearDownClass()
            raise

    @classmethod
    def tearDownClass(cls):
        cls.cloud.delete_server(cls.server)
        super().tearDownClass()

    def setUp(self):
        super().setUp()
        self.addCleanup(self._check_first_port)

    def _check_first_port(self):
        if self.cloud.status(self.server) != 'DELETED':
            self.assert_works(self.first_port)

    def create_port(self, **fields):
        port = self.cloud.create_port(**fields)
        self.addCleanup(self.cloud.delete_port, port)
        return port

    def attached_port(self, **fields):
        port = self.create_port(**fields)
        self.assertEqual(200, self.cloud.attach(self.server, port))
        self.assert_works(port)
        return port

    def delete_and_notify(self, port):
        self.cloud.delete_port(port)
        cloud.wait_for_event(port.id)

    def delete_during_attach(self, stage, port=None):
        """Return the attach's status and the port, which Nova may make."""
        known = {other.id for other in self.cloud.ports()}
        with futures.ThreadPoolExecutor() as pool:
            with gates.neutron(stage) as wait_until_held:
                attach = pool.submit(self.cloud.attach, self.server, port)
                wait_until_held()
                port, = (
                    other for other in self.cloud.ports()
                    if other.id not in known or port and other.id == port.id)
                if port.device_owner:  # or Neutron sends no event
                    self.delete_and_notify(port)
                else:
                    self.cloud.delete_port(port)
            return attach.result(), port

    def assert_refused_and_gone(self, status, port):
        left = traces.left(self.server, port, TEARDOWN_SECONDS)
        self.assertEqual((404, []), (status, left))

    def assert_gone(self, port, seconds=TEARDOWN_SECONDS):
        self.assertEqual([], traces.left(self.server, port, seconds))

    def assert_works(self, port):
        self.assertTrue(cloud.answers_ping(port), f'no ping from {port.id}')

        def missing():
            return traces.HEALTHY - set(traces.left(self.server, port))

        util.poll(lambda: not missing(), TEARDOWN_SECONDS)
        self.assertEqual(set(), missing())
