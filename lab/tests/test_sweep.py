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

from lab.harness import gates
from lab.harness import traces
from lab.runtime import bringup
from lab import settings
from lab.tests import base

INTERVAL = 10
HEALING_SECONDS = 2 * INTERVAL + 15  # two sightings, then the teardown


class SweepTest(base.ServerTestCase):
    """Nova hears of no deletion, and has to notice it."""

    @classmethod
    def setUpClass(cls):
        cls.before = settings.load()
        super().setUpClass()

    @classmethod
    def tearDownClass(cls):
        super().tearDownClass()
        cls._run_compute(cls.before.patched, cls.before.sweep_interval)

    @staticmethod
    def _run_compute(patched, interval=INTERVAL):
        bringup.converge(patched=patched, sweep_interval=interval)

    def test_disowned_then_deleted(self):
        self._run_compute(self.before.patched)
        doomed, only_disowned = self.attached_port(), self.attached_port()
        self.cloud.disown_port(only_disowned)
        self.cloud.disown_port(doomed)

        self.cloud.member.network.delete_port(doomed.id)

        self.assert_gone(doomed, HEALING_SECONDS)
        # The same sweeps saw this one, and had to leave it alone.
        self.assertIn('guest', traces.left(self.server, only_disowned))

    def test_zombie_from_stock_nova_is_adopted(self):
        self._run_compute(patched=False)
        _, zombie = self.delete_during_attach(
            gates.PORTS_LISTED, self.create_port())
        # This refreshes the cache, so Nova forgets how to unplug the zombie.
        healthy = self.attached_port()
        found = traces.read(self.server, zombie)
        self.assertEqual(
            (True, False, False),
            (found['guest'], found['info cache'], found['host record']))
        qemu = traces.domain_id(self.server)

        self._run_compute(self.before.patched)

        self.assert_gone(zombie, HEALING_SECONDS + INTERVAL)
        self.assert_works(healthy)
        self.assertEqual(qemu, traces.domain_id(self.server))
