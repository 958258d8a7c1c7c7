# SPDX-License-Identifier: Apache-2.0

import unittest

from tests.judge import histories
from tests.judge import verdict

WHOLE = ['NIC', 'plug', 'owner']


def record(parts=WHOLE, state='active', step='reboot s', port=None,
           then='wait 1', deleted=(), calls=0, **outcome):
    """A request at second 0 that is over at once, and one more step."""
    return {
        'deleted': dict(deleted), 'calls': calls,
        'requests': [{
            'step': step, 'server': 's', 'port': port, 'start': 0, 'end': 0.25,
            'refused': False, 'error': None, 'own_lock': 0, 'state': 'active',
            **outcome}],
        'looks': [
            {'since': 0, 'time': 3, 'after': step, 'ports': {'s a': WHOLE},
             'servers': {'s': {'state': 'active'}}},
            {'since': 3, 'time': 6, 'after': then, 'ports': {'s a': parts},
             'servers': {'s': {'state': state}}}]}


class VerdictTest(unittest.TestCase):

    def check(self, kind, both=(), stock=(), **patched):
        self.assertEqual(kind, verdict.judge(
            record(**dict(both), **dict(stock)),
            record(**dict(both), **patched)).kind)

    def test_each_harm(self):
        self.check('same')
        self.check('lost', parts=['NIC', 'owner'])
        self.check('failed', error='boom')
        self.check('error', state='error')
        self.check('waited', end=2)
        self.check('polls', calls=100)
        self.check('kept', {'deleted': {'a': 1}}, {'parts': []})

    def test_better_is_no_harm(self):
        self.check('parted', stock={'error': 'boom'})
        self.check('parted', stock={'end': 2})
        self.check('same', {'deleted': {'a': 1}}, parts=[])

    def test_better_does_not_hide_a_loss(self):
        self.check('lost', stock={'error': 'boom'}, parts=[])

    def test_own_lock(self):
        self.check('parted', end=2, own_lock=1.75)

    def test_a_failed_detach_may_not_be_finished_later(self):
        self.check('lost', {'step': 'detach s a', 'port': 'a', 'error': 'x'},
                   parts=[])

    def test_restore_is_excused_only_just_after_the_attach(self):
        attach = {'step': 'attach s a', 'port': 'a', 'then': 'restore 40'}
        self.check('excused', attach, parts=[])
        self.check('lost', dict(attach, start=-30, end=-29), parts=[])


class HistoryTest(unittest.TestCase):

    def test_every_history_can_be_replayed(self):
        for steps in map(histories.generate, range(300)):
            self.assertEqual(steps, histories.parse('; '.join(steps)))

    def test_bad_step(self):
        self.assertRaises(ValueError, histories.parse, 'reboot s; attach s')

    def test_shrink(self):
        steps = ['wait 1'] * 5 + ['attach s a plug:4', 'stop s', 'delete a']
        self.assertEqual(['attach s a', 'delete a'], histories.shrink(
            steps, lambda some: sum('a' in s.split() for s in some) == 2))
