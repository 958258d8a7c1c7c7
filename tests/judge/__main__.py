# SPDX-License-Identifier: Apache-2.0

"""Play the same histories on stock and patched Nova. See docs/testing.md."""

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


def _parse():
    parser = argparse.ArgumentParser('./run explore', description=__doc__)
    add = parser.add_argument
    add('--seed', type=int, default=0, help='the first seed (default 0)')
    add('--count', type=int, default=COUNT,
        help='how many seeds to play (default %d)' % COUNT)
    add('--quick', dest='count', action='store_const', const=QUICK_COUNT,
        help='play %d seeds' % QUICK_COUNT)
    add('--replay', metavar='HISTORY', action='append',
        help='play these steps instead, such as "attach s a; delete a"')
    add('--log', action='store_true', help="print Nova's log")
    add('--no-shrink', action='store_true', help='leave failures as found')
    add('--checkout', type=pathlib.Path, default=suites.CHECKOUT,
        help='the vifguard to judge (default: this one)')
    for kind, text in (('stable', 'judge only the stable part'),
                       ('full', 'judge only the full fix'),
                       ('stock', 'play stock twice, which must not differ')):
        add('--' + kind, dest='kinds', action='append_const', const=kind,
            help=text)
    args = parser.parse_args()
    if args.count < 1:
        parser.error('--count must be 1 or more')
    if not (args.checkout / 'tools/tree.py').is_file():
        parser.error('%s is not a checkout of vifguard' % args.checkout)
    try:
        args.histories = [
            ('replay', histories.parse(text)) for text in args.replay or ()
        ] or (('seed %d' % seed, histories.generate(seed))
              for seed in range(args.seed, args.seed + args.count))
    except ValueError as error:
        parser.error(str(error))
    return args


def _run(args, stock, rivals, pool):
    def judge(steps, *kinds):
        """Play the steps on stock Nova and on these, all at once."""
        base, *records = pool.map(
            lambda tree: tree.play(steps), [stock, *map(rivals.get, kinds)])
        return [verdict.Verdict('failed', 'two runs on stock differ')
                if kind == 'stock' and record != base
                else verdict.judge(
                    base, record, map(stock.play, histories.variants(steps)))
                for kind, record in zip(kinds, records)]

    kinds, results = collections.Counter(), collections.Counter()
    for name, steps in args.histories:
        result = 'passed'
        for kind, found in zip(rivals, judge(steps, *rivals)):
            kinds['excused (%s)' % found.detail if found.kind == 'excused'
                  else found.kind] += 1
            if found.kind not in verdict.HARMS:
                continue
            result, short = 'failed', steps
            if not (args.replay or args.no_shrink):
                short = histories.shrink(steps, lambda some: (
                    judge(some, kind)[0].kind == found.kind))
                found, = judge(short, kind)
            print("%s, %s: %s\n    ./run explore --%s --replay '%s'" % (
                name, kind, found.detail, kind, '; '.join(short)), flush=True)
        results[result] += 1
        if not sum(results.values()) % 50:
            print('%d histories so far' % sum(results.values()), flush=True)
    print('Twin runs:', *('%6d %s' % (count, kind)
                          for kind, count in kinds.most_common()), sep='\n')
    print('%(passed)d passed, %(failed)d failed' % results)
    return bool(results['failed'])


def main():
    args = _parse()
    with contextlib.ExitStack() as stack:
        def tree(kind, fresh=False):
            return stack.enter_context(
                trees.Tree(args.checkout.resolve(), kind, fresh, args.log))

        try:
            return _run(args, tree('stock'), {
                kind: tree(kind, fresh=kind == 'stock')
                for kind in args.kinds or ('stable', 'full')},
                stack.enter_context(futures.ThreadPoolExecutor()))
        except (ChildProcessError, subprocess.CalledProcessError) as error:
            return str(error)


if __name__ == '__main__':
    sys.exit(main())
