# SPDX-License-Identifier: Apache-2.0

from concurrent import futures
import re
import subprocess
import tempfile

from lab.harness import cloud
from lab.harness import gates
from lab.harness import traces
from lab.tests import base
from lab import util


class AttachRaces:
    """A port is deleted at each stage of its attach."""

    def _race(self, stage, port=None):
        self.assert_refused_and_gone(*self.delete_during_attach(stage, port))

    def test_by_port_before_binding(self):
        self._race(gates.BEFORE_BINDING, self.create_port())

    @base.short
    def test_by_port_after_binding(self):
        self._race(gates.AFTER_BINDING, self.create_port())

    @base.short
    def test_by_port_after_listing(self):
        self._race(gates.PORTS_LISTED, self.create_port())

    def test_by_network_after_creation(self):
        self._race(gates.PORT_CREATED)

    def test_by_network_after_binding(self):
        self._race(gates.AFTER_BINDING)

    @base.short
    def test_by_network_after_listing(self):
        self._race(gates.PORTS_LISTED)

    def _race_hot_plug(self, port=None, delete=None):
        known = {other.id for other in self.cloud.ports(device_id=self.server)}
        # A teardown that froze with libvirt would hold the attach's lock.
        util.wait("an earlier test's teardown", lambda: (
            traces.recorded_ports(self.server) <= known), 30)
        known.update(traces.cached_ports(self.server))

        def new():
            return set(traces.cached_ports(self.server)) - known

        with futures.ThreadPoolExecutor() as pool, gates.libvirt():
            attach = pool.submit(self.cloud.attach, self.server, port)
            util.wait('the port to be cached', new, 30)
            port = self.cloud.member.network.get_port(new().pop())
            (delete or self.delete_and_notify)(port)
        self.assert_refused_and_gone(attach.result(), port)

    @base.short
    def test_by_port_before_hot_plug(self):
        self._race_hot_plug(self.create_port())

    def test_by_network_before_hot_plug(self):
        self._race_hot_plug()

    def test_refresh_drops_the_port_before_its_event(self):
        def delete(port):
            self.delete_unheard(port)
            self.drop_from_cache(port)
            cloud.deliver_event(port)

        self._race_hot_plug(self.create_port(), delete)

    def test_event_is_lost(self):
        port = self.create_port()
        cloud.lose_event(port)
        self._race(gates.PORTS_LISTED, port)


class StablePartTest(AttachRaces, base.ServerTestCase):
    NOVA = {'lab': 'stable'}

    def assert_refused_and_gone(self, status, port):
        self.assert_no_nic(port)
        # As on stock Nova, a delete before the ports are listed gives a 500.
        self.assertIn(status, (404, 500))


class RunningServerTest(AttachRaces, base.ServerTestCase):
    """The whole fix also covers a port whose attach is over."""

    @base.short
    def test_at_rest(self):
        port = self.attached_port()
        before = traces.read(self.server, port)
        self.cloud.delete_port(port)
        self.assert_gone(port)
        # A probe that can see nothing would let every test pass.
        self.assertEqual([], [name for name in before if not before[name]])

    def test_during_detach(self):
        """The detach ends in Error, as on stock Nova. The rest follows."""
        port = self.attached_port()
        reading = (f'request GET /v2.0/ports/{port.id}',)
        with gates.neutron(reading) as wait_until_held:
            self.cloud.detach(self.server, port)
            wait_until_held()
            self.delete_and_notify(port)
        self.assert_gone(port)

    @base.short
    def test_mac_is_reused_at_once(self):
        _, dead = self.delete_during_attach(
            gates.PORTS_LISTED, self.create_port())
        heir = self.attached_port(mac_address=dead.mac_address)
        self.assertEqual(
            1, traces.guest_macs(self.server).count(heir.mac_address))
        self.cloud.detach(self.server, heir)
        self.assert_gone(heir)
        self.assert_gone(dead)

    @base.short
    def test_neighbour_loses_no_packet(self):
        neighbour, doomed = self.attached_port(), self.attached_port()
        output = self.enterContext(tempfile.NamedTemporaryFile('r'))
        ping = self.enterContext(subprocess.Popen(
            ['ping', '-i0.05', '-w300', cloud.address(neighbour)],
            stdout=output))
        self.addCleanup(ping.kill)

        def replies():
            output.seek(0)
            found = re.findall(r'icmp_seq=(\d+) ttl', output.read())
            return sorted(set(map(int, found)))

        util.wait('a first reply', replies)
        self.cloud.delete_port(doomed)
        self.assert_gone(doomed)
        self._race(gates.PORTS_LISTED, self.create_port())
        so_far = len(replies())
        util.wait('more replies', lambda: len(replies()) > so_far + 20)

        seen = replies()
        self.assertEqual([], sorted(set(range(1, seen[-1])) - set(seen)))
        self.assert_works(neighbour)
