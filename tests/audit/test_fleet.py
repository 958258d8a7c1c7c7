# SPDX-License-Identifier: Apache-2.0

"""Auditing many hosts from one machine."""

import json
import threading
from unittest import mock

import fixtures

from tests.audit import base

TEMPLATE = 'test:///{host}'


class FleetTest(base.AuditTestCase):
    """Hosts a, b and c have a server each. Those on a and c have a zombie."""

    def setUp(self):
        super().setUp()
        self.cloud.hosts = ['c', 'a', 'b']
        self.guests = {host: self.boot(host) for host in 'abc'}
        for host, guest in self.guests.items():
            for port in guest.ports:
                port['binding:host_id'] = host
        self.zombies = {host: self.guests[host].ports[0] for host in 'ac'}
        for port in self.zombies.values():
            self.delete_port(port)
        # What happens when a host's libvirt is opened.
        self.on_open = {}
        self.libvirt.openAuth.side_effect = self.open

    def open(self, uri, auth, flags):
        host = uri.rpartition('/')[2]
        self.on_open.get(host, mock.Mock())()
        return base.connection([self.guests[host]])

    def fleet(self, *args, **kwargs):
        return self.audit(
            '--all-hosts', '--connect', TEMPLATE, *args, **kwargs)

    def assertZombies(self, hosts):
        self.assertEqual(
            [(host, 'port-gone', self.zombies[host]['id']) for host in hosts],
            [(each['host'], each['problem'], each['port'])
             for each in json.loads(self.out)])

    def test_one_report_from_a_clouds_yaml(self):
        clouds = self.folder / 'clouds.yaml'
        clouds.write_text(self.cloud.clouds_yaml())
        self.useFixture(
            fixtures.EnvironmentVariable('OS_CLIENT_CONFIG_FILE', str(clouds)))
        self.conf.write_text('')
        self.assertEqual(3, self.fleet('--os-cloud', 'mine', '-f', 'json'))
        self.assertZombies('ac')
        self.assertEqual(
            'Audited without OVS.\nChecked 3 servers, 6 NICs and 0 OVS ports '
            'on 3 hosts: 2 findings.\n', self.err)
        self.switch_class.assert_not_called()

    def test_table_and_progress(self):
        self.assertEqual(3, self.fleet(terminal=True))
        self.assertIn('| on c ', self.out)
        self.assertIn('Audited 3 of 3 hosts, 0 failed', self.err)

    def test_each_host_has_its_own_ovsdb(self):
        self.fleet('--ovsdb', 'unix:{host}.sock')
        self.assertEqual(
            [[f'unix:{host}.sock'] for host in 'abc'],
            sorted(call[0][0] for call in self.switch_class.call_args_list))

    def test_choosing_hosts(self):
        self.assertEqual(3, self.fleet('--skip-host', 'a', '-f', 'json'))
        self.assertZombies('c')
        self.assertClean('--host', 'b', '--connect', TEMPLATE)
        self.assertFails(
            'no compute host d', '--host', 'd', '--connect', TEMPLATE)

    def test_host_that_fails_is_named_and_stops_no_other(self):
        for error in (base.LibvirtError('No route'), ValueError('No route')):
            self.on_open['a'] = mock.Mock(side_effect=error)
            self.assertEqual(1, self.fleet('-f', 'json'))
            self.assertZombies('c')
            self.assertRegex(self.err, '(?m)^a: .*No route$')
            self.assertIn('2 hosts: 1 finding, but 1 other host', self.err)
        self.fleet('-f', 'prometheus')
        self.assertEqual(
            {('a',): 0, ('b',): 1, ('c',): 1}, self.metric('success'))

    def test_hosts_are_read_at_once(self):
        together = threading.Barrier(3, timeout=15)
        self.on_open = dict.fromkeys('abc', together.wait)
        self.cloud.ports.update(
            (port['id'], port) for port in self.zombies.values())
        self.assertEqual(0, self.fleet(), self.err)

    def test_host_that_waits_lets_the_next_be_read(self):
        together = threading.Barrier(2, timeout=15)
        self.sleep.side_effect = lambda seconds: together.wait()
        self.assertEqual(3, self.fleet('--parallel', '1'), self.err)

    def test_odd_host_name_never_reaches_an_address(self):
        self.cloud.hosts += ['-x', 'a/b?c']
        self.assertEqual(1, self.fleet('-f', 'json'))
        self.assertZombies('ac')
        self.assertEqual(2, self.err.count('cannot be part of an address'))

    def test_host_that_lost_every_port_is_vouched_for_by_its_agent(self):
        self.delete_port(self.guests['a'].ports[1])
        self.assertEqual(1, self.fleet())
        self.cloud.agents['agent'] = 'a'
        self.assertEqual(3, self.fleet())

    def test_fault_of_the_whole_audit_is_told_once(self):
        args = ('--all-hosts', '--connect', TEMPLATE)
        self.set_module('libvirt', None)
        self.assertFails("pip install '.[audit]'", *args)
        self.cloud.hosts = []
        self.assertFails('no compute host to audit', *args)
        self.cloud.admin = False
        self.assertFails("Cannot list Nova's hosts", *args)
        self.cloud.password = 'changed'
        self.assertFails('refused', *args)

    def test_mistakes_on_the_command_line(self):
        for args in (
            ['--delete'], ['--server', 'a'],
            ['--connect', 'test:///default'], ['--ovsdb', 'unix:db.sock'],
            ['--ovsdb-key', 'key.pem'],
        ):
            self.assertEqual(2, self.fleet(*args), args)
        self.assertEqual(2, self.audit('--connect', TEMPLATE))
        self.fleet('--parallel', '0')
        self.assertIn('give 1 to 256 hosts', self.err)
        self.assertEqual([], self.cloud.requests)
