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

Port X is deleted in every scenario. Port K, the server's first, and port Y,
which is attached meanwhile, have to stay healthy.
"""

import collections
import itertools
import random

from tests.explorer import scheduler as s

# What Nova is doing with X: "network" is an attach by network.
WORK = ('attach', 'network', 'detach', 'rest')
# A prompt event is handled in the same step as the delete. A late one comes
# at any time after it.
EVENTS = ('prompt', 'late', 'twice', 'lost')
# What else goes on: the heal task, X's network-changed event, two sweeps, and
# the attach of Y.
OTHERS = ('refresh', 'changed', 'sweep', 'second')
# The ports have a VF and bandwidth. A port that Nova makes cannot.
RESOURCES = 'resources'
BANDWIDTH = {'K': 100, 'X': 30, 'Y': 7}

Job = collections.namedtuple(
    'Job', 'scenario preemptions faults seeds', defaults=(0, (), ()))


def parse(scenario):
    words = scenario.split('+')
    if not (len(words) >= 2 and words[0] in WORK and words[1] in EVENTS and
            set(words[2:]) <= {*OTHERS, RESOURCES} and
            not {'network', RESOURCES} <= set(words)):
        raise ValueError('%r is not a scenario' % scenario)
    return words[0], words[1], words[2:]


def _every(*parts):
    return ['+'.join(words) for words in itertools.product(*parts)]


def _at_random(seed, count):
    """Return jobs for this many schedules, in scenarios with several parts."""
    chance = random.Random(seed)
    for _ in range(count // 10):
        work, = chance.choices(WORK, (4, 2, 3, 1))
        words = [work, chance.choice(EVENTS),
                 *(other for other in OTHERS if chance.random() < 0.6)]
        if work != 'network' and chance.random() < 0.3:
            words.append(RESOURCES)
        yield Job('+'.join(words),
                  seeds=[chance.getrandbits(32) for _ in range(10)])


def full(seed):
    by_port = ['attach', 'detach', 'rest']
    with_a_fault = [*_every(by_port, ['lost'], [RESOURCES]), 'network+lost',
                    *_every(WORK, ['prompt'])]
    with_a_preemption = [
        *_every(WORK, ['lost', 'prompt'], OTHERS),
        *_every(by_port, ['lost', 'prompt'], [RESOURCES]),
        'attach+late+refresh', *_every(WORK, EVENTS)]
    return [
        *(Job(name, 0, (s.FAILS, s.TIMES_OUT, s.CRASH))
          for name in with_a_fault),
        *_at_random(seed, 1500),
        *(Job(name, 1) for name in with_a_preemption),
    ]


def quick(seed):
    return [
        *(Job(name, 1) for name in _every(WORK, ['prompt', 'lost'])),
        *_at_random(seed, 60),
    ]


def stock(seed):
    return [Job('attach+late+refresh', 1)]
