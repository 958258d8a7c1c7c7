# SPDX-License-Identifier: Apache-2.0

import unittest

from tests.judge import histories
from tests.judge import verdict

WHOLE = ['NIC', 'plug', 'owner']


def record(parts=WHOLE, state='active', step='reboot s', port=None,
           then='wait 1', deleted=(), missing=(), calls=0, **outcome):
    """A request at second 0 that is over at once, and one more step."""
    return {
        'deleted': dict(deleted), 'calls': calls,
        'requests': [{
            'step': step, 'server': 's', 'port': port, 'start': 0, 'end': 0.25,
            'refused': False, 'error': None, 'own_lock': 0, 'state': 'active',
            **outcome}],
        'looks': [
            {'since': 0, 'time': 3, 'after': step, 'ports': {'s a': WHOLE},
             'servers': {'s': {'state': 'active'}}, 'missing': []},
            {'since': 3, 'time': 6, 'after': then, 'ports': {'s a': parts},
             'servers': {'s': {'state': state}}, 'missing': missing}]}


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
        self.check('parted', stock={'deleted': {'b': 0.1}}, end=2)
        self.check('waited', stock={'deleted': {'n': 0.1}}, end=2)
        self.check('parted', parts=[*WHOLE, 'cache entry'])
        self.check('parted', {'error': 'x'}, {'refused': True}, end=0.5)
        self.check('same', {'deleted': {'a': 1}}, parts=[])

    def test_move_that_only_a_stranded_binding_stopped(self):
        for kind, step, start in (
            ('parted', 'strand s', 4), ('parted', 'strand s', 2),
            ('error', 'wait 1', 4),
        ):
            twins = [record(step='migrate s', then=step, start=start, **end)
                     for end in ({'end': 4.25, 'error': 'NoValidHost'},
                                 {'end': 9, 'error': 'left error'})]
            twins[1]['requests'][0]['state'] = 'error'
            self.assertEqual(kind, verdict.judge(*twins).kind)

    def test_better_does_not_hide_a_loss(self):
        self.check('lost', stock={'error': 'boom'}, parts=[])
        self.check('polls', stock={'error': 'boom'}, calls=100)

    def test_own_lock(self):
        self.check('parted', end=2, own_lock=1.75)

    def test_a_failed_detach_may_not_be_finished_later(self):
        self.check('lost', {'step': 'detach s a', 'port': 'a', 'error': 'x'},
                   parts=[])

    def test_port_is_dead_once_it_is_both_detached_and_missing(self):
        detach = {'step': 'detach s a', 'port': 'a', 'error': 'x'}
        failed = {'parts': ['cache entry', 'row']}
        self.check('same', dict(detach, missing=['a']), failed, parts=[])
        self.check('lost', detach, failed, parts=[])
        self.check('lost', dict(detach, missing=['a']), parts=[])
        self.check('lost', {'missing': ['a']}, failed, parts=[])

    def test_what_outlasts_a_detach_is_a_leftover(self):
        stale = {'parts': ['cache entry']}
        self.check('same', {'step': 'detach s a', 'port': 'a'}, stale,
                   parts=[])
        self.check('lost', stock=stale, parts=[])

    def test_stock_may_undo_a_loss_of_the_cache_only_during_an_event(self):
        cached = {'parts': [*WHOLE, 'cache entry']}
        self.check('same', {'then': 'forget s', 'deleted': {'b': 1}}, cached)
        self.check('lost', {'then': 'forget s'}, cached)
        self.check('lost', {'deleted': {'b': 1}}, cached)

    def test_plug_with_no_nic_is_a_leftover(self):
        self.check('same', stock={'parts': ['owner', 'plug']}, parts=['owner'])
        self.check('lost', parts=['NIC', 'owner'])

    def test_hang_is_excused_only_for_an_attach_that_stock_ends_in_it(self):
        hang = {'step': 'attach s a', 'port': 'a', 'then': 'hang neutron 9'}
        self.check('excused', hang, {'end': 4}, end=13)
        self.check('waited', hang, {'end': 2}, end=13)
        self.check('waited', dict(hang, step='detach s a'), {'end': 4}, end=13)

    def test_move_is_excused_only_during_the_attach_of_a_deleted_port(self):
        for kind, end, deleted in (
            ('excused', 2, {'b': -1}), ('failed', -0.5, {'b': -1}),
            ('failed', 2, {}),
        ):
            twins = [record(step='migrate s', deleted=deleted, error=error)
                     for error in (None, 'left error')]
            for twin in twins:
                twin['requests'].append(dict(
                    twin['requests'][0], step='attach s b', port='b',
                    start=-2, end=end, error=None))
            self.assertEqual(kind, verdict.judge(*twins).kind)

    def test_vf_is_excused_only_if_the_guest_turns_deaf_behind_the_lock(self):
        for kind, port, then, end in (
            ('excused', 'v', 'guest s deaf', 4), ('lost', 'v', 'wait 1', 4),
            ('lost', 'v', 'guest t deaf', 4), ('lost', 'v', 'guest s deaf', 2),
            ('lost', 'a', 'guest s deaf', 4),
        ):
            twins = [record(step='attach s b', port='b', deleted={'b': 1},
                            then=then, end=end) for _ in range(2)]
            twins[0]['looks'][1]['ports']['s ' + port] = WHOLE
            twins[1]['looks'][1]['ports']['s ' + port] = []
            self.assertEqual(kind, verdict.judge(*twins).kind)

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
