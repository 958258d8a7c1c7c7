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

import errno
import json
import os
import re

import fixtures

from tests.monitoring import base
from tests.patching import base as patching
from vifguard.monitoring import causes
from vifguard import payload


class PendingTest(base.TestCase):
    def test_lists_the_oldest_first_with_remedies(self):
        self.write_status(pending=[
            self.port('p1', 'limit', 60), self.port('p2', 'from-the-future')])
        old, young = json.loads(self.on_host('pending', '-f', 'json')[0])
        self.assertEqual(
            ['server', 'port', 'age', 'attempts', 'cause', 'detail', 'remedy'],
            list(old))
        self.assertEqual(('p2', 2), (old['port'], old['attempts']))
        self.assertGreaterEqual(old['age'], 599)
        self.assertIn('log', old['remedy'])
        self.assertIn('sweep --approve', young['remedy'])
        self.assertIn('2 attempts', self.on_host('pending')[0])

    def test_nothing_waits(self):
        self.assertEqual(
            [], json.loads(self.on_host('pending', '-f', 'json')[0]))

    def test_text_stays_text(self):
        self.write_status(pending=[self.port('p', 'error', detail='=1\x1b')])
        self.assertIn('"\'=1\\', self.on_host('pending', '-f', 'csv')[0])
        self.assertIn('=1\\x1b', self.on_host('pending')[0])

    def test_dead_service_does_not_look_like_an_empty_list(self):
        self.write_status(stopped=True)
        out, err = self.on_host('pending', '-f', 'json', status=1)
        self.assertEqual('', out)
        self.assertIn('stopped', err)

    def test_unknown_column(self):
        self.assertIn(
            'No column', self.on_host('pending', '-c', 'mac', status=1)[1])


class CausesTest(patching.TestCase):
    def test_each_cause_that_nova_gives_has_a_remedy(self):
        tasks = payload.path('nova/compute/interfaces/tasks.py').read_text()
        self.assertEqual(
            set(re.findall(r"^    [A-Z_]+ = '(.*)'$", tasks, re.M)),
            set(causes.REMEDIES))


class SweepTest(base.TestCase):
    def sweep(self, *flags, status=0):
        return ''.join(self.on_host('sweep', *flags, status=status))

    def requests(self):
        return {
            file.name: json.loads(file.read_bytes())
            for file in self.state.iterdir() if file.name != 'status.json'}

    def test_now_is_readable_by_nova_whatever_the_umask(self):
        self.addCleanup(os.umask, os.umask(0o077))
        self.sweep('--now')
        self.assertEqual({'sweep-now': {'version': 1}}, self.requests())
        self.assertEqual(
            0o644, (self.state / 'sweep-now').stat().st_mode & 0o777)

    def test_hold_and_resume(self):
        for _ in range(2):
            self.sweep('--hold')
            self.assertEqual({'hold': {'version': 1}}, self.requests())
        self.assertIn('no longer held', self.sweep('--resume'))
        self.assertEqual({}, self.requests())
        self.assertIn('was not held', self.sweep('--resume'))

    def test_hold_needs_no_healthy_service(self):
        self.write_status(stopped=True)
        self.assertIn('stopped', self.sweep('--hold'))
        self.sweep('--resume')
        patching.write(self.state, {'status.json': ''})
        self.assertIn('damaged', self.sweep('--hold'))
        self.assertIn('hold', self.requests())

    def test_folder_that_no_service_reads(self):
        (self.state / 'status.json').unlink()
        for flag in ('--now', '--hold', '--resume', '--approve'):
            self.assertIn('has not started', self.sweep(flag, status=1))
        self.assertEqual({}, self.requests())

    def test_approves_only_the_ports_over_the_limit(self):
        self.assertIn('No port awaits', self.sweep('--approve'))
        self.assertEqual({}, self.requests())
        self.write_status(pending=[
            self.port('p1', 'limit'), self.port('p2', 'traffic'),
            self.port('p3', 'limit')])
        self.assertIn('p3 of server s1', self.sweep('--approve'))
        self.assertEqual(
            {'approve.json': {'version': 1, 'ports': ['p1', 'p3']}},
            self.requests())

    def test_no_request_is_left_for_later(self):
        ports = [self.port('p1', 'limit')]
        for fields, words in (
            ({'stopped': True}, 'stopped'),
            ({'sweep': {'interval': None}}, 'No sweep runs'),
        ):
            self.write_status(pending=ports, **fields)
            for flag in ('--now', '--approve'):
                self.assertIn(words, self.sweep(flag, status=1))
        self.write_status(pending=ports)
        self.sweep('--hold')
        self.assertIn('--resume', self.sweep('--approve', status=1))
        self.assertEqual(['hold'], list(self.requests()))

    def test_full_disk(self):
        full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with fixtures.MockPatch('os.fsync', side_effect=full):
            self.assertIn('No space left', self.sweep('--hold', status=1))
        self.assertEqual({}, self.requests())

    def test_takes_exactly_one_action(self):
        self.sweep(status=2)
        self.sweep('--hold', '--resume', status=2)
