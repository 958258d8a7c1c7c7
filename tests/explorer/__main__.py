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
import json
import os
import pathlib
import subprocess
import sys
import tempfile

from tests.explorer import scenarios
from tools import suites
from tools import tree
from tools import workers

CASES = ['zombie, case %s' % case for case in 'ABC']


def explore(root, **order):
    """Yield the result of each schedule, once all have run."""
    processes = int(os.environ.get('TEST_CONCURRENCY', 0)) or os.cpu_count()
    with tempfile.NamedTemporaryFile() as results:
        with subprocess.Popen(
            [sys.executable, '-Wignore', '-m', 'tests.explorer.worker'],
            cwd=root, stdin=subprocess.PIPE, text=True,
            env=dict(workers.environment(root), PYTHONHASHSEED='0'),
        ) as worker:
            json.dump(dict(order, results=results.name, processes=processes),
                      worker.stdin)
            worker.stdin.close()
            done = 0
            while worker.returncode is None:
                try:
                    worker.wait(30)
                except subprocess.TimeoutExpired:
                    done += results.read().count(b'\n')
                    print('%d schedules so far' % done, flush=True)
        if worker.returncode:
            sys.exit('The explorer itself failed.')
        with pathlib.Path(results.name).open() as lines:
            yield from map(json.loads, lines)


def show(result, stock):
    print('\n' + ('; '.join(result['complaints']) or 'The promise holds'))
    # One line for as long as a thread goes on, without its reads.
    turns = []
    for number, (actor, action, fault) in enumerate(result['timeline'], 1):
        if not turns or turns[-1][1] != actor:
            turns.append((number, actor, []))
        action = action.split(': ')[-1] if 'lock' not in action else action
        if fault:
            turns[-1][2].append('%s <%s>' % (action, fault.upper()))
        elif not turns[-1][2] or not any(word in action for word in (
                '.get_', '.refresh', 'get_allocs', 'XMLDesc', 'lock: ref')):
            turns[-1][2].append(action)
    for number, actor, actions in turns:
        print('%4d %-9s %s' % (number, actor, ', '.join(actions)))
    print('./run explore %s--replay %s' % (
        '--stock ' * stock, result['schedule']))


def summarize(results, stock):
    """Print the counts, and the simplest schedule for each complaint."""
    kinds, simplest, complaints = {}, {}, collections.Counter()
    for result in results:
        key = hash((result['schedule'].split(':')[0], str(result['timeline'])))
        kind = 'at random' if result['random'] else 'exhaustively'
        if key in kinds:
            continue
        kinds[key] = kind
        if complaint := '; '.join(result['complaints']):
            complaints[complaint] += 1
            simplest[complaint] = min(
                simplest.get(complaint, result), result, key=lambda other: (
                    other['preemptions'], len(other['timeline'])))
    for result in simplest.values():
        show(result, stock)
    print()
    for complaint, count in complaints.most_common():
        print('%6d %s' % (count, complaint))
    print('%d distinct schedules (%s): %d failed' % (
        len(kinds), ', '.join(
            '%d %s' % (count, kind) for kind, count in
            collections.Counter(kinds.values()).items()),
        sum(complaints.values())))
    return complaints


def _schedule(text):
    scenario, _, turns = text.partition(':')
    try:
        scenarios.parse(scenario)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error)
    return scenario, turns


def main():
    parser = argparse.ArgumentParser(prog='./run explore', description=__doc__)
    parser.add_argument('--stock', action='store_true',
                        help='search stock Nova, for cases A, B and C')
    parser.add_argument('--seed', type=int, default=0,
                        help='choose other random schedules')
    which = parser.add_mutually_exclusive_group()
    which.add_argument('--quick', action='store_true', help='only a slice')
    which.add_argument('--replay', type=_schedule, metavar='SCHEDULE',
                       help='run one schedule, as a failure names it')
    args = parser.parse_args()

    root = tree.build(suites.TREES / 'explore', patched=not args.stock).root
    if args.replay:
        scenario, turns = args.replay
        result, = explore(root, stock=args.stock, replay=turns,
                          jobs=[scenarios.Job(scenario)])
        if result['unused']:
            sys.exit('This Nova does not offer these turns of the schedule: ' +
                     ', '.join(result['unused']))
        show(result, args.stock)
        return bool(result['complaints'])

    plan = (scenarios.stock if args.stock else
            scenarios.quick if args.quick else scenarios.full)
    complaints = summarize(
        explore(root, stock=args.stock, jobs=plan(args.seed)), args.stock)
    if args.stock and not set(CASES) <= set(complaints):
        sys.exit('The search should have found cases A, B and C.')
    return bool(complaints) and not args.stock


if __name__ == '__main__':
    sys.exit(int(main()))
