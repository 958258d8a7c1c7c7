# SPDX-License-Identifier: Apache-2.0

"""A patched made-up Nova, and a status file such as nova-compute writes."""

import json
import os
import time

from tests.patching import base

AWKWARD_NAME = '=1+1,"a"\nb\x1b'
#: What nova-compute tells of a port, in the status and in the ledger.
OWNER = {
    'server_name': AWKWARD_NAME, 'project': 'pr1', 'mac': 'fa:16:3e:00:00:01',
    'addresses': ['10.0.0.5', 'fd00::5'], 'network': 'n1'}


class TestCase(base.CommandTestCase):
    def setUp(self):
        super().setUp()
        self.run_on_nova('apply', '--full')
        self.now = time.time()
        for file in self.root.rglob('*.py'):
            os.utime(file, (self.now - 9000, self.now - 9000))
        self.state = self.folder() / 'vifs/cmp1'
        self.state.mkdir(parents=True)
        self.write_status()

    def write_status(self, sweep=(), **fields):
        document = {
            'version': 1, 'host': 'cmp1', 'pid': os.getpid(),
            'pid_namespace': os.stat('/proc/self/ns/pid').st_ino,
            'started_at': self.now - 3600, 'written_at': self.now,
            'stopped': False,
            'sweep': {
                'action': 'reap', 'interval': 300, 'limit': 5, 'held': False,
                'last': self.last_sweep(10), **dict(sweep)},
            'counters': {'sweeps': 12, 'nics_removed': 1},
            'pending': [], **fields}
        base.write(self.state, {'status.json': json.dumps(document)})
        return document

    def last_sweep(self, age, error=None):
        return {
            'finished_at': self.now - age, 'ports': 12, 'error': error,
            'outcome': 'failed' if error else 'ok'}

    def port(self, name, cause, age=600, detail='', **more):
        return {
            'server': 's1', 'port': name, 'since': self.now - age,
            'attempts': 2, 'cause': cause, 'detail': detail, **more}

    def on_host(self, *arguments, status=0):
        return self.vifguard(
            *arguments, '--state-dir', self.state, status=status)
