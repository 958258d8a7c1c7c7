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
import json
import os
import subprocess
import uuid

from lab.harness import gates
from lab.harness import traces
from lab import paths
from lab.runtime import bringup
from lab.runtime import services
from lab import settings
from lab.tests import base
from lab import util

CLEAN, FOUND, DELETED = 0, 3, 4
INTERVAL = 10
# Nova may put off its first periodic task by up to a minute.
HEALING_SECONDS = 60 + 3 * INTERVAL + base.TEARDOWN_SECONDS


class AuditTest(base.ServerTestCase):
    """vifguard audit, on a host that starts out with stock Nova."""

    @classmethod
    def setUpClass(cls):
        cls.before = settings.load()
        bringup.converge(patched=False)
        super().setUpClass()

    @classmethod
    def tearDownClass(cls):
        super().tearDownClass()
        bringup.converge(
            patched=cls.before.patched,
            sweep_interval=cls.before.sweep_interval)

    def setUp(self):
        super().setUp()
        bringup.converge(patched=False)

    def audit(self, *options):
        """Return the exit status, and each finding's problem and port."""
        done = subprocess.run([
            paths.SITE / 'bin/vifguard', 'audit', '-f', 'json', *options,
            *services.config_options('nova.conf', 'nova-compute.conf'),
            # Other tests leave things behind on stock Nova.
            '--server', self.server,
        ], capture_output=True, text=True)
        self.assertIn(done.returncode, (CLEAN, FOUND, DELETED), done.stderr)
        return done.returncode, sorted(
            (each['problem'], each['port'])
            for each in json.loads(done.stdout))

    def race(self):
        _, zombie = self.delete_during_attach(
            gates.PORTS_LISTED, self.create_port())
        return zombie

    def wait_for_detach(self, port):
        util.wait('the detach', lambda: port.id not in {
            each.id for each in self.cloud.ports(device_id=self.server)})

    def pull_nic(self, port, *configs):
        util.run(
            'virsh', 'detach-interface', self.server, 'ethernet', '--mac',
            port.mac_address, *configs)
        util.wait('the NIC to go', lambda: not traces.read(
            self.server, port)['live XML'])

    def leave_hybrid_plug(self):
        """Return the id of a port that Neutron never had, and its devices."""
        port_id = str(uuid.uuid4())
        bridge, inner, outer = devices = [
            prefix + port_id[:11] for prefix in ('qbr', 'qvb', 'qvo')]
        util.run('ip', 'link', 'add', bridge, 'type', 'bridge')
        util.run(
            'ip', 'link', 'add', inner, 'master', bridge, 'type', 'veth',
            'peer', 'name', outer)
        util.run(
            'ovs-vsctl', 'add-port', 'br-int', outer, '--', 'set', 'Interface',
            outer, f'external_ids:iface-id={port_id}',
            f'external_ids:vm-uuid={self.server}')
        return port_id, devices

    def test_healthy_attaches_and_detaches_are_not_accused(self):
        def churn():
            port = self.create_port()
            for _ in range(8):
                self.assertEqual(200, self.cloud.attach(self.server, port))
                self.assert_works(port)
                self.cloud.detach(self.server, port)
                self.wait_for_detach(port)

        with futures.ThreadPoolExecutor() as pool:
            work = pool.submit(churn)
            while not work.done():
                self.assertEqual((CLEAN, []), self.audit('--delete'))
            work.result()

    def test_attach_held_after_the_binding_is_not_accused(self):
        port = self.create_port()
        self.addCleanup(self.wait_for_detach, port)
        self.addCleanup(self.cloud.detach, self.server, port)
        log = []
        with futures.ThreadPoolExecutor() as pool:
            with gates.neutron(gates.AFTER_BINDING) as wait_until_held:
                pool.submit(self.cloud.attach, self.server, port)
                wait_until_held()
                # An audit in a hurry shows that the state is a suspect one.
                log.append(self.audit('--settle', '0.01'))
                audit = pool.submit(self.audit)
                futures.wait([audit], timeout=15)
            log.append(audit.result())
        self.assertEqual(
            [(FOUND, [('nic-missing', port.id)]), (CLEAN, [])], log)

    def test_finds_each_kind_and_the_remedies_work(self):
        saved, disowned, foreign, missing = (
            self.attached_port() for _ in range(4))
        zombie = self.race()
        twin = self.cloud.admin.network.create_port(
            network_id=self.cloud.network, mac_address=zombie.mac_address,
            project_id=self.cloud.member.current_project_id)
        self.assertEqual(200, self.cloud.attach(self.server, twin))
        for port in (saved, disowned, foreign):
            self.cloud.disown_port(port)
        self.cloud.delete_port(saved)
        self.pull_nic(saved, '--live')
        self.cloud.admin.network.update_port(
            foreign.id, device_id=str(uuid.uuid4()))
        self.pull_nic(missing, '--live', '--config')
        util.run(
            'virsh', 'attach-interface', self.server, 'bridge', 'qbr-none',
            '--target', 'tap00000000-00', '--config')
        leftover, _ = self.leave_hybrid_plug()

        self.assertEqual((FOUND, sorted([
            ('duplicate-mac', twin.id), ('duplicate-mac', zombie.id),
            ('nic-missing', missing.id), ('ovs-leftover', leftover),
            ('port-disowned', disowned.id), ('port-foreign', foreign.id),
            ('port-gone', saved.id), ('port-gone', zombie.id),
            ('port-unknown', ''),
        ])), self.audit('--settle', '0.5'))

        self.cloud.detach(self.server, missing)
        self.wait_for_detach(missing)
        self.assertEqual(200, self.cloud.attach(self.server, missing))
        self.cloud.begin(self.server, 'reboot', {'type': 'HARD'})
        self.cloud.wait_for_guest(self.server)
        self.assertEqual(DELETED, self.audit('--delete')[0])
        self.assertEqual((CLEAN, []), self.audit())

        for port in (twin, missing, disowned, foreign):
            self.cloud.delete_port(port)
        util.wait('a clean host', lambda: self.audit('--delete')[0] == CLEAN)

    def test_patching_and_delete_leave_a_clean_host(self):
        zombie = self.race()
        leftover, devices = self.leave_hybrid_plug()
        self.assertEqual(
            (FOUND, [('ovs-leftover', leftover), ('port-gone', zombie.id)]),
            self.audit('--delete'))
        self.assertIn('OVS port', traces.left(self.server, zombie))
        self.assertEqual([], [
            name for name in devices
            if os.path.exists(f'/sys/class/net/{name}')])

        bringup.converge(patched=True, sweep_interval=INTERVAL)

        self.assert_gone(zombie, HEALING_SECONDS)
        self.assertEqual((CLEAN, []), self.audit())
