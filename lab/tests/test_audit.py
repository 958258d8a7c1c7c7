# SPDX-License-Identifier: Apache-2.0

from concurrent import futures
import os
import uuid

from lab.harness import cloud
from lab.harness import database
from lab.harness import gates
from lab.harness import operator
from lab.harness import traces
from lab.runtime import hosts
from lab import settings
from lab.tests import base
from lab import util

CLEAN, FOUND, DELETED = operator.CLEAN, operator.FOUND, operator.DELETED


class AuditTest(base.ServerTestCase):
    """vifguard audit, on a host that starts out with stock Nova."""

    NOVA = {'lab': 'stock'}

    def audit(self, *options):
        # Other tests leave things behind on stock Nova.
        return operator.audit(hosts.FIRST, '--server', self.server, *options)

    def untagged(self, zombie):
        """Return the finding that a raced port has on ML2/OVS alone."""
        on_ovs = settings.load().backend == 'ovs'
        return [('ovs-untagged', zombie.id)] if on_ovs else []

    def pull_nic(self, port, *configs):
        util.run(
            'virsh', 'detach-interface', self.server, 'ethernet', '--mac',
            port.mac_address, *configs)
        util.wait('the NIC to go', lambda: not traces.read(
            self.server, port)['live XML'])

    def give_to_server(self, port=None, **fields):
        """Tell Neutron, and not Nova, that a port is the server's."""
        return self.cloud.admin.network.update_port(
            (port or self.create_port()).id, device_id=self.server,
            device_owner='compute:nova', **fields)

    def leave_hybrid_plug(self):
        """Return the id of a port that Neutron never had, and its devices."""
        port_id = str(uuid.uuid4())
        bridge, inner, outer = devices = [
            prefix + port_id[:11] for prefix in ('qbr', 'qvb', 'qvo')]
        util.run('ip', 'link', 'add', bridge, 'type', 'bridge')
        util.run(
            'ip', 'link', 'add', inner, 'master', bridge, 'type', 'veth',
            'peer', 'name', outer)
        util.run(
            'ovs-vsctl', 'add-port', 'br-int', outer, '--', 'set', 'Interface',
            outer, f'external_ids:iface-id={port_id}',
            f'external_ids:vm-uuid={self.server}')
        return port_id, devices

    def test_healthy_attaches_and_detaches_are_not_accused(self):
        def churn():
            port = self.create_port()
            for _ in range(8):
                self.assertEqual(200, self.cloud.attach(self.server, port))
                self.assert_works(port)
                self.cloud.detach(self.server, port)
                self.wait_for_detach(port)

        with futures.ThreadPoolExecutor() as pool:
            work = pool.submit(churn)
            while not work.done():
                self.assertEqual((CLEAN, []), self.audit('--delete'))
            work.result()

    def test_attach_held_after_the_binding_is_not_accused(self):
        port = self.create_port()
        self.detach_at_the_end(port)
        log = []
        with futures.ThreadPoolExecutor() as pool:
            with gates.neutron(gates.AFTER_BINDING) as wait_until_held:
                pool.submit(self.cloud.attach, self.server, port)
                wait_until_held()
                # An audit in a hurry shows that the state is a suspect one.
                log.append(self.audit('--settle', '0.01'))
                audit = pool.submit(self.audit)
                futures.wait([audit], timeout=15)
            log.append(audit.result())
        self.assertEqual(
            [(FOUND, [('nic-missing', port.id)]), (CLEAN, [])], log)

    def test_finds_each_kind_and_the_remedies_work(self):
        saved, disowned, foreign, missing, unplugged = (
            self.attached_port() for _ in range(5))
        zombie = self.zombie_on_stock()
        twin = self.cloud.admin.network.create_port(
            network_id=self.cloud.network, mac_address=zombie.mac_address,
            project_id=self.cloud.member.current_project_id)
        self.assertEqual(200, self.cloud.attach(self.server, twin))
        for port in (saved, disowned, foreign):
            self.cloud.disown_port(port)
        self.cloud.delete_port(saved)
        self.pull_nic(saved, '--live')
        self.cloud.admin.network.update_port(
            foreign.id, device_id=str(uuid.uuid4()))
        self.pull_nic(missing, '--live', '--config')
        util.run(
            'virsh', 'attach-interface', self.server, 'bridge', 'qbr-none',
            '--target', 'tap00000000-00', '--config')
        leftover, _ = self.leave_hybrid_plug()
        util.run('ovs-vsctl', 'del-port', traces.tap(unplugged))
        uncached = self.give_to_server(binding_host_id=hosts.FIRST.name)

        self.assertEqual((FOUND, sorted([
            ('duplicate-mac', twin.id), ('duplicate-mac', zombie.id),
            ('nic-missing', missing.id), ('ovs-leftover', leftover),
            ('port-disowned', disowned.id), ('port-foreign', foreign.id),
            ('port-gone', saved.id), ('port-gone', zombie.id),
            ('port-unknown', ''), ('ovs-missing', unplugged.id),
            ('nic-missing', uncached.id), *self.untagged(zombie),
        ])), self.audit('--settle', '0.5'))

        for port in (missing, uncached):
            self.cloud.admin.network.update_port(port.id, description='x')
        util.wait('the cache to get the port', lambda: (
            uncached.id in traces.cached_ports(self.server)), 60)
        self.hard_reboot()
        for port in (missing, uncached, unplugged):
            self.assertTrue(cloud.answers_ping(port))
        self.assertEqual(DELETED, self.audit('--delete')[0])
        self.assertEqual((CLEAN, []), self.audit())

        for port in (twin, missing, disowned, foreign, unplugged, uncached):
            self.cloud.delete_port(port)
        util.wait('a clean host', lambda: self.audit('--delete')[0] == CLEAN)

    def test_remedies_that_need_no_reboot(self):
        disowned = self.attached_port()
        self.cloud.disown_port(disowned)
        unbound = self.give_to_server()
        self.assertEqual(
            (FOUND, [('nic-missing', unbound.id),
                     ('port-disowned', disowned.id)]),
            self.audit('--settle', '0.5'))

        self.give_to_server(disowned)
        self.cloud.disown_port(unbound)
        self.attach(unbound)

        self.assertEqual((CLEAN, []), self.audit())
        for port in (disowned, unbound):
            self.cloud.detach(self.server, port)
            self.wait_for_detach(port)

    def finding(self, problem):
        """Return the server's only finding, which must be of this kind."""
        found = operator.findings(hosts.FIRST, '--server', self.server)
        self.assertEqual([problem], [each['problem'] for each in found])
        return found[0]

    def test_mac_and_vnic_type_that_differ(self):
        port, neutron = self.attached_port(), self.cloud.admin.network
        self.detach_at_the_end(port)
        # Older releases of Neutron allow this through the API.
        database.query(
            'UPDATE neutron.ml2_port_bindings SET vnic_type = %s '
            'WHERE port_id = %s', 'direct', port.id)
        operator.follow(
            self.finding('vnic-type-differs')['remedy'], r'openstack [^,]*')
        self.assertEqual((CLEAN, []), self.audit())
        self.assert_works(port)

        neutron.update_port(port.id, binding_host_id='')
        neutron.update_port(port.id, mac_address='fa:16:3e:00:00:01')
        port = neutron.update_port(port.id, binding_host_id=hosts.FIRST.name)
        self.assertIn('Hard-reboot', self.finding('mac-differs')['remedy'])
        self.hard_reboot()
        util.run('ip', 'neighbour', 'flush', cloud.address(port))
        self.assert_works(port)
        self.assertEqual((CLEAN, []), self.audit())

    def test_restore_is_told_from_a_delete(self):
        unattached, deleted = self.create_port(), self.attached_port()
        self.delete_unheard(deleted)
        self.addCleanup(cloud.remove_plug, deleted)
        util.wait('the switch to cut the port off', lambda: (
            not cloud.answers_ping(deleted, 0)))
        self.assertIn('deleted port', self.finding('port-gone')['detail'])
        older = database.dump_neutron()
        forgotten = self.attached_port()
        self.addCleanup(cloud.remove_plug, forgotten)
        self.attach(unattached)
        newer = database.dump_neutron()

        database.restore_neutron(older)

        found = {
            each['port']: each for each in
            operator.findings(hosts.FIRST, '--server', self.server)}
        self.assertEqual(
            {deleted.id: 'port-gone', forgotten.id: 'port-forgotten',
             unattached.id: 'port-disowned'},
            {port_id: each['problem'] for port_id, each in found.items()})
        self.assertIn('A reboot would lose', found[deleted.id]['remedy'])
        operator.follow(found[unattached.id]['remedy'], r'openstack [^.]*')
        successor = self.attached_port()
        for port in (forgotten, unattached):
            self.assertTrue(cloud.answers_ping(port))
        self.cloud.detach(self.server, successor)
        self.wait_for_detach(successor)
        self.cloud.delete_port(successor)

        database.restore_neutron(newer)

        self.finding('port-gone')
        self.assertTrue(cloud.answers_ping(forgotten))
        self.cloud.delete_server(self.server)

    @base.full
    def test_patching_and_delete_leave_a_clean_host(self):
        zombie = self.zombie_on_stock()
        leftover, devices = self.leave_hybrid_plug()
        self.assertEqual(
            (FOUND, [('ovs-leftover', leftover), *self.untagged(zombie),
                     ('port-gone', zombie.id)]),
            self.audit('--delete'))
        self.assertIn('OVS port', traces.left(self.server, zombie))
        self.assertEqual([], [
            name for name in devices
            if os.path.exists(f'/sys/class/net/{name}')])

        base.run_nova(sweep=True, lab='full')

        self.assert_gone_once_approved(zombie)
        self.assertEqual((CLEAN, []), self.audit())
