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
        self.records = self.load()

    def load(self):
        records = vif_records.VIFRecords('host')
        records.load()
        return records

    def write(self, content):
        self.folder.mkdir(parents=True)
        (self.folder / 'port.json').write_bytes(content)

    def get(self):
        return self.records.get('server', 'port')

    def test_record_survives_a_restart_until_it_is_dropped(self):
        self.records.put('server', 'port', vif_json=jsonutils.dumps(self.vif),
                         proof='event', stage='binding')
        self.assertFalse(self.folder.exists())
        self.records.save()
        record, = self.load().all()
        self.assertEqual((self.vif, 'event', 'binding'),
                         (record.vif, record.proof, record.stage))
        self.assertTrue(self.records.drop(self.get()))
        self.records.save()
        self.assertFalse(self.folder.exists())

    def test_record_that_has_changed_since_it_was_read_is_kept(self):
        self.records.put('server', 'port')
        old = self.get()
        self.records.put('server', 'port', unplugged=False)
        self.assertFalse(self.records.update(old, proof='approval'))
        self.assertFalse(self.records.drop(old))
        self.assertIsNone(self.get().proof)

    def test_each_instance_has_its_own_record_of_a_port(self):
        self.records.put('former', 'port', proof='detach')
        self.records.put('server', 'port')
        self.records.save()
        self.assertEqual({'former': 'detach', 'server': None}, {
            record.instance_uuid: record.proof
            for record in self.load().all()})

    def test_any_tag_stays_inside_the_folder(self):
        self.records.put('server', '../../x')
        self.records.save()
        path, = self.state.rglob('*.json')
        self.assertEqual(self.folder, path.parent)
        self.assertIsNotNone(self.load().get('server', '../../x'))

    @ddt.data('utf-8', 'utf-8-sig')
    def test_reads_version_1(self, encoding):
        self.write(VERSION_1.replace('\n', '\r\n').encode(encoding))
        record, = self.load().all()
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
        self.assertEqual([], self.load().all())
        self.assertIn('Ignoring the VIF record', self.stdlog.logger.output)

    def test_oversized_file_is_not_read(self):
        self.write(VERSION_1.encode() + b' ' * vif_records.MAX_FILE_SIZE)
        self.assertEqual([], self.load().all())

    def test_failed_save_is_made_up_for(self):
        (self.state / 'vifs').write_text('not a directory')
        self.records.put('server', 'port')
        self.assertEqual(1, len(self.records.save()))
        (self.state / 'vifs').unlink()
        self.records.save()
        self.assertEqual(1, len(self.load().all()))
