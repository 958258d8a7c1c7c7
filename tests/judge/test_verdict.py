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
            self.assertEqual(kind, verdict.judge(
                *twins, variants=twins[1:]).kind.split(',')[0])

    def test_error_after_a_parting_must_be_one_that_stock_can_have(self):
        stock = record(error='x', refused=True)
        patched, later = record(error='y'), record(error='y', start=3)
        for run in patched, later:
            run['requests'][0]['state'] = 'error'
        self.assertEqual(
            'error', verdict.judge(stock, patched, [stock, later]).kind)
        self.assertIn(
            'parted', verdict.judge(stock, patched, [stock, patched]).kind)
        patched['requests'][0]['port'] = 'a'
        self.assertEqual('parted', verdict.judge(stock, patched).kind)

    def test_better_does_not_hide_a_loss(self):
        self.check('lost', stock={'error': 'boom'}, parts=[])
        self.check('lost', {'then': 'revert-resize s'}, {'error': 'x'},
                   parts=[])
        self.check('polls', stock={'error': 'boom'}, calls=100)

    def test_own_lock(self):
        self.check('parted', end=2, own_lock=1.75)
        self.check('failed', end=2, own_lock=1.75, error='x')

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

    def test_emptied_cache_is_excused_only_during_an_event(self):
        cached = {'parts': [*WHOLE, 'cache entry']}
        forget, event = {'then': 'forget s'}, {'deleted': {'b': 1}}
        self.check('excused', {**forget, **event}, cached)
        self.check('lost', forget, cached)
        self.check('lost', event, cached)

    def test_plug_with_no_nic_is_a_leftover(self):
        self.check('same', stock={'parts': ['owner', 'plug']}, parts=['owner'])
        self.check('lost', parts=['NIC', 'owner'])

    def test_hang_is_excused_only_for_an_attach_that_stock_ends_in_it(self):
        hang = {'step': 'attach s a', 'port': 'a', 'then': 'hang neutron 9'}
        self.check('excused', hang, {'end': 4}, end=13)
        self.check('waited', hang, {'end': 2}, end=13)
        self.check('waited', dict(hang, step='detach s a'), {'end': 4}, end=13)

    def check_lock(self, kind, step='migrate s', deleted=1, attach_end=9,
                   first='delete b', left=WHOLE, lost=None, **outcome):
        """Port b is deleted in its attach, and a request follows at 3."""
        twins = [record(step=step, start=3, end=4, deleted={'b': deleted},
                        **each) for each in ({}, outcome)]
        for twin, dead in zip(twins, ([], left)):
            twin['looks'][0].update(after=first, ports={'s b': dead})
            twin['looks'][1]['ports'] = {
                's ' + port: WHOLE for port in 'av'
                if port != lost or twin is twins[0]}
            twin['requests'].append(dict(
                record(step='attach s b', port='b')['requests'][0],
                end=attach_end))
        self.assertEqual(kind, verdict.judge(*twins).kind)

    def test_move_is_excused_only_if_the_lock_held_a_deleted_port_back(self):
        self.check_lock('excused', error='x')
        self.check_lock('excused', error='x', attach_end=2, first='guest s')
        self.check_lock(
            'failed', error='x', attach_end=2, first='guest s quick')
        self.check_lock('failed', error='x', left=['row'])
        self.check_lock('failed', error='x', deleted=-1, left=['cache entry'])
        self.check_lock('failed', error='x', step='reboot s')

    def test_lock_excuses_the_loss_of_a_vf_only_and_only_in_a_move(self):
        self.check_lock('excused', lost='v')
        self.check_lock('lost', lost='a')
        self.check_lock('lost', lost='v', step='reboot s', first='guest s')

    def test_restore_is_excused_only_just_after_the_attach(self):
        attach = {'step': 'attach s a', 'port': 'a', 'then': 'restore 40'}
        self.check('lost', attach, parts=[])
        attach['missing'] = ['a']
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
