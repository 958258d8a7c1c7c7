# SPDX-License-Identifier: Apache-2.0

"""A NIC that ML2/OVS's agent never wired hears other projects' frames."""

from concurrent import futures

from lab.harness import cloud
from lab.harness import database
from lab.harness import gates
from lab.harness import neighbour
from lab.harness import operator
from lab.harness import traces
from lab.runtime import bringup
from lab.runtime import hosts
from lab.runtime import services
from lab.tests import base
from lab import util

HOST = hosts.FIRST
DEAD_VLAN = '4095'
UNTAGGED = '[]'
# How long a port may go on hearing others once its deletion is proven.
CUT_OFF_SECONDS = 30


class IsolationTestCase(base.ServerTestCase):
    """Nova has its default options, and another project shares the host."""

    NOVA = {'sweep': base.ON_REQUEST}

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.neighbour = cls.enterClassContext(
            neighbour.created(cls.cloud.admin))

    def tag(self, port):
        return traces.vlan_tags(port).get(traces.tap(port))

    def wait_for_the_agent_to_give_up(self, port):
        agent, = services.named('neutron-ovs')
        util.wait('the agent to give up on the port', lambda: (
            f'Device {port.id} not defined on plugin' in agent.output()))

    def old_zombie(self):
        """Return a port whose NIC stock Nova has kept."""
        zombie = self.zombie_on_stock()
        self.addCleanup(cloud.remove_plug, zombie)
        self.wait_for_the_agent_to_give_up(zombie)
        return zombie

    def assert_exposed(self, port):
        self.assertEqual(UNTAGGED, self.tag(port))
        self.assertTrue(self.neighbour.is_heard_by(port))

    def assert_cut_off(self, port, seconds=0):
        """Check the tag too, so that a tap that is down cannot pass."""
        def exposure():
            return self.neighbour.is_heard_by(port), self.tag(port) == UNTAGGED

        util.poll(lambda: not any(exposure()), seconds, 1)
        self.assertEqual((False, False), exposure())


class NoCollectorOnOvsTest(IsolationTestCase):

    NOVA = {'lab': 'stock'}

    def test_remedy_of_the_audit(self):
        zombie = self.old_zombie()
        self.assert_exposed(zombie)
        self.assertFalse(self.neighbour.is_heard_by(self.first_port))

        first, second = operator.findings(HOST, '--server', self.server)

        self.assertEqual(
            ('ovs-untagged', 'port-gone'),
            (first['problem'], second['problem']))
        operator.follow(first['remedy'], r'ovs-vsctl [^.]*')
        self.assert_cut_off(zombie)
        self.cloud.delete_server(self.server)

    def test_audit_delete_on_the_default_install(self):
        zombie = self.old_zombie()
        base.run_nova(lab=base.FIX_ALONE)
        self.assert_exposed(zombie)
        wired = self.tag(self.first_port)

        operator.findings(HOST, '--server', self.server, '--delete')

        self.assert_cut_off(zombie)
        self.assertEqual(wired, self.tag(self.first_port))
        self.assert_works(self.first_port)
        self.cloud.delete_server(self.server)

    def test_isolate_vif_prevents_it(self):
        base.run_nova(lab='stock', options={
            'nova-compute': ['os_vif_ovs.isolate_vif=true']})

        zombie = self.old_zombie()

        self.assertEqual(DEAD_VLAN, self.tag(zombie))
        self.assert_cut_off(zombie)
        self.attached_port()  # which must still work
        self.cloud.delete_server(self.server)


@base.full
class NoProofOnOvsTest(IsolationTestCase):
    """The NIC must stay, since Neutron may only have lost its port."""

    def assert_cut_off_by_the_next_sweep(self, port):
        base.wait_for_sweeps(HOST, 0)
        self.assert_cut_off(port)
        self.assertEqual(DEAD_VLAN, self.tag(port))
        self.assertIn('guest', traces.left(self.server, port))

    def test_port_comes_and_goes_between_two_sweeps(self):
        port = self.create_port()
        with gates.frozen('neutron-ovs'):
            self.assertEqual(200, self.cloud.attach(self.server, port))
            self.wait_for_the_look_after_attach(port)
            self.delete_unheard(port)
        self.wait_for_the_agent_to_give_up(port)
        self.assert_exposed(port)

        self.assert_cut_off_by_the_next_sweep(port)

        self.assert_gone_once_approved(port)

    def test_old_zombie(self):
        base.run_nova(sweep=base.ON_REQUEST, lab='stock')
        zombie = self.old_zombie()
        self.assert_exposed(zombie)

        base.run_nova(**self.NOVA)

        self.assert_cut_off_by_the_next_sweep(zombie)
        self.assert_gone_once_approved(zombie)

    def test_held_sweep_only_reports(self):
        base.run_nova(sweep=base.ON_REQUEST, lab='stock')
        zombie = self.old_zombie()
        with operator.holding(HOST):
            base.run_nova(**self.NOVA)
            base.wait_for_sweeps(HOST, 1)
            self.assertIn(zombie.id, operator.waiting(HOST))
            self.assertIn('loses its NIC', operator.on(
                HOST, 'sweep', '--approve', zombie.id, '--dry-run').stdout)
            self.assert_exposed(zombie)

        self.assert_cut_off_by_the_next_sweep(zombie)
        self.assert_gone_once_approved(zombie)

    def _attach_unwired(self):
        """Return a new port, and a dump of Neutron from before it."""
        older = database.dump_neutron()
        port = self.create_port()
        self.assertEqual(200, self.cloud.attach(self.server, port))
        self.wait_for_the_look_after_attach(port)
        return port, older

    def test_living_port_works_again(self):
        """Neutron loses a port for a while, before a slow agent wires it."""
        with gates.frozen('neutron-ovs'):
            port, older = self._attach_unwired()
            with database.neutron_restored(older):
                self.assert_exposed(port)
                self.assert_cut_off_by_the_next_sweep(port)

        self.assert_works(port)
        self.assert_cut_off(port)

    def test_living_port_that_the_agent_gave_up_on(self):
        """Cut off or not, it is wired only when the agent next hears of it."""
        self.addCleanup(bringup.converge)
        agent, = services.named('neutron-ovs')
        agent.stop()
        port, older = self._attach_unwired()
        with database.neutron_restored(older):
            services.restart(agent.name)
            self.wait_for_the_agent_to_give_up(port)
            self.assert_exposed(port)
            self.assert_cut_off_by_the_next_sweep(port)

        self.cloud.admin.network.update_port(port.id, description='back')

        self.assert_works(port)
        self.assert_cut_off(port)


class DeafGuestTestCase(IsolationTestCase):
    """The guest never gives up a NIC, so only its plug can go."""

    def boot_deaf_server(self, *ports):
        self.boot_server(*ports, metadata={'ignore-hot-plug': 'yes'})
        self.addCleanup(self.cloud.delete_server, self.server)

    def assert_stays_cut_off(self, port):
        self.assert_cut_off(port, CUT_OFF_SECONDS)
        self.assertFalse(
            util.poll(lambda: self.neighbour.is_heard_by(port), 10, 1))
        self.assert_works(self.first_port)


@base.full
class ProofOnOvsTest(DeafGuestTestCase):

    def _race(self, delete):
        self.boot_deaf_server()
        port = self.create_port()
        # The attach waits for the guest, so the test does not wait for it.
        pool = futures.ThreadPoolExecutor()
        self.addCleanup(pool.shutdown, wait=False)
        with gates.neutron(gates.PORTS_LISTED) as wait_until_held:
            pool.submit(self.cloud.attach, self.server, port)
            wait_until_held()
            delete(port)
        util.wait('the hot-plug', lambda: (
            'live XML' in traces.left(self.server, port)), 30)

        self.assert_stays_cut_off(port)
        self.assertIn('live XML', traces.left(self.server, port))

    def test_event_during_the_attach(self):
        self._race(self.delete_and_notify)

    def test_recheck_alone(self):
        self._race(self.delete_unheard)

    def test_event_for_an_old_zombie(self):
        base.run_nova(lab='stock')
        self.boot_deaf_server()
        zombie = self.old_zombie()
        base.run_nova(lab=base.UNDER_TEST)  # with no sweep to cut it off
        self.assert_exposed(zombie)

        cloud.deliver_event(self.server, zombie)

        self.assert_stays_cut_off(zombie)
        self.assertIn('live XML', traces.left(self.server, zombie))

    def test_resume(self):
        port = self.create_port()
        self.boot_deaf_server(port)
        self.cloud.act(self.server, 'suspend', 'SUSPENDED')
        self.delete_and_notify(port)
        util.wait('the plug to go', lambda: not traces.ovs_ports(port, HOST))

        self.cloud.act(self.server, 'resume', 'ACTIVE')

        cloud.reopen_tap(self.first_port)
        self.assert_stays_cut_off(port)
