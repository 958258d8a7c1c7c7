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

import pathlib
from unittest import mock

import ddt
import fixtures
from oslo_serialization import jsonutils

from nova import test
from nova.tests.unit import fake_network_cache_model
from nova.virt import vif_records

Stage = vif_records.Stage

# As the first release wrote it. Every later one has to read this.
VERSION_1 = """{"version": 1, "gone": true, "vif": {
    "id": "port", "address": "fa:16:3e:00:00:01", "type": "ovs",
    "devname": "tapport", "network": {"id": "net", "bridge": "br-int",
    "label": "private", "subnets": [], "meta": {"mtu": 1450}}}}"""


@ddt.ddt
class VIFRecordsTest(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.state = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.flags(state_path=str(self.state))
        self.folder = self.state / 'vifs' / 'host' / 'server'
        self.vif = fake_network_cache_model.new_vif({'id': 'port'})
        self.records = self.load()

    def load(self):
        records = vif_records.VIFRecords()
        records.load('host')
        return records

    def write(self, content):
        self.folder.mkdir(parents=True)
        (self.folder / 'port.json').write_bytes(content)

    def get(self):
        return self.records.get('server', 'port')

    def make(self, transition):
        records = self.records
        {
            'track': lambda: records.track('server', 'port'),
            'plug': lambda: records.plugging('server', self.vif),
            'unplug': lambda: records.unplugged('server', self.vif),
            'bind': lambda: records.reach('server', 'port', Stage.BINDING),
            'unbind': lambda: records.reach('server', 'port', Stage.DETACHED),
            'refuse': lambda: records.reach('server', 'port', Stage.REMOVING),
            'mark': lambda: records.mark('server', 'port'),
            'withdraw': lambda: records.withdraw(self.get()),
            'release': lambda: records.release(self.get()),
        }[transition]()

    @ddt.data(
        ('track', 'TRACKED'),
        ('plug', 'PLUGGED'),
        ('bind', 'UNFINISHED'),
        ('mark', 'DELETED'),
        ('track plug', 'PLUGGED'),
        ('track mark', 'DELETED'),
        ('track release', None),
        ('plug track', 'PLUGGED'),
        ('plug unplug', 'PLUGGED'),
        ('plug mark', 'DELETED_PLUGGED'),
        ('plug unbind', 'UNFINISHED'),
        ('plug release', None),
        ('bind plug', 'UNFINISHED'),
        ('plug refuse plug', 'UNFINISHED'),
        ('plug refuse unplug plug', 'PLUGGED'),
        ('bind mark', 'DELETED'),
        ('bind withdraw', 'TRACKED'),
        ('bind mark withdraw', 'UNFINISHED'),
        ('plug unbind plug', 'UNFINISHED'),
        ('mark plug unplug', 'DELETED_PLUGGED'),
        ('mark withdraw', 'TRACKED'),
        ('mark release', None),
        ('plug mark withdraw', 'PLUGGED'),
        ('plug mark release', None),
    )
    @ddt.unpack
    def test_transitions_in_memory_and_on_disk(self, transitions, state):
        for transition in transitions.split():
            self.make(transition)
        for record in (self.get(), self.load().get('server', 'port')):
            self.assertEqual(state, record and record.state.name)
        self.assertEqual(bool(state), self.folder.exists())

    def test_vif_survives_a_restart(self):
        self.make('plug')
        self.assertEqual(self.vif, self.load().get('server', 'port').vif)

    def test_record_that_a_plug_has_replaced_changes_nothing(self):
        self.make('plug')
        old, unplug = self.get(), mock.Mock()
        self.make('plug')
        self.assertFalse(self.records.mark_if_current(old))
        self.assertFalse(self.records.release(old, unplug))
        unplug.assert_not_called()
        self.assertEqual('PLUGGED', self.get().state.name)

    def test_record_outlives_an_unplug_that_fails(self):
        self.make('plug')
        self.assertRaises(OSError, self.records.release, self.get(),
                          mock.Mock(side_effect=OSError))
        self.assertEqual('PLUGGED', self.get().state.name)

    def test_plug_supersedes_a_former_owner(self):
        self.records.plugging('former', self.vif)
        self.records.plugging('server', self.vif)
        self.assertEqual(
            ['server'], [record.instance_uuid for record in self.load().all()])

    def test_any_tag_stays_inside_the_folder(self):
        self.records.mark('server', '../../x')
        path, = self.state.rglob('*.json')
        self.assertEqual(self.folder, path.parent)
        self.assertTrue(self.load().get('server', '../../x').gone)

    @ddt.data('utf-8', 'utf-8-sig')
    def test_reads_version_1(self, encoding):
        self.write(VERSION_1.replace('\n', '\r\n').encode(encoding))
        record, = self.load().all()
        self.assertTrue(record.gone)
        self.assertEqual(1450, record.vif['network'].get_meta('mtu'))

    @ddt.data(
        b'', b'\xff\x00', b'[]', b'{"version": 1}',
        jsonutils.dump_as_bytes({'version': 2, 'gone': True, 'vif': None}),
        jsonutils.dump_as_bytes({'version': 1, 'gone': True, 'vif': 7}),
        VERSION_1.replace('"port"', '"another"').encode(),
    )
    def test_bad_file_is_ignored_with_a_warning(self, content):
        self.write(content)
        self.assertEqual([], self.load().all())
        self.assertIn('Ignoring the VIF record', self.stdlog.logger.output)

    def test_oversized_file_is_not_read(self):
        self.write(VERSION_1.encode() + b' ' * vif_records.MAX_FILE_SIZE)
        self.assertEqual([], self.load().all())

    def test_memory_serves_if_the_disk_does_not(self):
        (self.state / 'vifs').write_text('not a directory')
        records = self.load()
        records.plugging('server', self.vif)
        self.assertEqual(self.vif, records.get('server', 'port').vif)
        self.assertIn('Could not update', self.stdlog.logger.output)
