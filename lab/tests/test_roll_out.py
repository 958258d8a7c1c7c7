# SPDX-License-Identifier: Apache-2.0

import shutil
import subprocess

from lab.harness import cloud
from lab.harness import database
from lab.harness import operator
from lab.harness import traces
from lab import paths
from lab.runtime import services
from lab.tests import base
from lab.tests import test_sweep
from lab import util

HOST = test_sweep.HOST


class RollOutOnOvnTest(test_sweep.SweepTestCase):
    """Follow docs/installing.md, from stock Nova and back to it."""

    NOVA = {'sweep': base.ON_REQUEST}

    def patch_nova(self, command):
        subprocess.run(HOST.command(
            'vifguard', command, '--nova', paths.CODE / 'patched'), check=True)

    def restart(self):
        compute, = services.named('nova-compute')
        compute.stop()
        compute.start()
        compute.wait()

    def run_ok(self, *command):
        done = operator.on(HOST, *command)
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        return done.stdout

    def test_first_roll_out(self):
        self.addCleanup(self.restart)
        self.addCleanup(self.patch_nova, 'apply')
        self.patch_nova('revert')
        self.restart()
        shutil.rmtree(HOST.path(paths.NOVA / 'vifs' / HOST.name))
        zombie, other = self.zombie_on_stock(), self.zombie_on_stock()

        self.assertEqual(operator.FOUND, operator.audit(HOST)[0])
        self.run_ok('sweep', '--hold')
        self.patch_nova('apply')
        self.assertEqual(
            1, operator.on(HOST, 'status', '--running').returncode)
        self.restart()
        self.assertIn('HELD', self.run_ok('status', '--running'))
        base.wait_for_sweeps(HOST, 0)
        self.wait_until_pending({zombie.id: 'unproven', other.id: 'unproven'})

        self.run_ok('sweep', '--resume')
        self.assertIn('loses its NIC', self.run_ok(
            'sweep', '--approve', zombie.id, '--dry-run'))
        self.approve(zombie)
        self.assert_gone(zombie)
        self.assertIn('guest', traces.left(self.server, other))
        self.assertIn(zombie.mac_address, self.run_ok('ledger', zombie.id))
        self.approve(other)
        self.assert_gone(other)

        older = database.dump_neutron()
        port = self.settled_port()
        newer = database.dump_neutron()
        database.restore_neutron(older)
        try:
            base.wait_for_sweeps(HOST, 1)
            metrics = self.run_ok('status', '-f', 'prometheus')
            self.assertIn('pending_ports{cause="unproven"} 1', metrics)
            self.assertEqual(
                [('port-forgotten', port.id)], operator.audit(HOST)[1])
            self.assertTrue(cloud.answers_ping(port))
        finally:
            database.restore_neutron(newer)

        self.patch_nova('revert')
        self.restart()
        self.assertEqual(1, operator.on(HOST, 'status').returncode)
        util.wait('the NIC to work', lambda: cloud.answers_ping(port), 60)
