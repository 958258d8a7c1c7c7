# SPDX-License-Identifier: Apache-2.0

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

    def load(self):
        return vif_records.load('host')

    def save(self, *key, **fields):
        vif_records.save('host', key, vif_records.Record(*key, **fields))

    def write(self, content):
        self.folder.mkdir(parents=True)
        (self.folder / 'port.json').write_bytes(content)

    def test_record_survives_a_restart_until_it_is_dropped(self):
        self.save('server', 'port', vif_json=jsonutils.dumps(self.vif),
                  proof='event', stage='binding')
        record, = self.load()
        self.assertEqual((self.vif, 'event', 'binding'),
                         (record.vif, record.proof, record.stage))
        vif_records.save('host', record.key, None)
        self.assertFalse(self.folder.exists())

    def test_record_that_says_nothing_has_no_file(self):
        self.save('server', 'port', proof='event')
        self.save('server', 'port')
        self.assertFalse(self.folder.exists())

    def test_each_instance_has_its_own_record_of_a_port(self):
        self.save('former', 'port', proof='detach')
        self.save('server', 'port', proof='event')
        self.assertEqual({'former': 'detach', 'server': 'event'}, {
            record.instance_uuid: record.proof for record in self.load()})

    def test_any_tag_stays_inside_the_folder(self):
        self.save('server', '../../x', proof='event')
        path, = self.state.rglob('*.json')
        self.assertEqual(self.folder, path.parent)
        record, = self.load()
        self.assertEqual('../../x', record.port_id)

    @ddt.data('utf-8', 'utf-8-sig')
    def test_reads_version_1(self, encoding):
        self.write(VERSION_1.replace('\n', '\r\n').encode(encoding))
        record, = self.load()
        self.assertIsNone(record.proof)
        self.assertEqual(1450, record.vif['network'].get_meta('mtu'))

    @ddt.data(
        b'', b'\xff\x00', b'[]', b'{"version": 1}',
        jsonutils.dump_as_bytes({'version': 2, 'gone': True, 'vif': None}),
        jsonutils.dump_as_bytes({'version': 1, 'gone': True, 'vif': 7}),
        VERSION_1.replace('"port"', '"another"').encode(),
    )
    def test_bad_file_is_ignored_with_a_warning(self, content):
        self.write(content)
        self.assertEqual([], self.load())
        self.assertIn('Ignoring the VIF record', self.stdlog.logger.output)

    def test_oversized_file_is_not_read(self):
        self.write(VERSION_1.encode() + b' ' * vif_records.MAX_FILE_SIZE)
        self.assertEqual([], self.load())
