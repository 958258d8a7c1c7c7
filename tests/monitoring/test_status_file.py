# SPDX-License-Identifier: Apache-2.0

"""The reader takes what the collector writes, and what each release wrote."""

import dataclasses
import json
import pathlib
import subprocess
import sys

import fixtures
import testtools

from vifguard.monitoring import causes
from vifguard.monitoring import status_file

WRITTEN_BY_2_0 = {
    'version': 1, 'host': 'cmp1', 'pid': 41, 'pid_namespace': None,
    'started_at': 1000.5, 'written_at': 2000.5, 'stopped': False,
    'sweep': {'action': 'reap', 'interval': None, 'limit': -1, 'held': False,
              'last': None},
    'counters': {'sweeps': 0, 'marks_withdrawn': 0},
    'pending': [{'server': 's1', 'port': 'p1', 'since': 1500.5, 'attempts': 0,
                 'cause': 'first-sighting', 'detail': ''}]}
WRITTEN_BY_3_0 = {
    **WRITTEN_BY_2_0, 'pid_namespace': 4026531836,
    'sweep': {'action': 'log', 'interval': 300, 'limit': 5, 'held': True,
              'last': {'ports': 3, 'outcome': 'failed', 'error': 'NoAnswer()',
                       'finished_at': 1900.5}},
    'pending': [{
        'server': 's1', 'port': 'p1', 'since': 1500.5, 'attempts': 4,
        'cause': 'guest-refused', 'detail': 'The guest still has the NIC.',
        'proof': 'event', 'holds': ['cache', 'nic'], 'server_name': None,
        'project': 'pr1', 'mac': 'fa:16:3e:00:00:01', 'tag': None,
        'network': 'n1', 'addresses': ['10.0.0.5'], 'vnic_type': 'normal'}]}


class StatusFileTest(testtools.TestCase):
    def load(self, document):
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        (folder / 'status.json').write_text(json.dumps(document))
        status, whole = status_file.load(folder)
        self.assertEqual(document, whole)
        return status

    def test_released_files_open_whole(self):
        for written in (WRITTEN_BY_2_0, WRITTEN_BY_3_0):
            status = self.load(written)
            self.assertTrue(causes.remedy(status.pending[0]))
            read = {'version': 1, **dataclasses.asdict(status)}
            [port], [written_port] = read['pending'], written['pending']
            read['pending'] = [{key: port[key] for key in written_port}]
            self.assertEqual(written, read)

    def test_what_is_declared_survives_the_file(self):
        port = status_file.Pending(
            's1', 'p1', 1.5, 0, status_file.Cause.UNPROVEN, '',
            holds=[status_file.Leftover.NIC],
            wiring=status_file.Wiring.DEAD_VLAN)
        status = dataclasses.replace(self.load(WRITTEN_BY_3_0), pending=[port])
        self.assertEqual(
            status, self.load({'version': 1, **dataclasses.asdict(status)}))

    def test_nova_is_not_imported(self):
        loaded = subprocess.check_output([
            sys.executable, '-c',
            'import sys, vifguard.monitoring.commands; print(*sys.modules)',
        ], text=True).split()
        self.assertNotIn('nova', loaded)
