# SPDX-License-Identifier: Apache-2.0

"""On a full install, the audit's advice agrees with vifguard pending."""

import json
import os
import time

from tests.audit import base
from tests.audit import standins


class CollectorTest(base.AuditTestCase):
    def setUp(self):
        super().setUp()
        self.conf.write_text(
            f'{self.cloud.nova_conf()}[DEFAULT]\nstate_path = {self.folder}\n')
        self.status = self.folder / 'vifs' / standins.HOST / 'status.json'
        self.status.parent.mkdir(parents=True)

    def collector_lists(self, *pending, stopped=False):
        now = time.time()
        self.status.write_text(json.dumps({
            'version': 1, 'pid': os.getpid(), 'pid_namespace': None,
            'started_at': now, 'written_at': now, 'stopped': stopped,
            'sweep': {'action': 'reap', 'interval': 300, 'limit': 5,
                      'held': False, 'last': None},
            'counters': {}, 'pending': pending}))

    def waiting(self, port, cause='unproven', proof=None):
        return {
            'server': self.vm.uuid, 'port': port['id'], 'since': 1,
            'attempts': 0, 'cause': cause, 'detail': '', 'proof': proof,
            'mac': port['mac_address']}

    def remedy(self, *args):
        [finding] = self.assertFinds(('port-gone', self.port), args=args)
        self.assertIn('hard-reboot', finding['remedy'].lower())
        return finding['remedy']

    def test_approval_is_advised_for_a_port_that_awaits_one(self):
        self.delete_port(self.port)
        self.collector_lists(self.waiting(self.port))
        self.assertIn(f'sweep --approve {self.port["id"]}', self.remedy())
        self.assertNotIn('vifguard pending', self.err)

    def test_port_that_has_a_proof_already(self):
        self.delete_port(self.port)
        self.plugs.pop()  # The collector has taken it off its bridge.
        self.collector_lists(self.waiting(self.port, 'guest-refused', 'event'))
        remedy = self.remedy()
        self.assertIn('has a proof (event)', remedy)
        self.assertNotIn('--approve', remedy)
        self.assertNotIn('Only if', remedy)

    def test_proof_that_is_held_back_leaves_the_doubt(self):
        self.delete_port(self.port)
        self.collector_lists(self.waiting(self.port, 'limit', 'younger-port'))
        self.assertIn('Only if', self.remedy('--ovsdb=none'))

    def test_port_that_no_sweep_has_missed_yet(self):
        self.delete_port(self.port)
        self.collector_lists()
        self.assertIn('sweep --now', self.remedy())

    def test_no_sweep_is_advised_unless_a_collector_is_known_to_run(self):
        self.delete_port(self.port)
        self.assertNotIn('sweep', self.remedy())
        self.status.write_text('damaged')
        self.assertNotIn('sweep', self.remedy())
        self.collector_lists(self.waiting(self.port), stopped=True)
        self.assertNotIn('sweep', self.remedy())
        self.collector_lists(self.waiting(self.port))
        self.assertNotIn('sweep', self.remedy(
            '--connect', f'test+ssh://{standins.HOST}/default'))

    def test_collector_names_the_nics_that_nothing_else_does(self):
        tap, vf = (standins.make_port(self.rng, '') for _ in range(2))
        self.vm.add_nic(standins.nic_xml(tap))
        self.vm.add_nic(standins.nic_xml(vf, 'hostdev', ''))
        self.collector_lists(self.waiting(tap), self.waiting(vf))
        self.assertFinds(('port-gone', tap), ('port-gone', vf))

    def test_pending_port_that_the_audit_cannot_see_is_mentioned(self):
        self.collector_lists(self.waiting(standins.make_port(self.rng, '')))
        self.assertClean()
        self.assertIn('The collector lists 1 port', self.err)
