# SPDX-License-Identifier: Apache-2.0

"""Talking to OVSDB."""

import random
import socket
import threading

import fixtures
import testtools

from tests.audit import daemons
from tests.audit import standins
from vifguard.audit import model
from vifguard.audit import ovsdb
from vifguard.audit import switch
from vifguard import errors


@daemons.needs('ovsdb-server')
class RealOvsdbTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.ovsdb = self.useFixture(daemons.Ovsdb())
        # The first address shows that an absent one is passed over.
        self.switch = switch.Switch(
            [self.ovsdb.address + '.absent', self.ovsdb.address], 60)
        port = standins.make_port(random.Random(0), 'server')
        self.ids = standins.external_ids(port)
        self.plug = model.Plug(
            'tap1', port['id'], port['mac_address'], 'server')
        self.ovsdb.add_port('tap1', self.ids)

    def test_lists_only_guests_ports(self):
        self.ovsdb.add_port('qr-veth', {'iface-id': 'router'})
        self.ovsdb.add_port('dhcp', self.ids, 'type=internal')
        self.ovsdb.add_port('spi-trunk', self.ids, 'type=patch')
        self.ovsdb.add_port('container', {**self.ids, 'owner': 'kuryr'})
        self.ovsdb.add_port('tap2', {'iface-id': 'port', 'vm-id': 'old'})
        self.assertEqual(
            [self.plug, model.Plug('tap2', 'port', '', 'old')],
            sorted(self.switch.plugs()))

    def wirings(self):
        return {plug.name: plug.wiring.name for plug in self.switch.plugs()}

    def test_wiring_by_ovn(self):
        self.ovsdb.vsctl(
            'set', 'Open', '.', 'external_ids:system-id=abc',
            'external_ids:ovn-remote=unix')
        self.assertEqual({'tap1': 'UNKNOWN'}, self.wirings())
        self.ovsdb.add_port('tap2', {**self.ids, 'ovn-installed': 'true'})
        self.assertEqual(
            {'tap1': 'CUT_OFF', 'tap2': 'CONNECTED'}, self.wirings())

    def test_wiring_by_the_ovs_agent(self):
        self.assertEqual({'tap1': 'UNKNOWN'}, self.wirings())
        for name, tag in ('wired', 7), ('dead', 4095), ('no-device', 7):
            self.ovsdb.add_port(name, self.ids)
            self.ovsdb.vsctl(
                'set', 'Port', name, f'tag={tag}', 'other_config:net_uuid=net')
        self.ovsdb.vsctl('set', 'Interface', 'no-device', 'ofport=-1')
        self.ovsdb.vsctl(
            'add-br', 'tbr-1', '--', 'add-port', 'tbr-1', 'parent', '--',
            'set', 'Interface', 'parent', 'external_ids:iface-id=port',
            'external_ids:vm-uuid=server')
        self.assertEqual({
            'tap1': 'UNTAGGED', 'wired': 'CONNECTED', 'dead': 'CUT_OFF',
            'no-device': 'UNKNOWN', 'parent': 'UNKNOWN'}, self.wirings())

    def test_integration_bridge_whose_only_port_is_a_zombie(self):
        for patch_port in ('patch-tun', 'int-br-ex'):
            self.ovsdb.add_port(patch_port, {}, 'type=patch')
            self.assertEqual({'tap1': 'UNTAGGED'}, self.wirings())
            self.ovsdb.vsctl('del-port', patch_port)

    def test_no_port_is_untagged_on_ovn_or_a_trunk_bridge(self):
        self.ovsdb.vsctl(
            'add-br', 'tbr-1', '--', 'add-port', 'tbr-1', 'parent',
            'other_config:net_uuid=net', '--', 'set', 'Interface', 'parent',
            'external_ids:iface-id=port', 'external_ids:vm-uuid=server')
        self.assertEqual('UNKNOWN', self.wirings()['parent'])
        # As after a migration from ML2/OVS.
        self.ovsdb.vsctl('set', 'Port', 'tap1', 'other_config:net_uuid=net')
        self.ovsdb.vsctl('set', 'Open', '.', 'external_ids:ovn-remote=unix')
        self.assertEqual('UNKNOWN', self.wirings()['tap1'])

    def vlans(self, name):
        return self.ovsdb.vsctl(
            'get', 'Port', name, 'tag', 'vlan_mode', 'trunks').split()

    def test_cut_off_takes_one_port(self):
        self.ovsdb.add_port('tap2', self.ids)
        self.assertTrue(self.switch.cut_off(self.plug))
        self.assertEqual(['4095', 'trunk', '[4095]'], self.vlans('tap1'))
        self.assertEqual(['[]', '[]', '[]'], self.vlans('tap2'))

    def test_cut_off_spares_a_port_that_has_changed(self):
        self.assertRaises(
            errors.Error, self.switch.cut_off,
            self.plug._replace(port_id='earlier'))
        self.ovsdb.vsctl('set', 'Port', 'tap1', 'tag=7')
        self.assertFalse(self.switch.cut_off(self.plug))
        self.assertEqual(['7', '[]', '[]'], self.vlans('tap1'))

    def test_has_port_sees_a_patch_port(self):
        self.ovsdb.add_port('ibp', {'iface-id': 'port'}, 'type=patch')
        self.assertTrue(self.switch.has_port('port'))
        self.assertFalse(self.switch.has_port('other'))

    def test_chassis_is_known_only_with_ovn(self):
        self.ovsdb.vsctl('set', 'Open', '.', 'external_ids:system-id=abc')
        self.assertEqual('', self.switch.chassis())
        self.ovsdb.vsctl('set', 'Open', '.', 'external_ids:ovn-remote=unix')
        self.assertEqual('abc', self.switch.chassis())

    def test_hostname(self):
        self.ovsdb.vsctl('set', 'Open', '.', 'external_ids:hostname=cmp1')
        self.assertEqual('cmp1', self.switch.hostname())

    def test_network_ids(self):
        self.ovsdb.vsctl('set', 'Port', 'tap1', 'other_config:net_uuid=net')
        self.assertEqual({'net'}, self.switch.network_ids())

    def test_remove_takes_one_port_and_can_be_repeated(self):
        self.ovsdb.add_port('tap2', self.ids)
        self.switch.remove(self.plug)
        self.switch.remove(self.plug)
        self.assertEqual('tap2\n', self.ovsdb.vsctl('list-ports', 'br-int'))

    def test_port_plugged_again_under_its_name_is_kept(self):
        self.assertRaises(
            errors.Error, self.switch.remove,
            self.plug._replace(port_id='earlier'))
        self.assertEqual([self.plug], self.switch.plugs())


@daemons.needs('ovsdb-server', 'openssl')
class TlsTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.pki = self.useFixture(daemons.Pki())
        self.ovsdb = self.useFixture(daemons.Ovsdb(self.pki))
        self.ovsdb.add_port('tap1', {'iface-id': 'port', 'vm-uuid': 'server'})

    def plugs(self, *files):
        tls = ovsdb.tls_context(*files) if files else None
        return switch.Switch([self.ovsdb.ssl_address], 60, tls).plugs()

    def test_reads(self):
        [plug] = self.plugs(self.pki.key, self.pki.cert, self.pki.ca)
        self.assertEqual('tap1', plug.name)

    def test_failures_name_their_cause(self):
        ours, other = self.pki, self.useFixture(daemons.Pki())
        for files, cause in (
            ((), 'needs --ovsdb-key'),
            ((ours.key, ours.cert, other.ca), 'certificate verify failed'),
            ((other.key, other.cert, ours.ca), self.ovsdb.ssl_address),
            ((other.key, ours.cert, ours.ca), f'with {other.key}'),
            ((ours.key, ours.cert, ours.ca + '.absent'), '.absent for OVSDB'),
        ):
            error = self.assertRaises(errors.Error, self.plugs, *files)
            self.assertIn(cause, str(error))


class TransportTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.listener = socket.create_server(('127.0.0.1', 0))
        self.addCleanup(self.listener.close)
        self.address = f'tcp:127.0.0.1:{self.listener.getsockname()[1]}'

    def answer(self, reply):
        def serve():
            with self.listener.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(reply)

        threading.Thread(target=serve, daemon=True).start()

    def assertFails(self, cause, address, timeout=60):
        error = self.assertRaises(
            errors.Error, switch.Switch([address], timeout).plugs)
        self.assertIn(cause, str(error))

    def test_probe_before_the_reply(self):
        self.answer(
            b'{"id":"echo","method":"echo","params":[]}'
            b'{"id":"vifguard","error":null,"result":[{"rows":[]}]}')
        self.assertFalse(switch.Switch([self.address], 60).has_port('port'))

    def test_some_other_service(self):
        self.answer(b'HTTP/1.0 400 Bad Request\r\n\r\n{}')
        self.assertFails('hung up', self.address)

    def test_silence(self):
        self.assertFails('did not answer', self.address, timeout=0.01)

    def test_absent(self):
        folder = self.useFixture(fixtures.TempDir()).path
        self.assertRaises(
            switch.Absent, switch.Switch([f'unix:{folder}/db'], 60).plugs)

    def test_malformed_addresses(self):
        for address in ('db.sock', 'unix:', 'tcp:', 'tcp:127.0.0.1:x'):
            self.assertFails('Give --ovsdb unix:PATH', address)
