# SPDX-License-Identifier: Apache-2.0

from nova.compute.interfaces import state
from nova.compute.interfaces import status
from nova import test
from nova.tests.fixtures import interface_rules
from nova.tests.unit import fake_network_cache_model

Proof = status.Proof


class StateTest(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.clock = self.useFixture(interface_rules.ClockFixture())
        self.state = state.State()
        self.vif = fake_network_cache_model.new_vif({'id': 'port'})
        self.state.plugging('server', self.vif)

    def record(self):
        return self.state.get('server', 'port')

    def test_operation_that_has_come_and_gone_is_noticed(self):
        self.state.watch('server')
        self.state.operation_began('another')
        self.assertTrue(self.state.is_quiet('server'))
        self.state.operation_began('server')
        self.state.operation_ended('server')
        self.assertFalse(self.state.is_quiet('server'))
        self.assertFalse(self.state.collected(('server', 'port')))
        self.state.watch('another')
        self.assertFalse(self.state.is_quiet('another'))

    def test_old_answer_does_not_overwrite_news(self):
        self.state.port_missed(self.record().key)
        old = self.record()
        self.state.event_arrived('server', 'port', is_deleting=False)
        self.assertFalse(self.state.port_shown(old))
        self.assertFalse(self.state.forget(old))
        self.assertEqual('event', self.record().proof)

    def test_direct_proof_is_not_traded_for_another(self):
        self.state.prove('server', 'port', Proof.RECHECK)
        self.state.approved(self.record())
        self.assertEqual('recheck', self.record().proof)

    def test_proof_lapses_only_at_two_sightings_in_a_row(self):
        self.state.prove('server', 'port', Proof.EVENT)
        self.assertFalse(self.state.port_shown(self.record()))
        self.state.port_missed(self.record().key)
        self.clock.now += 10
        for _ in range(2):
            self.assertFalse(self.state.port_shown(self.record()))
        self.clock.now += 10
        self.assertTrue(self.state.port_shown(self.record()))
        self.assertEqual([], self.state.pending())
        self.assertEqual(0, self.state.doubtful_ports())

    def test_departure_during_a_visit_is_kept_for_the_next(self):
        self.state.port_missed(self.record().key)
        visit = self.state.begin_visit()
        self.state.guest_left('server')
        self.state.end_visit(visit, is_done=True)
        self.assertTrue(self.state.begin_visit().departed)

    def test_delay_grows_until_an_operation_resets_it(self):
        self.state.prove('server', 'port', Proof.EVENT)
        delays = []
        for _ in range(9):
            visit = self.state.begin_visit()
            self.state.end_visit(visit, is_done=False)
            self.assertIsNone(self.state.begin_visit())
            self.clock.now += visit.delay
            delays.append(visit.delay)
        self.assertEqual([2, 6, 18, 54, 162, 486, 1458, 3600, 3600], delays)
        self.state.operation_began('server')
        self.state.operation_ended('server')
        self.assertEqual(2, self.state.begin_visit().delay)

    def test_change_during_a_save_is_saved_again(self):
        (key, record), = self.state.unsaved()
        self.state.prove('server', 'port', Proof.EVENT)
        self.state.saved(key, record)
        self.assertFalse(self.state.is_vif_on_disk(key))
        self.state.saved(key, self.record())
        self.state.plugging('server', self.vif)
        self.assertEqual([], self.state.unsaved())
