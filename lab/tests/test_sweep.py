# SPDX-License-Identifier: Apache-2.0

import datetime
import time

from lab.harness import cloud
from lab.harness import database
from lab.harness import operator
from lab.harness import traces
from lab.runtime import hosts
from lab import settings
from lab.tests import base
from lab import util

HOST = hosts.FIRST
# By how much a port must be younger than another to prove its deletion.
YOUNGER_SECONDS = 3


@base.full
class SweepTestCase(base.ServerTestCase):
    NOVA = {'sweep': True}

    def port_younger_than(self, port):
        born = datetime.datetime.fromisoformat(port.created_at).timestamp()
        util.wait('the port to age', lambda: (
            time.time() > born + YOUNGER_SECONDS))
        return self.settled_port()

    def pending(self):
        return {row['port']: row['cause'] for row in operator.pending(HOST)}

    def wait_until_pending(self, causes):
        util.poll(
            lambda: operator.waiting(HOST) == causes, base.HEALING_SECONDS, 1)
        self.assertEqual(causes, self.pending())

    def approve(self, *ports):
        done = operator.on(
            HOST, 'sweep', '--approve', *(port.id for port in ports))
        self.assertEqual(0, done.returncode, done.stderr)

    def assert_cleared(self, port, proof):
        self.assert_gone(port, base.HEALING_SECONDS)
        self.wait_until_pending({})
        line, = (
            row for row in operator.ledger(HOST) if row['port'] == port.id)
        self.assertEqual(
            (proof, self.server, port.project_id, port.mac_address,
             [cloud.address(port)], port.network_id),
            tuple(line[key] for key in (
                'proof', 'server', 'project', 'mac', 'addresses', 'network')))
        self.assertLessEqual({'nic', 'plug', 'row'}, set(line['released']))


class LostEventTest(SweepTestCase):
    """Nova hears of no deletion, and has to notice it."""

    def test_younger_port_proves_the_delete(self):
        port = self.attached_port()
        younger = self.port_younger_than(port)
        base.wait_for_sweeps(HOST, 1)

        with cloud.pinging(port):
            self.delete_unheard(port)
            self.assert_cleared(port, 'younger-port')
        self.assert_works(younger)

    def test_youngest_port_waits_for_an_approval(self):
        only_disowned, port = self.attached_port(), self.settled_port()
        self.addCleanup(
            self.cloud.admin.network.update_port, only_disowned.id,
            device_id=self.server, device_owner='compute:nova')
        self.cloud.disown_port(only_disowned)
        base.wait_for_sweeps(HOST, 1)

        self.delete_unheard(port)

        self.wait_until_pending({port.id: 'unproven'})
        base.wait_for_sweeps(HOST, 2)
        self.assertIn('guest', traces.left(self.server, port))
        self.approve(port)
        self.assert_cleared(port, 'approval')
        # The same sweeps saw this one, and had to leave it alone.
        self.assertIn('guest', traces.left(self.server, only_disowned))

    def test_zombie_from_stock_nova_waits_for_an_approval(self):
        base.run_nova(lab='stock')
        zombie = self.zombie_on_stock()
        # This refreshes the cache, so Nova forgets how to unplug the zombie.
        healthy = self.attached_port()
        found = traces.read(self.server, zombie)
        self.assertEqual(
            (True, False, False),
            (found['guest'], found['info cache'], found['VIF record']))
        qemu = traces.domain_id(self.server)

        base.run_nova(sweep=True)

        self.wait_until_pending({zombie.id: 'unproven'})
        self.assertIn('guest', traces.left(self.server, zombie))
        self.approve(zombie)
        self.assert_gone(zombie, base.HEALING_SECONDS)
        self.assert_works(healthy)
        self.assertEqual(qemu, traces.domain_id(self.server))


class LimitTest(SweepTestCase):

    def test_ten_proven_losses_wait_until_the_limit_is_lifted(self):
        ports = [self.create_port() for _ in range(10)]
        self.boot_server(*ports)
        self.port_younger_than(ports[-1])
        base.wait_for_sweeps(HOST, 1)

        # So that no sweep sees only the first few go.
        with operator.holding(HOST):
            for port in ports:
                cloud.lose_event(port)
                self.cloud.delete_port(port)
            base.wait_for_sweeps(HOST, 1)

        self.wait_until_pending({port.id: 'limit' for port in ports})
        self.assertIn(
            'vifguard_pending_ports{cause="limit"} 10',
            operator.on(HOST, 'status', '-f', 'prometheus').stdout)
        self.assertEqual(12, len(traces.guest_macs(self.server)))
        self.approve()
        for port in ports:
            self.assert_gone(port, base.DEFERRED_SECONDS)
        self.wait_until_pending({})


class RestoreTest(SweepTestCase):
    """Neutron's database is restored from a dump that lacks living ports."""

    NOVA = {'sweep': base.ON_REQUEST}

    def _holdings(self, ports):
        """Leave out what stock Nova's own refresh of its cache may drop."""
        return {
            port.id: set(traces.left(port.device_id, port)) - {
                'info cache', 'domain metadata'} for port in ports}

    def _tags(self, ports):
        return {name: tag for port in ports
                for name, tag in traces.vlan_tags(port).items()}

    def _delete_server_but_not(self, parent):
        """Free a trunk's parent that a refresh has dropped from the cache.

        Nova detaches no such port. It would delete it with the server, which
        Neutron refuses, and ML2/OVS deletes no trunk whose parent is bound.
        """
        self.cloud.admin.network.update_port(
            parent.id, device_id='', device_owner='', binding_host_id='')
        self.cloud.delete_server(self.server)
        cloud.remove_plug(parent)

    def test_twenty_sweeps_take_nothing(self):
        older = database.dump_neutron()
        stopped, = self.enterContext(self.cloud.servers(1))
        self.cloud.act(stopped, 'os-stop', 'SHUTOFF')
        _, parent, subport = self.attached_trunk()
        self.addCleanup(self._delete_server_but_not, parent)
        idle = self.attached_port()
        busy = self.port_younger_than(idle)
        self.enterContext(cloud.pinging(busy))
        forgotten = [
            *self.cloud.ports(device_id=stopped),
            *self.cloud.ports(id=[parent.id, idle.id, busy.id])]
        base.wait_for_sweeps(HOST, 1)
        before = self._holdings(forgotten)
        for held in before.values():
            self.assertLessEqual({
                'persistent XML', 'OVS port', 'virtual_interfaces row',
                'VIF record'}, held)
        tags = self._tags([*forgotten, subport])
        self.assertIn(traces.tap(parent), tags)

        with database.neutron_restored(older):
            # It is younger than all of them, and must prove nothing.
            newcomer = self.attached_port()
            base.wait_for_sweeps(HOST, 20)

            self.assertEqual(before, self._holdings(forgotten))
            self.assertEqual(tags, self._tags([*forgotten, subport]))
            self.assertEqual(dict.fromkeys(before, 'unproven'), self.pending())
            self.assertTrue(all(map(cloud.answers_ping, (parent, idle, busy))))
            if settings.load().backend == 'ovn':
                self._assert_audit_calls_them_forgotten(before)
            self.cloud.delete_port(newcomer)
            self.assert_gone(newcomer)

        base.wait_for_sweeps(HOST, 0)
        self.wait_until_pending({})
        self.assertEqual(before, self._holdings(forgotten))
        self.assertEqual(tags, self._tags([*forgotten, subport]))

    def _assert_audit_calls_them_forgotten(self, port_ids):
        self.assertEqual(dict.fromkeys(port_ids, 'port-forgotten'), {
            each['port']: each['problem'] for each in operator.findings(HOST)
            if each['port'] in port_ids})
