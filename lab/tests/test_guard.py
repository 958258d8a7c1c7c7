# SPDX-License-Identifier: Apache-2.0

"""The Neutron guard in enforce mode, against the real Nova and Keystone."""

from concurrent import futures
import contextlib
import unittest
import uuid

from keystoneauth1 import exceptions as ks_exceptions

from lab.harness import gates
from lab.harness import traces
from lab import paths
from lab.runtime import bringup
from lab.runtime import config
from lab.runtime import seed
from lab.runtime import services
from lab import settings
from lab.tests import base
from lab import util
from vifguard import errors

# As before Neutron 29, whose default rule would answer a member, and a Nova
# without a service token, before the guard is asked.
POLICY = 'delete_port: role:admin or (role:member and rule:owner)\n'
POLICY_FILE = paths.ETC / 'guard-policy.yaml'


def lists_networks():
    # A fresh Neutron 29 answers 500 for one port until it has run a query.
    with contextlib.suppress(ks_exceptions.ClientException):
        return seed.connect().network.get('/networks').ok


def configure(options):
    chosen = settings.load()
    chosen.options = options
    chosen.save()
    config.write(chosen)
    neutron, = services.named('neutron-api')
    neutron.start()
    util.wait('Neutron', lists_networks, 240, 1)
    bringup.converge()


def setUpModule():
    util.write(POLICY_FILE, POLICY)
    unittest.addModuleCleanup(configure, settings.load().options)


def start_guard(nova=(), neutron=()):
    plugins = config.SERVICE_PLUGINS[settings.load().backend]
    configure({'nova': list(nova), 'neutron': [
        f'DEFAULT.service_plugins={plugins},vifguard', 'vifguard.mode=enforce',
        f'oslo_policy.policy_file={POLICY_FILE}', *neutron]})


def refusals():
    neutron, = services.named('neutron-api')
    return [
        line for line in neutron.output().splitlines()
        if 'Refused to let' in line]


class GuardTestCase(base.ServerTestCase):

    def delete(self, user, port):
        return user.network.delete(f'/ports/{port.id}')

    def disown(self, user, port):
        return user.network.put(
            f'/ports/{port.id}',
            json={'port': {'device_id': '', 'device_owner': ''}})

    def assert_guarded(self, port, *words):
        for user in (self.cloud.member, self.cloud.admin):
            for request in (self.delete, self.disown):
                answer = request(user, port)
                self.assertEqual(409, answer.status_code, answer.text)
                for word in (
                    f'openstack server remove port {self.server} {port.id}',
                    *words,
                ):
                    self.assertIn(word, answer.text)

    def owner_of(self, port):
        """Return the port's server, '' if it is free, None if deleted."""
        found = self.cloud.ports(id=port.id)
        return found[0].device_id if found else None

    def wait_for_owner(self, port, owner):
        util.poll(lambda: self.owner_of(port) == owner, 60)
        self.assertEqual(owner, self.owner_of(port))


class NovaStillWorks:
    """What must hold both with and without service tokens."""

    @contextlib.contextmanager
    def nothing_refused(self):
        before = refusals()
        yield
        self.assertEqual(before, refusals())

    @contextlib.contextmanager
    def plug_fails(self, start):
        """Take the name of the next bound port's tap."""
        known = {port.id for port in self.cloud.ports() if port.device_id}
        with futures.ThreadPoolExecutor() as pool:
            with gates.neutron(gates.AFTER_BINDING) as wait_until_held:
                started = pool.submit(start)
                wait_until_held()
                port, = (
                    port for port in self.cloud.ports()
                    if port.device_id and port.id not in known)
                tap = traces.tap(port)
                util.run('ip', 'tuntap', 'add', tap, 'mode', 'tun')
            try:
                yield started.result(), port
            finally:
                with contextlib.suppress(errors.Error):  # Nova may remove it
                    util.run('ip', 'link', 'delete', tap)

    def port_made_by_nova(self):
        known = {port.id for port in self.cloud.ports()}
        self.assertEqual(200, self.cloud.attach(self.server))
        port, = (port for port in self.cloud.ports() if port.id not in known)
        self.assert_works(port)
        return port

    def boot(self, *ports):
        server = self.cloud.create_server(self.id(), *ports)
        self.addCleanup(self.cloud.delete_server, server)
        return server

    def test_users_port_is_guarded_until_it_is_detached(self):
        port = self.attached_port()
        self.assert_guarded(port)
        with self.nothing_refused():
            self.cloud.detach(self.server, port)
            self.wait_for_owner(port, '')
        self.assertEqual(204, self.delete(self.cloud.member, port).status_code)

    def test_novas_port_is_guarded_and_its_detach_deletes_it(self):
        port = self.port_made_by_nova()
        self.assert_guarded(port)
        with self.nothing_refused():
            self.cloud.detach(self.server, port)
            self.wait_for_owner(port, None)

    def test_detach_by_a_client_that_sends_a_global_request_id(self):
        port = self.port_made_by_nova()
        with self.nothing_refused():
            self.cloud.member.compute.delete(
                f'/servers/{self.server}/os-interface/{port.id}',
                global_request_id=f'req-{uuid.uuid4()}', raise_exc=True)
            self.wait_for_owner(port, None)

    def test_delete_during_the_attach_is_refused(self):
        port = self.create_port()
        with futures.ThreadPoolExecutor() as pool:
            with gates.neutron(gates.PORTS_LISTED) as wait_until_held:
                attach = pool.submit(self.cloud.attach, self.server, port)
                wait_until_held()
                self.assert_guarded(port)
            self.assertEqual(200, attach.result())
        self.assert_works(port)
        self.cloud.detach(self.server, port)
        self.wait_for_owner(port, '')

    def test_failed_attach_gives_the_port_back(self):
        for given, owner in ((self.create_port(), ''), (None, None)):
            with self.nothing_refused(), self.plug_fails(
                lambda: self.cloud.attach(self.server, given),
            ) as (status, port):
                self.assertEqual(500, status)
                self.wait_for_owner(port, owner)

    def test_failed_boot_deletes_novas_port(self):
        with self.nothing_refused(), self.plug_fails(
            self.boot,
        ) as (server, port):
            # A second host builds it anew, with another port.
            alone = settings.load().host_count == 1
            self.cloud.wait_for_status(server, 'ERROR' if alone else 'ACTIVE')
            self.wait_for_owner(port, None)

    def test_boot_shelve_and_delete(self):
        users, spare = self.create_port(), self.create_port()
        with self.nothing_refused():
            server = self.boot(users, spare)
            self.cloud.wait_for_guest(server)
            novas, = (
                port for port in self.cloud.ports(device_id=server)
                if port.id not in (users.id, spare.id))
            self.cloud.act(server, 'shelve', 'SHELVED_OFFLOADED')
        refusal = self.delete(self.cloud.admin, spare)
        self.assertEqual(409, refusal.status_code)
        self.assertIn(f'openstack server unshelve {server}', refusal.text)
        with self.nothing_refused():
            self.cloud.act(server, 'unshelve', 'ACTIVE')
            self.cloud.wait_for_guest(server)
            self.cloud.detach(server, spare)
            self.wait_for_owner(spare, '')
            self.cloud.delete_port(spare)
            self.cloud.delete_server(server)
        self.assertEqual('', self.owner_of(users))
        self.assertIsNone(self.owner_of(novas))


class WithServiceTokenTest(NovaStillWorks, GuardTestCase):

    @classmethod
    def setUpClass(cls):
        start_guard(neutron=['vifguard.trust_server_actions=false'])
        super().setUpClass()


class WithoutServiceTokenTest(NovaStillWorks, GuardTestCase):

    @classmethod
    def setUpClass(cls):
        start_guard(nova=['service_user.send_service_user_token=false'])
        super().setUpClass()


class AskingNovaTest(GuardTestCase):

    @classmethod
    def setUpClass(cls):
        start_guard(nova=['DEFAULT.reclaim_instance_interval=3600'])
        super().setUpClass()

    @classmethod
    def _delete_server(cls):
        if cls.server:
            cls.cloud.begin(cls.server, 'forceDelete')
            cls.cloud.wait_for_status(cls.server, 'DELETED')

    def test_port_of_an_unknown_server_can_go(self):
        port = self.create_port(
            device_id=str(uuid.uuid4()), device_owner='compute:kuryr')
        self.assertEqual(204, self.delete(self.cloud.member, port).status_code)

    def test_port_of_a_soft_deleted_server_can_go(self):
        server = self.cloud.create_server(self.id())
        self.addCleanup(self.cloud.begin, server, 'forceDelete')
        self.cloud.wait_for_status(server, 'ACTIVE')
        port, = self.cloud.ports(device_id=server)
        self.cloud.member.compute.delete_server(server)
        self.cloud.wait_for_status(server, 'SOFT_DELETED')
        self.assertEqual(204, self.delete(self.cloud.member, port).status_code)

    def test_refusal_says_so_when_nova_is_down(self):
        nova, = services.named('nova-api')
        self.addCleanup(nova.wait)
        self.addCleanup(nova.start)
        nova.stop()
        self.assert_guarded(self.first_port, 'the connection failed')

    def test_account_that_cannot_see_the_server_does_not_free_its_port(self):
        options = settings.load().options
        self.addCleanup(configure, options)
        configure({**options, 'neutron': [
            *options['neutron'], 'nova.username=demo',
            'nova.project_name=demo']})
        self.assert_guarded(self.first_port, 'may not see every project')
