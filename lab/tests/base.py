# SPDX-License-Identifier: Apache-2.0

from concurrent import futures
import dataclasses
import re

import testtools

from lab.experiments import suites
from lab.harness import cloud
from lab.harness import gates
from lab.harness import operator
from lab.harness import traces
from lab import paths
from lab.runtime import bringup
from lab.runtime import services
from lab import settings
from lab import util

TEARDOWN_SECONDS = 30
# Nova puts off a clean-up that the server's state forbids, or that the guest
# is slow to allow, and tries again with a growing delay.
DEFERRED_SECONDS = 120
SWEEP_INTERVAL = 5
# Nova keeps its default options, and wait_for_sweeps() asks for each sweep.
ON_REQUEST = 'on request'
HEALING_SECONDS = 2 * SWEEP_INTERVAL + TEARDOWN_SECONDS
HYBRID_PLUG = {'neutron-ovs': [
    'securitygroup.firewall_driver=lab.runtime.hybrid_plug.Firewall']}
# The Nova that the user chose for this run.
_CHOSEN = settings.load().nova
UNDER_TEST = _CHOSEN['lab']
# For tests that a full install must not change. They can still be seen to
# fail on stock Nova.
FIX_ALONE = 'stock' if UNDER_TEST == 'stock' else 'stable'

short = testtools.testcase.attr('short')


def full(test):
    """Mark a test, or a class and its subclasses, as for a full install."""
    test.needs_full_install = True
    return test


def run_nova(sweep=False, options=None, **kinds):
    """Run the Nova under test, except in the places that are named."""
    interval = {
        False: suites.NO_SWEEP, True: SWEEP_INTERVAL, ON_REQUEST: None}[sweep]
    changes = {
        'nova': {**_CHOSEN, **kinds}, 'sweep_interval': interval,
        'test_options': options or {}}
    now = settings.load()
    if dataclasses.replace(now, **changes) != now:
        bringup.converge(**changes)


def wait_for_sweeps(host, count):
    def sweeps():
        if settings.load().sweep_interval is None:
            host.path(paths.NOVA / 'vifs' / host.name / 'sweep-now').touch()
        return operator.status(host)['counters']['sweeps']

    # The first to end may have asked Neutron before now.
    goal = sweeps() + 1 + count
    util.wait('the sweeps', lambda: sweeps() >= goal, 120 + 15 * count, 1)


class TestCase(testtools.testcase.WithAttributes, testtools.TestCase):
    """A test's id shows its marks, so that a pattern can choose by them."""

    def id(self):
        marked = any(
            hasattr(holder, 'needs_full_install')
            for holder in (self, getattr(self, self._testMethodName)))
        return super().id() + ('[full]' if marked else '')


class ServerTestCase(TestCase):
    """The tests of a class share one server, since a boot is slow.

    Each test ends by checking that the server's first NIC still works. If
    it does not, the next test gets a new server.
    """

    # The arguments of run_nova() with which each test begins.
    NOVA = {}

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.cloud = cloud.Cloud()
        cls.server, cls.server_works = None, False

    @classmethod
    def tearDownClass(cls):
        cls._delete_server()
        super().tearDownClass()

    @classmethod
    def _delete_server(cls):
        if cls.server:
            cls.cloud.delete_server(cls.server)

    @classmethod
    def boot_server(cls, *ports, **fields):
        """Replace the server with one that has these ports as well."""
        cls._delete_server()
        cls.server = cls.cloud.create_server(cls.__name__, *ports, **fields)
        cls.cloud.wait_for_guest(cls.server)
        cls.first_port, = (
            port for port in cls.cloud.ports(device_id=cls.server)
            if port.id not in {given.id for given in ports})

    def setUp(self):
        super().setUp()
        # The ports that the test has made. Nova makes the others.
        self.own_ports = set()
        run_nova(**self.NOVA)
        if not self.server_works or self.cloud.status(self.server) != 'ACTIVE':
            self.boot_server()
        self.addCleanup(self._check_first_port)

    def _check_first_port(self):
        type(self).server_works = False
        status = self.cloud.status(self.server)
        self.assertNotEqual('ERROR', status)
        if status != 'DELETED':
            self.assert_works(self.first_port)
            type(self).server_works = True

    def create_port(self, **fields):
        port = self.cloud.create_port(**fields)
        self.addCleanup(self.cloud.delete_port, port)
        self.own_ports.add(port.id)
        return port

    def attached_port(self, **fields):
        return self.attach(self.create_port(**fields))

    def settled_port(self, **fields):
        """Attach a port, and wait out the look that follows an attach."""
        port = self.attached_port(**fields)
        self.wait_for_the_look_after_attach(port)
        return port

    def wait_for_the_look_after_attach(self, port):
        compute, = services.named(
            traces.host_of(self.server).service('nova-compute'))
        util.wait('the look after the attach', lambda: re.search(
            f'Looked again at ports .*{port.id}', compute.output()), 60, 1)

    def attached_trunk(self):
        """Return a trunk, its parent port and its one subport."""
        neutron = self.cloud.member.network
        parent, child = self.create_port(), self.create_port()
        trunk = neutron.create_trunk(port_id=parent.id, sub_ports=[{
            'port_id': child.id, 'segmentation_type': 'vlan',
            'segmentation_id': 7}])
        self.addCleanup(neutron.delete_trunk, trunk)
        return trunk, self.attach(parent), child

    def detach_at_the_end(self, port):
        self.addCleanup(self.wait_for_detach, port)
        self.addCleanup(self.cloud.detach, self.server, port)

    def attach(self, port):
        self.assertEqual(200, self.cloud.attach(self.server, port))
        self.assert_works(port)
        return port

    def delete_and_notify(self, port):
        self.cloud.delete_port(port)
        cloud.wait_for_event(port.id)

    def delete_unheard(self, port):
        cloud.lose_event(port)
        self.delete_and_notify(port)

    def drop_from_cache(self, port):
        """Refresh the cache, which then forgets a deleted port."""
        cloud.refresh_cache(self.server)
        util.wait('the cache to drop the port', lambda: (
            port.id not in traces.cached_ports(self.server)), 30)

    def hard_reboot(self):
        self.cloud.begin(self.server, 'reboot', {'type': 'HARD'})
        self.cloud.wait_for_guest(self.server)

    def wait_for_detach(self, port):
        util.wait('the detach', lambda: not self.cloud.member.network.get_port(
            port.id).device_id, pause=1)

    def delete_during_attach(self, stage, port=None):
        """Return the attach's status and the port, which Nova may make."""
        known = {other.id for other in self.cloud.ports()}
        with futures.ThreadPoolExecutor() as pool:
            with gates.neutron(stage) as wait_until_held:
                attach = pool.submit(self.cloud.attach, self.server, port)
                wait_until_held()
                port, = (
                    other for other in self.cloud.ports()
                    if other.id not in known or port and other.id == port.id)
                if port.device_owner:  # or Neutron sends no event
                    self.delete_and_notify(port)
                else:
                    self.cloud.delete_port(port)
            return attach.result(), port

    def zombie_on_stock(self):
        """Return a port whose NIC stock Nova has kept."""
        port = self.create_port()
        # In one batch behind network-changed, the event would find the VIF.
        cloud.lose_event(port)
        self.delete_during_attach(gates.PORTS_LISTED, port)
        return port

    def assert_refused_and_gone(self, status, port):
        self.assert_cleaned_up(port)
        self.assertIn(status, self.refusals(port))

    def refusals(self, port):
        """Return what the attach of a deleted port may answer."""
        return (404,) if port.id in self.own_ports else (404, 500)

    def assert_cleaned_up(self, port, *also_without_collector):
        """Expect of a deleted port what the host's install promises."""
        if settings.load().nova[traces.host_of(self.server).name] == 'full':
            self.assert_gone(port)
        else:
            self.assert_no_nic(port, *also_without_collector)

    def assert_gone_once_approved(self, port):
        """Approve the port wherever it waits for that, as an operator does."""
        def gone():
            operator.approve_unproven([port.id])
            return not traces.left(self.server, port, SWEEP_INTERVAL)

        util.poll(gone, DEFERRED_SECONDS)
        self.assert_gone(port, 0)

    def assert_gone(self, port, seconds=TEARDOWN_SECONDS):
        self.assertEqual([], traces.left(self.server, port, seconds))

    def assert_no_nic(self, port, *also_allowed):
        """Allow what stock Nova leaves in its database after any delete."""
        def left():
            return set(traces.left(self.server, port)) - {
                *traces.LEFT_BY_ANY_DELETE, *also_allowed}

        util.poll(lambda: not left(), TEARDOWN_SECONDS, 1)
        self.assertEqual(set(), left())

    def assert_works(self, port):
        if not cloud.answers_ping(port):
            self.fail(f'no ping from {port.id}. The console ends with:\n'
                      f'{util.tail(traces.console(self.server))}')

        def missing():
            return traces.HEALTHY - set(traces.left(self.server, port))

        util.poll(lambda: not missing(), TEARDOWN_SECONDS)
        self.assertEqual(set(), missing())
