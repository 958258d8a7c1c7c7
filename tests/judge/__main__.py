# SPDX-License-Identifier: Apache-2.0

"""Play the same histories on stock and patched Nova. See docs/judge.md."""

import argparse
import collections
from concurrent import futures
import contextlib
import pathlib
import subprocess
import sys

from tests.judge import histories
from tests.judge import trees
from tests.judge import verdict
from tools import suites

COUNT, QUICK_COUNT = 200, 8
INTACT, MISSING = 'with no missing port', 'with a deleted or lost port'


def _parse():
    parser = argparse.ArgumentParser('./run explore', description=__doc__)
    add = parser.add_argument
    add('--seed', type=int, default=0, help='the first seed (default 0)')
    add('--count', type=int, default=COUNT,
        help='how many seeds to play (default %d)' % COUNT)
    add('--quick', action='store_true',
        help='play %d seeds and a few set histories' % QUICK_COUNT)
    add('--replay', metavar='HISTORY', action='append',
        help='play these steps instead, such as "attach s a; delete a"')
    add('--log', action='store_true', help="print Nova's log")
    add('--no-shrink', action='store_true', help='leave failures as found')
    add('--checkout', type=pathlib.Path, default=suites.CHECKOUT,
        help='the vifguard to judge (default: this one)')
    for kind, text in (('stable', 'judge only the stable part'),
                       ('full', 'judge only the full install'),
                       ('stock', 'play stock twice, which must not differ')):
        add('--' + kind, dest='kinds', action='append_const', const=kind,
            help=text)
    args = parser.parse_args()
    if args.count < 1:
        parser.error('--count must be 1 or more')
    if not (args.checkout / 'tools/tree.py').is_file():
        parser.error('%s is not a checkout of vifguard' % args.checkout)
    try:
        args.replay = [histories.parse(text) for text in args.replay or ()]
    except ValueError as error:
        parser.error(str(error))
    return args


def _histories(args):
    """Yield the name and the steps of each history to play."""
    if args.replay:
        for steps in args.replay:
            yield 'replay', steps
        return
    if args.quick:
        for name, text in histories.SET.items():
            yield name, histories.parse(text)
    count = QUICK_COUNT if args.quick else args.count
    for seed in range(args.seed, args.seed + count):
        yield 'seed %d' % seed, histories.generate(seed)


def _judge(steps, stock, rival):
    if rival.kind != 'stock':
        return verdict.judge(steps, stock.play, rival.play)
    if stock.play(steps) != rival.play(steps):
        return verdict.Verdict('failed', 'two runs on stock differ')
    return verdict.Verdict('equal')


def _report(args, name, steps, found, stock, rival):
    def fails_alike(some):
        return _judge(some, stock, rival).outcome == found.outcome

    if not (args.replay or args.no_shrink):
        steps = histories.shrink(steps, fails_alike)
        found = _judge(steps, stock, rival)
    print("%s, %s: %s\n  ./run explore --%s --replay '%s'" % (
        name, rival.kind, found.reason, rival.kind, '; '.join(steps)),
        flush=True)


def _summarize(played, failed, outcomes):
    for sort in INTACT, MISSING:
        print('%d histories %s, of which %d failed' % (
            played[sort], sort, failed[sort]))
        for (kind, outcome), count in sorted(outcomes[sort].items()):
            print('%8d %s: %s' % (count, kind, outcome))
    failures = sum(failed.values())
    print('%d passed, %d failed' % (sum(played.values()) - failures, failures))


def _has_swept(tree):
    """A collector that the judge failed to start would pass every history."""
    _set_up, _delete, wait, *_ = tree.play(
        ['delete-silently k', 'wait 700'])['looks']
    return 'NIC' not in wait['ports']['s']['k']


def _run(args, stock, rivals, pool):
    if not args.replay and not all(
            _has_swept(rival) for rival in rivals if rival.kind == 'full'):
        return "The full install's collector does not sweep under the judge."
    played, failed = collections.Counter(), collections.Counter()
    outcomes = collections.defaultdict(collections.Counter)
    for number, (name, steps) in enumerate(_histories(args), 1):
        # All play at once. The verdicts then find the records kept.
        record, *_ = pool.map(lambda tree: tree.play(steps), [stock, *rivals])
        sort = MISSING if record['went_missing'] else INTACT
        verdicts = [_judge(steps, stock, rival) for rival in rivals]
        for rival, found in zip(rivals, verdicts):
            outcomes[sort][rival.kind, found.outcome] += 1
            if found.has_failed:
                _report(args, name, steps, found, stock, rival)
        played[sort] += 1
        if any(found.has_failed for found in verdicts):
            failed[sort] += 1
        if not number % 50:
            print('%d histories so far' % number, flush=True)
    _summarize(played, failed, outcomes)
    return bool(failed)


def main():
    args = _parse()
    with contextlib.ExitStack() as stack:
        def tree(kind, fresh=False):
            return stack.enter_context(
                trees.Tree(args.checkout.resolve(), kind, fresh, args.log))

        try:
            return _run(
                args, tree('stock'),
                [tree(kind, fresh=kind == 'stock')
                 for kind in args.kinds or ('stable', 'full')],
                stack.enter_context(futures.ThreadPoolExecutor()))
        except (ChildProcessError, subprocess.CalledProcessError) as error:
            return str(error)


if __name__ == '__main__':
    sys.exit(main())
