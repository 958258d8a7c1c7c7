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

from lab.harness import cloud
from lab.harness import database
from lab.harness import operator
from lab.harness import traces
from lab.runtime import hosts
from lab.tests import base
from lab import util


class SweepTest(base.ServerTestCase):
    """Nova hears of no deletion, and has to notice it."""

    NOVA = {'sweep': True}

    def test_lost_event_heals_within_two_intervals(self):
        port = self.settled_port()
        with cloud.pinging(port):
            self.delete_unheard(port)
            self.assert_gone(port, base.HEALING_SECONDS)

    def test_disowned_then_deleted(self):
        doomed, only_disowned = self.settled_port(), self.attached_port()
        self.cloud.disown_port(only_disowned)
        self.cloud.disown_port(doomed)

        self.cloud.member.network.delete_port(doomed.id)

        self.assert_gone(doomed, base.HEALING_SECONDS)
        # The same sweeps saw this one, and had to leave it alone.
        self.assertIn('guest', traces.left(self.server, only_disowned))

    def test_zombie_from_stock_nova_is_adopted(self):
        base.run_nova(lab='stock')
        zombie = self.zombie_on_stock()
        # This refreshes the cache, so Nova forgets how to unplug the zombie.
        healthy = self.attached_port()
        found = traces.read(self.server, zombie)
        self.assertEqual(
            (True, False, False),
            (found['guest'], found['info cache'], found['host record']))
        qemu = traces.domain_id(self.server)

        base.run_nova(sweep=True)

        self.assert_gone(zombie, base.HEALING_SECONDS + base.SWEEP_INTERVAL)
        self.assert_works(healthy)
        self.assertEqual(qemu, traces.domain_id(self.server))


class BrakesTest(base.ServerTestCase):
    """Neutron says "gone" of living ports, as after a stale restore."""

    NOVA = {'sweep': True}

    def _causes(self):
        return {
            row['port']: row['cause'] for row in operator.pending(hosts.FIRST)}

    def _assert_all_kept(self, ports):
        base.wait_for_sweeps(hosts.FIRST, 1)
        self.assertEqual({}, self._causes())
        for port in ports:
            self.assert_works(port)

    def test_pinged_port_keeps_its_nic(self):
        port = self.attached_port()
        with cloud.pinging(port), database.without_ports(port):
            base.wait_for_sweeps(hosts.FIRST, 3)
            self.assertEqual({port.id: 'traffic'}, self._causes())
        self._assert_all_kept([port])

    def test_ten_ports_keep_their_nics_until_a_loss_is_approved(self):
        ports = [self.create_port() for _ in range(10)]
        self.boot_server(*ports)
        held = {port.id: 'limit' for port in ports}
        with database.without_ports(*ports):
            base.wait_for_sweeps(hosts.FIRST, 3)
            self.assertEqual(held, self._causes())
        self._assert_all_kept(ports)

        for port in ports:
            cloud.lose_event(port)
            self.cloud.delete_port(port)
        base.wait_for_sweeps(hosts.FIRST, 2)
        self.assertEqual(held, self._causes())
        self.assertIn(
            'vifguard_pending_ports{cause="limit"} 10',
            operator.on(hosts.FIRST, 'status', '-f', 'prometheus').stdout)
        self.assertEqual(11, len(traces.guest_macs(self.server)))

        approval = operator.on(hosts.FIRST, 'sweep', '--approve')

        self.assertEqual(0, approval.returncode, approval.stderr)
        for port in ports:
            self.assert_gone(port, base.DEFERRED_SECONDS)
        util.wait('nothing to be pending', lambda: not self._causes(), 30, 2)
