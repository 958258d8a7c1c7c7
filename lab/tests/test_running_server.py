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

# Any detach on stock Nova leaves a port that the guest was booted with in the
# metadata of its persistent XML.
SAVED_METADATA = 'domain metadata'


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

        with futures.ThreadPoolExecutor() as pool, gates.frozen('libvirtd'):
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
            cloud.deliver_event(self.server, port)

        self._race_hot_plug(self.create_port(), delete)

    def test_event_is_lost(self):
        port = self.create_port()
        cloud.lose_event(port)
        self._race(gates.PORTS_LISTED, port)


class NoAttachRuns:
    """A port is deleted long after its attach, and its event is delayed."""

    def _delete_and_refresh(self, port):
        self.delete_unheard(port)
        self.drop_from_cache(port)
        self.assertIn('guest', traces.left(self.server, port))

    def test_event_comes_after_a_refresh(self):
        port = self.create_port()
        self.boot_server(port)
        self._delete_and_refresh(port)

        cloud.deliver_event(self.server, port)

        self.assert_cleaned_up(port, SAVED_METADATA)

    def test_event_for_the_only_port_comes_after_a_refresh(self):
        """The refresh leaves an empty cache, which tells Nova nothing."""
        port = self.first_port
        self.addCleanup(self.cloud.delete_server, self.server)
        self._delete_and_refresh(port)
        self.assertEqual([], traces.cached_ports(self.server))

        cloud.deliver_event(self.server, port)

        self.assert_cleaned_up(port, SAVED_METADATA)

    def test_detach_of_a_deleted_port(self):
        port = self.create_port()
        self.boot_server(port)
        cloud.wait_for_quiet(self.server)  # or an event refreshes the cache
        self.delete_unheard(port)

        self.cloud.detach(self.server, port)

        self.assert_no_nic(port, SAVED_METADATA)
        util.wait('the detach to delete the row', lambda: (
            not traces.read(self.server, port)['virtual_interfaces row']), 30)


class FixAloneTest(AttachRaces, NoAttachRuns, base.ServerTestCase):
    NOVA = {'lab': base.FIX_ALONE}


class HybridPlugOnOvsTest(NoAttachRuns, base.ServerTestCase):
    NOVA = {'options': base.HYBRID_PLUG}

    def _delete_and_refresh(self, port):
        self.assertIn('hybrid plug', traces.left(self.server, port))
        super()._delete_and_refresh(port)


@base.full
class RunningServerTest(AttachRaces, NoAttachRuns, base.ServerTestCase):
    """A full install also covers a port whose attach is over."""

    @base.short
    def test_at_rest(self):
        port = self.attached_port()
        before = traces.read(self.server, port)
        self.cloud.delete_port(port)
        self.assert_gone(port)
        # A probe that can see nothing would let every test pass.
        self.assertEqual([], [name for name in before if not before[name]])

    def test_during_detach(self):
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
