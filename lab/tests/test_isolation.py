# SPDX-License-Identifier: Apache-2.0

"""Whose frames reach a zombie NIC that ML2/OVS's agent never wired."""

import contextlib
import socket
import uuid

from lab.harness import cloud
from lab.harness import operator
from lab.harness import traces
from lab.runtime import bringup
from lab.runtime import hosts
from lab.runtime import seed
from lab.runtime import services
from lab import settings
from lab.tests import base
from lab import util

_ALL_PROTOCOLS = 3
_EXPERIMENTAL_ETHERTYPE = b'\x88\xb5'


def _vlan_tag(device):
    return hosts.FIRST.run('ovs-vsctl', 'get', 'Port', device, 'tag').strip()


def _packet_socket(device):
    wire = socket.socket(
        socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ALL_PROTOCOLS))
    wire.bind((device, 0))
    wire.setblocking(False)
    return wire


def _has_heard(wire, mark):
    with contextlib.suppress(BlockingIOError):
        while mark not in wire.recv(2048):
            pass
        return True
    return False


class NeverWiredZombieOnOvsTest(base.ServerTestCase):
    """Another project has a network with two ports on the same host."""

    NOVA = {'lab': 'stock'}

    def setUp(self):
        super().setUp()
        admin = self.cloud.admin
        project = admin.identity.create_project(
            name=uuid.uuid4().hex, domain_id='default')
        self.addCleanup(admin.identity.delete_project, project)
        network = admin.network.create_network(project_id=project.id)
        self.addCleanup(admin.network.delete_network, network)
        self.sender, self.peer = (
            self._plug_into(network, name) for name in ('sender', 'peer'))

    def _plug_into(self, network, name):
        neutron = self.cloud.admin.network
        port = neutron.create_port(
            name=name, network_id=network.id, project_id=network.project_id,
            device_owner='lab', binding_host_id=hosts.FIRST.name,
            is_port_security_enabled=False)
        self.addCleanup(neutron.delete_port, port)
        seed.plug(port)
        self.addCleanup(util.run, 'ovs-vsctl', 'del-port', name)
        util.wait('the agent to wire the port', lambda: (
            neutron.get_port(port.id).status == 'ACTIVE'), pause=1)
        return port

    def _zombie(self):
        zombie = self.zombie_on_stock()
        self.addCleanup(cloud.remove_plug, zombie)
        agent, = services.named('neutron-ovs')
        util.wait('the agent to give up on the port', lambda: (
            f'Device {zombie.id} not defined on plugin' in agent.output()))
        util.wait('the guest to see the NIC', lambda: (
            zombie.mac_address in traces.guest_macs(self.server)))
        return zombie

    def _who_hears_the_other_project(self, *ports):
        """Broadcast on its network. Return the ports whose taps get that."""
        mark = uuid.uuid4().bytes
        source = bytes.fromhex(self.sender.mac_address.replace(':', ''))
        frame = b'\xff' * 6 + source + _EXPERIMENTAL_ETHERTYPE + mark * 4
        sender, peer, *taps = (
            self.enterContext(_packet_socket(device)) for device in (
                self.sender.name, self.peer.name, *map(traces.tap, ports)))
        # The switch has done with the first frame when the second arrives.
        for each, sign in (frame, mark), (frame[:14] + mark[::-1], mark[::-1]):
            util.wait("the network's own port to hear it", lambda: (
                sender.send(each) and _has_heard(peer, sign)), 30)
        return [
            port for port, tap in zip(ports, taps) if _has_heard(tap, mark)]

    def test_zombie_hears_another_project_until_it_is_cut_off(self):
        zombie = self._zombie()

        self.assertEqual('[]', _vlan_tag(traces.tap(zombie)))
        self.assertEqual([zombie], self._who_hears_the_other_project(
            zombie, self.first_port))

        first, second = operator.findings(hosts.FIRST, '--server', self.server)
        self.assertEqual(
            ('ovs-untagged', 'port-gone'),
            (first['problem'], second['problem']))
        operator.follow(first['remedy'], r'ovs-vsctl [^.]*')
        self.assertEqual([], self._who_hears_the_other_project(zombie))

    def test_isolate_vif_prevents_it(self):
        options = settings.load().options
        self.addCleanup(bringup.converge, options=options)
        bringup.converge(options={
            **options, 'nova-compute': ['os_vif_ovs.isolate_vif=true']})

        zombie = self._zombie()

        self.assertEqual('4095', _vlan_tag(traces.tap(zombie)))
        self.assertEqual([], self._who_hears_the_other_project(zombie))
        self.cloud.delete_port(self.attached_port())  # which must still work
