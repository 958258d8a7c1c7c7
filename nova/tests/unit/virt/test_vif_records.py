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

import ddt
import fixtures
from oslo_serialization import jsonutils

from nova import test
from nova.tests.unit import fake_network_cache_model
from nova.virt import vif_records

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

    def test_survives_a_restart(self):
        self.records.plugging('server', self.vif)
        self.assertEqual(self.vif, self.load().get_vif('server', 'port'))

    def test_unplug_leaves_nothing_on_disk(self):
        self.records.plugging('server', self.vif)
        self.records.unplugged('server', 'port')
        self.assertEqual([], list(self.folder.parent.iterdir()))

    def test_mark_outlives_a_plug_and_an_unplug(self):
        self.records.mark_gone('server', 'port')
        self.records.plugging('server', self.vif)
        self.records.unplugged('server', 'port')
        record, = self.load().all()
        self.assertEqual((True, self.vif), (record.gone, record.vif))

    def test_plug_supersedes_a_former_owner(self):
        self.records.plugging('former', self.vif)
        self.records.plugging('server', self.vif)
        self.assertEqual(
            ['server'], [record.instance_uuid for record in self.load().all()])

    def test_any_tag_stays_inside_the_folder(self):
        self.records.mark_gone('server', '../../x')
        path, = self.state.rglob('*.json')
        self.assertEqual(self.folder, path.parent)
        self.assertTrue(self.load().is_gone('server', '../../x'))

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
        self.assertEqual(self.vif, records.get_vif('server', 'port'))
        self.assertIn('Could not update', self.stdlog.logger.output)
