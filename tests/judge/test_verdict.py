# SPDX-License-Identifier: Apache-2.0

import unittest

from tests.judge import price
from tests.judge import verdict

WHOLE = ['NIC', 'plug', 'owner', 'cache entry']
DELETED_EARLY = {'went_missing': 0.1, 'deleted': {'b': 0.1}}


def look(number, step='wait 0', state='active', facts=(), missing=(),
         belongings=('disk', 'guest'), **ports):
    """Steps take three seconds. Server s has the ports a and v."""
    return {
        'after': step, 'since': 3 * number, 'time': 3 * number + 3,
        'changes': dict(facts), 'missing': missing,
        'servers': {'s': {'state': state}}, 'belongings': {'s': belongings},
        'ports': {'s': {'a': WHOLE, 'v': WHOLE, **ports}}}


def request(step='reboot s', start=3, end=3.25, **outcome):
    verb, server, port = [*step.split(), None][:3]
    return {'step': step, 'verb': verb, 'server': server, 'port': port,
            'start': start, 'end': end, 'refused': False, 'error': None,
            'state': 'active', **outcome}


def record(*parts, **fields):
    """Build a record of four looks, from the looks and requests that count."""
    looks = [look(number) for number in range(4)]
    for part in parts:
        if 'since' in part:
            looks[part['since'] // 3] = part
    return {'looks': looks, 'deleted': {}, 'went_missing': None, 'calls': 0,
            'requests': [part for part in parts if 'verb' in part],
            'hindered_reads': [], 'releases': [], 'install': 'stable',
            **fields}


class EqualityTest(unittest.TestCase):

    def test_equal(self):
        run = record(look(1, facts={'disks': '[]'}))
        self.assertEqual('equal', verdict.compare(run, run).outcome)

    def test_any_difference_fails_though_it_does_not_last(self):
        stock = record(look(0, facts={'VF': 'claimed'}), look(1, 'migrate s'))
        patched = record(look(0, facts={'VF': 'claimed'}),
                         look(1, 'migrate s', facts={'VF': None}),
                         look(2, facts={'VF': 'claimed'}))
        for runs in (stock, patched), (patched, stock):
            self.assertRegex(verdict.compare(*runs).reason,
                             r'(?s)after "migrate s".*VF.*claimed')

    def test_equality_holds_until_a_port_goes_missing(self):
        for moment, outcome in (7, 'failed (differs)'), (4, 'no harm'):
            self.assertEqual(outcome, verdict.compare(
                record(went_missing=moment),
                record(look(1, facts={'row': '1'}))).outcome)

    def test_port_that_only_the_patch_deletes_is_no_way_out(self):
        self.assertTrue(verdict.compare(record(), record(
            look(1, facts={'port': 'x'}), went_missing=1)).has_failed)

    def test_polling(self):
        self.assertEqual('failed (polls)', verdict.compare(
            record(), record(calls=100)).outcome)

    def test_operation_that_only_the_patch_finishes_is_no_polling(self):
        stock = record(request('migrate s', error='x'), **DELETED_EARLY)
        for calls, outcome in ((100, 'parted'), (200, 'failed (polls)')):
            patched = record(
                request('migrate s'), calls=calls, **DELETED_EARLY)
            self.assertEqual(outcome, verdict.compare(stock, patched).outcome)


class OutageTest(unittest.TestCase):

    READ = [1, 'req-1', 'show_port']

    def judge(self, stock_reads, patched_reads, is_the_cause):
        def play(reads, differs):
            return lambda steps, spared: record(
                look(1, facts={'x': 'y'} if differs(spared) else {}),
                hindered_reads=[read for read in reads if read not in spared])

        return verdict.judge(
            ['hang neutron 5'], play(stock_reads, lambda spared: False),
            play(patched_reads, lambda spared: not (spared and is_the_cause)))

    def test_read_that_either_side_makes_alone_is_excepted(self):
        for reads in ([], [self.READ]), ([self.READ], []):
            self.assertEqual('equal, ' + verdict.OUTAGE,
                             self.judge(*reads, is_the_cause=True).outcome)

    def test_read_that_is_not_the_cause_excuses_nothing(self):
        self.assertTrue(self.judge([], [self.READ], False).has_failed)

    def test_read_that_both_sides_make_excuses_nothing(self):
        self.assertTrue(self.judge([self.READ], [self.READ], True).has_failed)


class MissingPortTest(unittest.TestCase):

    def check(self, outcome, stock, patched, variants=(), **fields):
        fields = {**DELETED_EARLY, **fields}
        self.assertEqual(outcome, verdict.compare(
            record(*stock, **fields), record(*patched, **fields),
            variants).outcome)

    def test_each_harm(self):
        self.check('no harm', [], [])
        self.check('failed (lost)', [], [look(1, a=['NIC', 'owner'])])
        self.check('failed (lost)', [], [look(1, belongings=['guest'])])
        self.check('failed (error)', [], [look(1, state='error')])
        self.check('failed (failed)', [request()], [request(error='x')])
        self.check('failed (waited)', [request()], [request(end=5)])
        self.check('failed (kept)', [look(1, b=[])], [look(1, b=WHOLE)])

    def test_better(self):
        self.check('parted', [request(error='x')], [request()])
        self.check('parted', [request(end=5)], [request()])
        self.check('no harm', [look(1, b=WHOLE)], [look(1, b=[])])

    def test_better_hides_no_lasting_loss(self):
        for loss in {'a': []}, {'belongings': []}:
            self.check('failed (lost)', [request(error='x')],
                       [request(), look(3, **loss)])

    def test_later_error_must_be_one_that_stock_can_have(self):
        stock = [request(error='x', refused=True)]
        error = request(error='y', state='error')
        other = record(request(error='z', state='error'))
        self.check('failed (error)', stock, [error], [other])
        self.check('parted, then an ERROR that stock can have too',
                   stock, [error], [other, record(error)])

    def test_answer_about_a_deleted_port_is_no_harm_and_hides_none(self):
        stock = [request('attach s b')]
        patched = [request('attach s b', end=63, error='timeout')]
        self.check('no harm', stock, patched)
        self.check('failed (lost)', stock, [*patched, look(2, a=[])])

    def test_lost_port_is_dead_only_once_its_user_has_detached_it(self):
        detach = request('detach s a', error='x')
        rest, gone = (look(1, missing=['a'], a=parts)
                      for parts in (['cache entry'], []))
        self.check('no harm', [detach, rest], [detach, gone])
        self.check('failed (lost)', [rest], [gone])

    def overtake(self, outcome, harm, attach_end=9, deleted=1, left=WHOLE):
        """Port b is deleted in its attach, and a migration begins at 3."""
        attach = request('attach s b', start=0, end=attach_end)
        patched = [attach, look(0, b=left), harm]
        if 'verb' not in harm:
            patched.append(request('migrate s'))
        self.check(outcome, [attach, request('migrate s')], patched,
                   deleted={'b': deleted})

    def test_price_of_overtaking(self):
        paid = 'paid the price (%s)' % price.OVERTAKEN
        failure = request('migrate s', error='x')
        self.overtake(paid, failure)
        self.overtake(paid, look(1, v=[]))
        self.overtake('failed (failed)', failure, attach_end=2)
        self.overtake('failed (failed)', failure, deleted=-1)
        self.overtake('failed (failed)', failure, left=['row'])
        self.overtake('failed (lost)', look(1, a=[]))
        self.overtake('failed (lost)', look(2, v=[]))

    def test_price_of_a_guest_that_stalls_only_during_the_lock(self):
        paid = 'paid the price (%s)' % price.GUEST_STALLS
        for outcome, step, deleted in (
            (paid, 'guest s deaf', 1), ('failed (failed)', 'guest s quick', 1),
            ('failed (failed)', 'guest s deaf', 4),
        ):
            both = [request('attach s b', start=0, end=5), look(1, step)]
            self.check(
                outcome, [*both, request('migrate s', 9, 10)],
                [*both, look(2, b=WHOLE),
                 request('migrate s', 9, 10, error='x')],
                deleted={'b': deleted})

    def test_price_of_a_cache_that_is_emptied_only_during_an_unplug(self):
        paid = 'paid the price (%s)' % price.CACHE_EMPTIED
        for outcome, dead, left in (
            (paid, WHOLE, ['NIC', 'plug', 'owner']),
            ('failed (lost)', ['row'], ['NIC', 'plug', 'owner']),
            ('failed (lost)', WHOLE, ['cache entry']),
        ):
            both = [look(0, b=dead), look(1, 'forget s')]
            self.check(outcome, both, [*both, look(2, a=left)])

    def test_price_of_a_restore_only_during_the_attach(self):
        for end, outcome in (
            (4, 'paid the price (%s)' % price.LOST_IN_ATTACH),
            (2, 'failed (lost)'),
        ):
            attach = request('attach s a', start=0, end=end)
            self.check(outcome, *(
                [attach, look(1, 'restore 40', missing=['a'], a=parts)]
                for parts in (WHOLE, [])))

    def test_price_of_a_restore_just_after_the_bind_on_a_full_install(self):
        for install, end, outcome in (
            ('full', 2, 'paid the price (%s)' % price.LOST_AFTER_BIND),
            ('stable', 2, 'failed (lost)'), ('full', -18, 'failed (lost)'),
        ):
            attach = request('attach s a', start=end - 1, end=end)
            self.check(outcome, *(
                [attach, look(1, 'restore 40', missing=['a'], a=parts)]
                for parts in (WHOLE, [])), install=install)

    def test_price_of_a_release_only_if_it_was_in_flight(self):
        for start, outcome in ((2, 'paid the price (%s)' % price.RELEASE),
                               (3.1, 'failed (failed)')):
            self.check(outcome, [request('migrate s')],
                       [request('migrate s', error='x')],
                       releases=[{'server': 's', 'start': start, 'end': 5}])
