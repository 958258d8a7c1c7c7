# SPDX-License-Identifier: Apache-2.0

"""Logging in to a real libvirtd, over TCP and TLS."""

import socket

import fixtures

from tests.audit import base
from tests.audit import daemons
from tests.audit import standins
from vifguard.audit import hypervisor

TEST_DRIVER = 'http://libvirt.org/schemas/domain/test/1.0'


@daemons.needs('libvirtd', 'saslpasswd2', 'openssl', module='libvirt')
class LibvirtdTest(base.AuditTestCase):
    def set_up_libvirt(self):
        self.libvirtd = self.useFixture(daemons.Libvirtd())
        self.auth_conf = self.folder / 'auth.conf'
        self.useFixture(fixtures.EnvironmentVariable(
            'LIBVIRT_AUTH_FILE', str(self.auth_conf)))

    def setUp(self):
        super().setUp()
        self.libvirtd.define_host(standins.HOST, [self.vm.XMLDesc(False)])
        self.delete_port(self.port)
        self.log_in(standins.PASSWORD)
        path = f'{self.libvirtd.folder}/{standins.HOST}.xml'
        self.tcp = f'test+tcp://127.0.0.1:{self.libvirtd.tcp_port}{path}'
        self.tls = f'test+tls://127.0.0.1:{self.libvirtd.tls_port}{path}'

    def log_in(self, password):
        self.auth_conf.write_text(
            f'[credentials-nova]\nauthname=nova\npassword={password}\n'
            f'[auth-libvirt-default]\ncredentials=nova\n')

    def test_sasl_over_tcp_from_novas_configuration(self):
        self.conf.write_text(
            f'{self.cloud.nova_conf()}[libvirt]\nconnection_uri = {self.tcp}')
        self.assertFinds(('port-gone', self.port))

    def test_sasl_over_tls(self):
        self.assertFinds(('port-gone', self.port), args=[
            '--connect', f'{self.tls}?pkipath={self.libvirtd.pki.folder}'])

    def test_states_of_domains(self):
        def domain(state):
            return self.boot('db').XMLDesc(False).replace('</domain>', (
                f'<t:runstate xmlns:t="{TEST_DRIVER}">{state}</t:runstate>'
                f'</domain>'))

        # Running, paused for no known reason, and shut off.
        self.libvirtd.define_host(standins.HOST, map(domain, (1, 3, 5)))
        guests = {
            guest.uuid: (guest.running, guest.held)
            for guest in hypervisor.Hypervisor(self.tcp, 60).guests()}
        self.assertEqual(
            [(True, False), (True, True), (False, False)],
            [guests[each.uuid] for each in self.domains[1:]])

    def test_hostname(self):
        name = hypervisor.Hypervisor(self.tcp, 60).hostname()
        self.assertEqual(
            socket.gethostname().partition('.')[0], name.partition('.')[0])

    def test_wrong_password(self):
        self.log_in('stale')
        self.assertFails('authentication failed', '--connect', self.tcp)

    def test_auth_conf_without_a_login(self):
        self.auth_conf.write_text('# empty\n')
        self.assertFails('set LIBVIRT_AUTH_FILE', '--connect', self.tcp)

    def test_hung_host_stops_no_other(self):
        self.cloud.hosts.append('hung')
        hung = socket.socket(socket.AF_UNIX)
        self.addCleanup(hung.close)
        hung.bind(f'{self.folder}/hung')
        hung.listen()
        (self.folder / standins.HOST).symlink_to(self.libvirtd.socket)
        self.assertEqual(1, self.audit(
            '--all-hosts', '--timeout', '5', '--connect',
            f'test+unix://{self.libvirtd.folder}/{{host}}.xml'
            f'?socket={self.folder}/{{host}}'))
        self.assertIn(self.port['id'], self.out)
        self.assertRegex(self.err, 'hung: libvirt at .* did not answer')
