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

"""The second judge: which harms does stock Nova not do in the same scenario?

Stock is searched only for the harms that the fix has shown, and only until it
has shown them too. A harm that follows a fault is compared with the schedules
in which the same request suffers one (any request, for a fault in a job), or
none does. Too short a search can raise a false alarm, but lets no harm pass.
"""

import collections
import hashlib
from importlib import metadata
import json
import pathlib

from tests.explorer import running
from tests.explorer import scenarios
from tools import suites
from tools import tree

VERSION = 1


def simplicity(result):
    return result['preemptions'], len(result['timeline'])


class Baseline:
    """What stock has been seen to do, kept until we or the fixtures change."""

    def __init__(self):
        digest = hashlib.sha256(metadata.version('nova').encode())
        for file in sorted((
                *(file for file in pathlib.Path(__file__).parent.glob('*.py')
                  if file.stem not in ('promise', 'limits')),
                *suites.CHECKOUT.glob('nova/tests/fixtures/*.py'),
                *suites.CHECKOUT.glob('nova/tests/functional/*/base.py'))):
            digest.update(file.read_bytes())
        self._key = [VERSION, digest.hexdigest()]
        self._file = suites.TREES / 'explore-stock.json'
        # By scenario and victim, the harms seen and those sought in vain.
        self._seen = collections.defaultdict(list)
        self._missed = collections.defaultdict(list)
        if self._file.exists():
            saved = json.loads(self._file.read_text())
            if saved['key'] == self._key:
                self._seen.update(saved['seen'])
                self._missed.update(saved['missed'])

    def _save(self):
        new = self._file.with_suffix('.new')
        new.write_text(json.dumps(
            {'key': self._key, 'seen': self._seen, 'missed': self._missed}))
        new.replace(self._file)

    @staticmethod
    def _case(result, victim=None):
        return '%s %s' % (result['scenario'],
                          result['victim'] if victim is None else victim)

    def worse(self, result):
        """Return the harms of this schedule that stock has not shown."""
        return [harm for harm in result['harms']
                if harm not in self._seen[self._case(result)] and
                harm not in self._seen[self._case(result, victim='')]]

    def learn(self, results):
        """Search stock for these results' harms. Count the schedules."""
        jobs = {}
        for result in sorted(results, key=simplicity):
            case = self._case(result)
            for harm in self.worse(result):
                if [harm, result['schedule']] not in self._missed[case]:
                    job = jobs.setdefault(case, scenarios.Job(
                        *result['job'])._replace(
                            victim=result['victim'], wanted={}))
                    job.wanted.setdefault(harm, result['timeline'])
        if not jobs:
            return 0
        print('Searching stock Nova for the harms of %d cases' % len(jobs),
              flush=True)
        stock = tree.build(suites.TREES / 'explore-stock', patched=False)
        played = running.explore(stock.root, list(jobs.values()))
        for result in played:
            self._seen[self._case(result)] += self.worse(result)
        for result in results:
            self._missed[self._case(result)] += [
                [harm, result['schedule']] for harm in self.worse(result)]
        self._save()
        return len(played)
