# SPDX-License-Identifier: Apache-2.0

"""Follow docs/installing.md by hand, from stock Nova and back to it."""

import shutil

from lab.harness import cloud
from lab.harness import gates
from lab.harness import operator
from lab.harness import traces
from lab import paths
from lab.runtime import hosts
from lab.runtime import services
from lab.tests import base

HOST = hosts.FIRST


class RollOutTest(base.ServerTestCase):
    """The host has ordinary past deletes, and two zombies."""

    NOVA = {'sweep': base.ON_REQUEST, 'lab': 'stock'}

    def setUp(self):
        super().setUp()
        shutil.rmtree(
            HOST.path(paths.NOVA / 'vifs' / HOST.name), ignore_errors=True)
        # Other tests leave plugs behind on stock Nova.
        operator.audit(HOST, '--delete', '--settle', '0.2')
        for _ in range(3):
            past = self.attached_port()
            self.cloud.delete_port(past)
            self.assert_no_nic(past, 'domain metadata')
            self.assertIn(
                'virtual_interfaces row', traces.left(self.server, past))
        self.zombies = [self.zombie_on_stock(), self.zombie_on_stock()]
        for zombie in self.zombies:
            self.addCleanup(cloud.remove_plug, zombie)
        self.addCleanup(self.roll_back)

    def roll_back(self):
        self.run_ok('revert')
        services.restart('nova-compute')
        self.assertEqual(1, operator.on(HOST, 'status').returncode)

    def run_ok(self, *command):
        done = operator.on(HOST, *command)
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        return done.stdout

    def assert_audit_lists_the_zombies(self):
        status, findings = operator.audit(HOST, '--settle', '0.2')
        self.assertEqual(
            (operator.FOUND, {zombie.id for zombie in self.zombies}),
            (status, {port_id for _problem, port_id in findings}))

    def test_default_install(self):
        self.run_ok('apply')
        services.restart('nova-compute')
        self.run_ok('status')
        self.assert_audit_lists_the_zombies()

        self.hard_reboot()
        self.assertEqual(operator.DELETED, operator.audit(HOST, '--delete')[0])

        self.assertEqual((operator.CLEAN, []), operator.audit(HOST))
        for zombie in self.zombies:
            self.assert_no_nic(zombie)
        self.assert_refused_and_gone(*self.delete_during_attach(
            gates.PORTS_LISTED, self.create_port()))

    @base.full
    def test_full_install(self):
        self.assert_audit_lists_the_zombies()
        self.run_ok('sweep', '--hold')
        self.run_ok('apply', '--full')
        self.assertEqual(
            1, operator.on(HOST, 'status', '--running').returncode)
        services.restart('nova-compute')
        self.assertIn('HELD', self.run_ok('status', '--running'))
        base.wait_for_sweeps(HOST, 1)

        self.assertEqual(
            {zombie.id: 'unproven' for zombie in self.zombies},
            {row['port']: row['cause'] for row in operator.pending(HOST)})
        self.assert_audit_lists_the_zombies()

        first, second = self.zombies
        self.assertIn('loses its NIC', self.run_ok(
            'sweep', '--approve', first.id, '--dry-run'))
        self.run_ok('sweep', '--resume')
        self.run_ok('sweep', '--approve', first.id)
        self.assert_gone(first)
        self.assertIn('guest', traces.left(self.server, second))
        self.assertIn(first.mac_address, self.run_ok('ledger', first.id))
        self.run_ok('sweep', '--approve', second.id)
        self.assert_gone(second)

        self.assertEqual((operator.CLEAN, []), operator.audit(HOST))
        self.assertEqual([], operator.pending(HOST))
