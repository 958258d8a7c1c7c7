# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""Try the orders in which Nova's threads can meet a deleted port."""

import argparse
import collections
import os
import pathlib
import re
import shlex
import sys

from tests.explorer import baseline
from tests.explorer import running
from tests.explorer import scenarios
from tools import suites
from tools import tree

CASES = ['zombie, case %s' % case for case in 'ABC']
READS = ('.get_', '.refresh', 'get_allocs', 'XMLDesc', 'lock: ref', 'starts',
         'lets time pass')


def show(result, flags):
    print('\n' + ('; '.join(result['complaints']) or 'The promise holds'))
    # One line for as long as a thread goes on, without its reads.
    turns = []
    for number, (actor, action, fault) in enumerate(result['timeline'], 1):
        if not turns or turns[-1][1] != actor:
            turns.append((number, actor, []))
        action = action.split(': ')[-1] if 'lock: ' not in action else action
        if fault:
            turns[-1][2].append('%s <%s>' % (action, fault.upper()))
        elif not turns[-1][2] or not any(word in action for word in READS):
            turns[-1][2].append(action)
    for number, actor, actions in turns:
        # Not the periodic tasks that only look.
        if not actor.startswith('later') or not all(any(
                word in action for word in (*READS, 'list_ports'))
                for action in actions):
            print('%4d %-12s %s' % (number, actor, ', '.join(actions)))
    for error in result['errors']:
        print('     ' + error)
    print(shlex.join(
        ['./run', 'explore', *flags, '--replay', result['schedule']]))


def summarize(results, flags):
    """Print the counts, and the simplest schedule for each complaint."""
    distinct = {(result['scenario'], str(result['timeline'])): result
                for result in reversed(results)}.values()
    complaints = collections.Counter()
    for result in sorted(distinct, key=baseline.simplicity):
        if not all(map(complaints.get, result['complaints'])):
            show(result, flags)
        complaints.update(result['complaints'])
    print()
    for complaint, count in complaints.most_common():
        print('%6d %s' % (count, complaint))
    at_random = sum(result['random'] for result in distinct)
    print('%d distinct schedules of %d scenarios (%d exhaustively, %d at '
          'random): %d failed' % (
              len(distinct), len({result['scenario'] for result in distinct}),
              len(distinct) - at_random, at_random,
              sum(bool(result['complaints']) for result in distinct)))
    return complaints


def judge(results, is_stock):
    """Give each result its complaints: the first judge's, and the second's."""
    for result in results:
        result['complaints'] = result['broken']
    if is_stock:
        return
    stock = baseline.Baseline()
    if played := stock.learn(results):
        print('%d schedules on stock Nova' % played)
    for result in results:
        worse = stock.worse(result)
        result['complaints'] = [
            *('worse than stock: ' + harm for harm in worse),
            *(broken for broken in result['broken'] if broken not in worse)]


def require_effect(results):
    """Fail if the fixtures let an operation come to nothing every time."""
    succeeded = collections.defaultdict(set)
    for result in results:
        if not result['random']:
            succeeded[result['scenario']].update(result['succeeded'])
    for name, actors in succeeded.items():
        if scenarios.Scenario(name).operation not in (None, *actors):
            sys.exit('The operation of %s has never succeeded.' % name)


def _schedule(text):
    scenario, _, turns = text.partition(':')
    try:
        scenarios.Scenario(scenario)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error)
    return scenario, turns


def _pattern(text):
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(error)


def _built_tree(text):
    if not os.path.isfile(os.path.join(text, 'nova/tests/fixtures/gates.py')):
        raise argparse.ArgumentTypeError(
            '%s was not built by "python -m tools.tree"' % text)
    return pathlib.Path(text).resolve()


def parse_arguments():
    parser = argparse.ArgumentParser(prog='./run explore', description=__doc__)
    nova = parser.add_mutually_exclusive_group()
    nova.add_argument('--stock', action='store_true',
                      help='search stock Nova, for cases A, B and C')
    nova.add_argument('--stable', action='store_true',
                      help='search the stable part, for what stock lacks')
    nova.add_argument('--tree', type=_built_tree, metavar='DIR',
                      help='search a Nova that tools.tree has built')
    parser.add_argument('--seed', type=int, default=0,
                        help='choose other random schedules')
    parser.add_argument('--only', type=_pattern, metavar='REGEX', default='',
                        help='play only the scenarios whose names match')
    which = parser.add_mutually_exclusive_group()
    which.add_argument('--quick', action='store_true', help='only a slice')
    which.add_argument('--replay', type=_schedule, metavar='SCHEDULE',
                       help='run one schedule, as a failure names it')
    return parser.parse_args()


def main():
    args = parse_arguments()
    flags = ['--stock'] * args.stock + ['--stable'] * args.stable + (
        ['--tree', str(args.tree)] if args.tree else [])
    plan = (scenarios.stock if args.stock else
            scenarios.quick if args.quick else scenarios.full)
    jobs = [job for job in plan(args.seed) if args.only.search(job.scenario)]
    order = {'zombies': args.stock}
    if args.replay:
        scenario, order['replay'] = args.replay
        # With a seed, so that stock is searched as for a random schedule.
        jobs = [scenarios.Job(scenario, seeds=[0])]
    if not jobs:
        sys.exit('No scenario matches %s.' % args.only.pattern)
    root = args.tree or tree.build(
        suites.TREES / 'explore', not args.stock, args.stable).root
    results = running.explore(root, jobs, **order)
    if results[0]['unused']:
        sys.exit('This Nova does not offer these turns of the schedule: ' +
                 ', '.join(results[0]['unused']))
    judge(results, args.stock)

    if args.replay:
        show(results[0], flags)
        print('Harms: ' + ('; '.join(results[0]['harms']) or 'none'))
        return bool(results[0]['complaints'])
    complaints = summarize(results, flags)
    print('%.1f minutes of CPU' % (sum(os.times()[:4]) / 60))
    require_effect(results)
    if args.stock and not set(CASES) <= set(complaints):
        sys.exit('The search should have found cases A, B and C.')
    return bool(complaints) and not args.stock


if __name__ == '__main__':
    sys.exit(int(main()))
