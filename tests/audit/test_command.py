# SPDX-License-Identifier: Apache-2.0

"""The command's output, and its failures."""

import csv
import io
import json
import socket
import subprocess
import sys
import threading

import yaml

from tests.audit import base
from tests.audit import standins
from vifguard.audit import model
from vifguard.audit import switch


class OutputTest(base.AuditTestCase):
    def zombie(self, name):
        self.vm.name = name
        self.cloud.ports.pop(self.port['id'], None)

    def test_table_fits_a_wide_terminal(self):
        self.zombie('long' * 60)
        self.assertEqual(3, self.audit())
        self.assertIn(self.port['id'], self.out)
        self.assertLessEqual(max(map(len, self.out.splitlines())), 124)
        self.assertEqual(
            'Checked 1 server, 2 NICs and 2 OVS ports: 1 finding.\n', self.err)

    def test_no_format_passes_a_terminal_escape_on(self):
        self.zombie('\x9b2J\u202e')
        self.vm.ports[0]['device_id'] = '\x1b[2J\r'
        for formatter in ('table', 'value', 'csv', 'json', 'yaml'):
            self.assertEqual(3, self.audit('-f', formatter), self.err)
            self.assertTrue(self.out.replace('\n', '').isprintable())

    def test_json_and_yaml_keep_the_name(self):
        self.zombie('=é\t<b>')
        for formatter, load in ('json', json.loads), ('yaml', yaml.safe_load):
            self.audit('-f', formatter)
            self.assertEqual('=é\t<b>', load(self.out)[0]['name'])

    def test_csv_holds_no_formula(self):
        for name in ('=1+1', '+1', '-1', '@A1', ' =A1,"x"'):
            self.zombie(name)
            self.audit('-f', 'csv')
            [row] = csv.DictReader(io.StringIO(self.out))
            self.assertEqual("'" + name, row['name'])

    def test_chosen_columns(self):
        self.zombie('web')
        self.audit('-f', 'value', '-c', 'port')
        self.assertEqual(self.port['id'] + '\n', self.out)

    def test_clean_host_is_an_empty_list(self):
        self.assertEqual(0, self.audit('-f', 'json'))
        self.assertEqual([], json.loads(self.out))

    def test_progress_shows_on_a_terminal_and_is_wiped(self):
        self.assertClean(terminal=True)
        self.assertIn('Reading libvirt', self.err)
        self.assertIn('\r\x1b[KChecked', self.err)

    def test_help_imports_none_of_novas_libraries(self):
        loaded = subprocess.check_output([
            sys.executable, '-c',
            'import sys, vifguard.audit.command; print(*sys.modules)',
        ], text=True).split()
        self.assertEqual(set(), set(loaded) & {
            'libvirt', 'neutronclient', 'keystoneauth1', 'oslo_config'})


class MetricsTest(base.AuditTestCase):
    def test_counts_by_problem(self):
        self.delete_port(self.port)
        self.assertEqual(3, self.audit('-f', 'prometheus'))
        self.assertEqual(
            {(standins.HOST, each.value): int(each.value == 'port-gone')
             for each in model.Problem}, self.metric('findings'))
        self.assertEqual({(standins.HOST,): 1}, self.metric('success'))

    def test_host_that_cannot_be_judged_has_no_zeros(self):
        self.cloud.admin = False
        self.assertEqual(1, self.audit('-f', 'prometheus'))
        self.assertEqual({}, self.metric('findings'))
        self.assertEqual({(standins.HOST,): 0}, self.metric('success'))

    def test_error_is_a_metric_too(self):
        self.conf.write_text('nonsense')
        self.assertEqual(1, self.audit('-f', 'prometheus'))
        self.assertEqual({(): 0}, self.metric('success'))


class FailureTest(base.AuditTestCase):
    def use_endpoint(self, listen):
        peer = socket.socket()
        self.addCleanup(peer.close)
        peer.bind(('127.0.0.1', 0))
        if listen:
            peer.listen()
        self.conf.write_text(
            f'{self.cloud.nova_conf()}endpoint_override = '
            f'http://me:correct-horse@127.0.0.1:{peer.getsockname()[1]}')

    def test_neutron_down(self):
        self.use_endpoint(listen=False)
        self.assertFails('Cannot ask Neutron: Unable to establish connection')

    def test_neutron_silent(self):
        self.use_endpoint(listen=True)
        self.assertFails('timed out', '--timeout', '0.5')

    def test_endpoint_is_some_other_service(self):
        for body in ('<html>', {}):
            self.cloud.overrides['/'] = (200, body)
            self.assertFails("the reply is not Neutron's")

    def test_wrong_password_shows_even_on_an_empty_host(self):
        self.domains.clear()
        self.plugs.clear()
        self.cloud.password = 'changed'
        self.assertFails('credentials for Neutron were refused')

    def test_libvirt_down(self):
        self.libvirt.openAuth.side_effect = base.LibvirtError('No socket')
        self.assertFails('Cannot read libvirt at qemu:///system: No socket')

    def test_libvirt_silent(self):
        finished = threading.Event()
        self.addCleanup(finished.set)
        self.libvirt.openAuth.side_effect = lambda *args: finished.wait(60)
        self.assertFails('did not answer within 0.01 s', '--timeout', '0.01')

    def test_libvirt_binding_missing(self):
        self.set_module('libvirt', None)
        self.assertFails("pip install '.[audit]'")

    def test_sdk_missing(self):
        self.set_module('openstack', None)
        self.assertFails("pip install '.[audit]'", '--os-cloud', 'mine')

    def test_host_without_ovs_is_audited_and_says_so(self):
        self.switch.plugs.side_effect = switch.Absent('No OVSDB.')
        for port in self.vm.ports:
            port['binding:vif_type'] = 'bridge'
        self.assertClean()
        self.assertIn('No OVSDB. Audited without OVS.', self.err)

    def test_host_whose_ovs_is_down_is_not_clean(self):
        self.switch.plugs.side_effect = switch.Absent('No OVSDB.')
        self.assertEqual(1, self.audit())
        self.assertIn('Cannot tell whether OVS ports', self.err)
        self.assertClean('--ovsdb', 'none')

    def test_named_ovsdb_must_be_there(self):
        self.switch.plugs.side_effect = switch.Absent('No OVSDB.')
        self.assertFails('No OVSDB.', '--ovsdb', f'unix:{self.folder}/absent')
