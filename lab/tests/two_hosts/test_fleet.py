# SPDX-License-Identifier: Apache-2.0

"""An operator's commands on more than one host."""

import re
import uuid

from lab.harness import cloud
from lab.harness import moves
from lab.harness import operator
from lab.harness import traces
from lab.runtime import hosts
from lab.runtime import services
from lab.tests import base as server_base
from lab.tests.two_hosts import base

CLEAN, FOUND, DELETED = operator.CLEAN, operator.FOUND, operator.DELETED


class FleetTest(base.MoveTestCase):
    NOVA = {'lab': 'stock', 'lab2': 'stock'}

    def audit(self, host, *options):
        return operator.audit(
            host, '--server', self.server, '--settle', '0.5', *options)

    def _zombie(self, server):
        """Leave a NIC that Nova has forgotten."""
        port = self.create_port()
        self.addCleanup(cloud.remove_plug, port)
        self.assertEqual(200, self.cloud.attach(server, port))
        self.delete_unheard(port)
        return traces.host_of(server).name, 'port-gone', port.id

    def _plug_by_hand(self, host, port_id, server):
        tap = f'tap{port_id[:11]}'
        host.run('ip', 'tuntap', 'add', tap, 'mode', 'tap')
        host.run(
            'ovs-vsctl', 'add-port', 'br-int', tap, '--', 'set', 'Interface',
            tap, f'external_ids:iface-id={port_id}',
            f'external_ids:vm-uuid={server}')

    def test_one_audit_finds_the_zombies_of_both_hosts(self):
        with self.cloud.servers(2) as servers:
            moves.Move(self.cloud, servers[1]).live().wait()
            zombies = [self._zombie(server) for server in servers]
            self.assertEqual(['lab', 'lab2'], [one[0] for one in zombies])

            done = operator.on(
                hosts.FIRST, 'audit', '--all-hosts', '-f', 'json',
                '--connect', 'qemu+tcp://{host}/system')

        self.assertEqual(zombies, sorted(
            (row['host'], row['problem'], row['port'])
            for row in operator.rows(done) if row['server'] in servers))
        self.assertEqual(FOUND, done.returncode)

    @server_base.full
    def test_status_fails_until_the_restart(self):
        def status(*options):
            return operator.on(hosts.SECOND, 'status', *options).returncode

        self.addCleanup(services.restart, 'nova-compute2')
        self.addCleanup(hosts.SECOND.run, 'vifguard', 'revert')
        hosts.SECOND.run('vifguard', 'apply', '--full')
        self.assertEqual((0, 1), (status(), status('--running')))
        self.assertEqual(1, operator.on(hosts.FIRST, 'status').returncode)

        services.restart('nova-compute2')
        self.assertEqual(0, status('--running'))

    def test_moving_server_is_not_accused(self):
        with self.copying():
            for host in hosts.ALL:
                self.assertEqual((CLEAN, []), self.audit(host, '--delete'))
        self.move().cold()
        self.cloud.wait_for_status(self.server, 'VERIFY_RESIZE')
        for host in hosts.ALL:
            self.assertEqual((CLEAN, []), self.audit(host, '--delete'))
        self.cloud.act(self.server, 'confirmResize', 'ACTIVE')

    def test_plugs_on_an_empty_host(self):
        empty, port = self.move().destination, self.first_port
        unknown = str(uuid.uuid4())
        for port_id in (port.id, unknown):
            self._plug_by_hand(empty, port_id, self.server)
        self.assertEqual(
            (FOUND, [('ovs-leftover', unknown), ('ovs-stale', port.id)]),
            self.audit(empty))

        self.assertEqual(DELETED, self.audit(empty, '--delete')[0])

        self.assert_only_on_its_host(port)

    def _remedy(self, host, problem, port):
        found, = (
            each for each in operator.findings(host)
            if each['server'] == self.server)
        self.assertEqual((problem, port.id), (found['problem'], found['port']))
        return found['remedy']

    def _send_as_advised(self, remedy):
        method, path = re.search(r'(\w+) /v2.0([\w/-]+)', remedy).groups()
        self.cloud.service.network.request(path, method, raise_exc=True)

    def test_bindings_that_a_move_has_left(self):
        port, move = self.first_port, self.move()
        here, there = move.source, move.destination
        neutron, bindings = self.cloud.service.network, (
            f'/ports/{port.id}/bindings')

        neutron.update_port(port.id, binding_host_id=there.name)
        operator.follow(
            self._remedy(here, 'port-elsewhere', port), 'openstack .*')
        self.assert_works(port)

        neutron.post(
            bindings, json={'binding': {'host': there.name}}, raise_exc=True)
        neutron.put(f'{bindings}/{there.name}/activate', raise_exc=True)
        self._send_as_advised(self._remedy(here, 'port-elsewhere', port))
        self.assert_works(port)

        remedy = self._remedy(there, 'binding-leftover', port)
        self.assertEqual('error', self.move().live().wait())
        self._send_as_advised(remedy)
        self.migrate()

    def test_guest_on_its_former_host(self):
        move = self.move()
        with moves.host_down(self.cloud, move.source):
            self.assertEqual('done', move.evacuate().wait())
            self.assertEqual(
                (FOUND, [('guest-elsewhere', '')]), self.audit(move.source))

            move.source.run('virsh', 'destroy', self.server)
            self.assertEqual((CLEAN, []), self.audit(move.source))

        self.assert_only_on_its_host(self.first_port)
        self.migrate()  # which any file left on the former host would fail
