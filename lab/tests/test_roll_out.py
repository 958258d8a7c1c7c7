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
from lab import util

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
            self.assert_no_nic(past)
            self.assertIn(
                'virtual_interfaces row', traces.left(self.server, past))
        self.zombies = [self.zombie_on_stock(), self.zombie_on_stock()]
        self.zombie_ids = {zombie.id for zombie in self.zombies}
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

    def assert_audit_lists_the_zombies(self, *options):
        status, findings = operator.audit(HOST, *options)
        self.assertEqual(
            (operator.FOUND, self.zombie_ids),
            (status, {port_id for _problem, port_id in findings}))

    def test_default_install(self):
        self.run_ok('apply')
        services.restart('nova-compute')
        self.assert_audit_lists_the_zombies('--delete')
        self.hard_reboot()
        self.assertEqual(operator.DELETED, operator.audit(HOST, '--delete')[0])

        self.assertEqual((operator.CLEAN, []), operator.audit(HOST))
        for zombie in self.zombies:
            self.assert_no_nic(zombie)
        self.assert_refused_and_gone(*self.delete_during_attach(
            gates.PORTS_LISTED, self.create_port()))

    @base.full
    def test_full_install(self):
        qemu = traces.domain_id(self.server)

        self.run_ok('apply', '--full')
        services.restart('nova-compute')
        util.wait('the first sweep', lambda: (
            'unproven' in operator.on(HOST, 'pending').stdout), pause=1)
        self.assertEqual(
            dict.fromkeys(self.zombie_ids, 'unproven'),
            {row['port']: row['cause'] for row in operator.pending(HOST)})
        self.assert_audit_lists_the_zombies()
        self.run_ok('sweep', '--approve', *self.zombie_ids)
        util.wait('the ledger', lambda: self.zombie_ids <= {
            row['port'] for row in operator.ledger(HOST)}, pause=1)

        self.assertEqual(
            (operator.CLEAN, []), operator.audit(HOST, '--delete'))
        self.assertEqual([], operator.pending(HOST))
        for zombie in self.zombies:
            self.assert_gone(zombie)
        self.assertEqual(qemu, traces.domain_id(self.server))
