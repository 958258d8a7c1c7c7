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

"""What happens in a schedule, and which schedules a run goes through.

Something happens to port X in Neutron. Port K, the server's first, and port Y,
which may be attached meanwhile, have to stay healthy. A scenario's name is
its work, its fate, and then any other words from below, joined by "+".
"""

import collections
import itertools
import random

from tests.explorer import scheduler as s

# What Nova is doing with X: "network" is an attach by network.
WORK = ('attach', 'network', 'detach', 'rest')
# X is deleted. A prompt event is handled in the same step as the delete. A
# late one comes at any time after it.
DELETES = ('prompt', 'late', 'twice', 'lost')
# Or X lives.
#   kept   nothing happens to it
#   wrong  an event says that it was deleted
#   back   it is deleted, with an event, and later restored from a backup
#   stale  Neutron's database lacks it for a time, while its traffic flows
FATES = (*DELETES, 'kept', 'wrong', 'back', 'stale')
# What else goes on: the heal task, X's network-changed event, two sweeps, the
# attach of Y, and Neutron raising K's minimum bandwidth.
OTHERS = ('refresh', 'changed', 'sweep', 'second', 'raise')
# At most one of the functions in operations.py.
MOVES = ('resize', 'revert', 'migrate', 'failedmigrate')
OPERATIONS = ('reboot', 'stop', 'suspend', 'rescue', 'snapshot',
              'coldsnapshot', 'stuck', 'volume', 'destroy', *MOVES)
# The ports have bandwidth, a VF, both, or a hybrid plug. A port that Nova
# makes has none of them.
PORTS = ('qos', 'sriov', 'resources', 'hybrid')
# Nova's account in Neutron has the service role, but is no admin.
WEAK = 'weak'
BANDWIDTH = {'K': 100, 'X': 30, 'Y': 7}
RAISE = 400

# A job with seeds plays one random schedule for each, and any other plays all
# within its bounds. On stock Nova it may be after some harms only: `wanted`
# has a timeline for each, in which `victim` has suffered the fault.
Job = collections.namedtuple(
    'Job', 'scenario preemptions faults seeds victim wanted',
    defaults=(0, (), (), None, None))


class Scenario:

    def __init__(self, name):
        self.work, self.fate, *self.words = name.split('+') + ['']
        words = set(filter(None, self.words))
        operations = words.intersection(OPERATIONS)
        self.has_bandwidth = bool(words & {'qos', 'resources'})
        self.has_vfs = bool(words & {'sriov', 'resources'})
        if not (self.work in WORK and self.fate in FATES and
                words <= {*OTHERS, *OPERATIONS, *PORTS, WEAK} and
                len(operations) <= 1 and len(words & set(PORTS)) <= 1 and
                (self.has_bandwidth or 'raise' not in words)):
            raise ValueError('%r is not a scenario' % name)
        self.operation = next(iter(operations), None)

    def __contains__(self, word):
        return word in self.words


def _every(*parts):
    return ['+'.join(words) for words in itertools.product(*parts)]


def _at_random(seed, count, each=4):
    """Return jobs for this many schedules, in scenarios with several parts."""
    chance = random.Random(seed)
    for _ in range(count // each):
        words = [*chance.choices(WORK, (4, 2, 3, 4)),
                 *chance.choices(FATES, (3, 3, 1, 3, 1, 1, 2, 2))]
        if chance.random() < 0.5:
            words.append(chance.choice(OPERATIONS))
        if chance.random() < 0.6:
            words.append(chance.choice(PORTS))
        words += [other for other in OTHERS if chance.random() < 0.3 and (
            other != 'raise' or Scenario('+'.join(words)).has_bandwidth)]
        if chance.random() < 0.1:
            words.append(WEAK)
        yield Job('+'.join(words),
                  seeds=[chance.getrandbits(32) for _ in range(each)])


def _without_preemption(*parts):
    return [Job(name) for name in _every(*parts)]


def _with_a_preemption(*parts):
    return [Job(name, 1) for name in _every(*parts)]


def _with_a_fault(*parts, faults=s.FAULTS):
    return [Job(name, 0, faults) for name in _every(*parts)]


def full(seed):
    return [
        # The race itself
        *_with_a_preemption(WORK, ['prompt', 'lost', 'late', 'wrong']),
        *_with_a_preemption(WORK, ['prompt', 'lost'], ['resources']),
        *_with_a_preemption(['attach'], ['prompt'], ['refresh']),
        *_with_a_preemption(['rest'], ['prompt'], ['second+resources']),
        *_with_a_preemption(
            ['rest'], ['prompt', 'wrong'], ['qos+raise', 'resources+weak']),
        *_with_a_preemption(['rest'], ['back', 'stale'], ['sweep+qos']),
        # The server's other operations
        *_with_a_preemption(['rest'], ['prompt'], OPERATIONS, ['hybrid']),
        *_with_a_preemption(['rest'], ['lost'], OPERATIONS),
        *_with_a_preemption(
            ['rest'], ['prompt'], ['reboot', 'suspend', 'coldsnapshot'],
            ['sriov']),
        *_without_preemption(['rest'], ['back'], ['rescue+qos', 'suspend']),
        *_with_a_preemption(['attach', 'detach'], ['kept'], ['reboot']),
        *_without_preemption(['rest'], ['wrong'], OPERATIONS),
        *_without_preemption(['rest+stale+refresh'], [
            'reboot', 'suspend', 'migrate', 'suspend+sriov']),
        *_without_preemption(['rest+stale+sweep'], ['stop', 'suspend']),
        # Faults
        *_with_a_fault(['attach', 'detach'], ['kept'], ['resources']),
        *_with_a_fault(['network'], ['kept']),
        *_with_a_fault(['rest'], ['prompt'], ['resources']),
        *_with_a_fault(
            ['rest'], ['kept'], ['destroy', 'migrate'], faults=[s.FAILS]),
        *_at_random(seed, 400),
    ]


def quick(seed):
    return [
        *_with_a_preemption(WORK, ['prompt', 'lost']),
        *_with_a_preemption(
            ['rest+prompt'], ['volume', 'qos+raise', 'coldsnapshot+sriov']),
        *_without_preemption(['rest+prompt'], OPERATIONS),
        *_without_preemption(['rest'], [
            'wrong', 'stale+sweep', 'prompt+weak', 'back+rescue'], ['qos']),
        *_at_random(seed, 40),
    ]


def stock(seed):
    return [Job('attach+late+refresh', 1)]
