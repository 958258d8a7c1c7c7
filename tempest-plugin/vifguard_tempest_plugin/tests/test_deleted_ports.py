# SPDX-License-Identifier: Apache-2.0

from concurrent import futures
import contextlib
import threading
import time

from tempest.api.compute import base
from tempest.common import waiters
from tempest import config
from tempest.lib.common.utils.linux import remote_client
from tempest.lib.common.utils import test_utils
from tempest.lib import decorators
from tempest.lib import exceptions
import testtools

CONF = config.CONF

RACES = 8
# By how much a port must be younger than another to prove its deletion.
YOUNGER_SECONDS = 3
# Time enough for an event to arrive, and for a guest to give up a NIC.
EVENT_SECONDS = 30


class DeletedPortsTest(base.BaseV2ComputeAdminTest):
    """A deleted port leaves its server's addresses, interfaces and guest.

    Only the guest shows a zombie NIC, so these tests are far stronger with
    [validation] run_validation.
    """

    create_default_network = True

    @classmethod
    def skip_checks(cls):
        super().skip_checks()
        if not CONF.compute_feature_enabled.interface_attach:
            raise cls.skipException('Interfaces cannot be attached.')

    def setUp(self):
        super().setUp()
        self.ports = self.os_primary.ports_client
        self.created = []
        self.addCleanup(self._delete_created_ports)  # after the server
        resources = self.get_test_validation_resources(self.os_primary)
        self.server_id = self.create_test_server(
            validatable=True, validation_resources=resources,
            wait_until='ACTIVE')['id']
        self.addCleanup(self.delete_server, self.server_id)
        self.first, = self._interfaces()
        self.guest = None
        if CONF.validation.run_validation:
            self.guest = remote_client.RemoteClient(
                self.get_server_ip(self._server(), resources),
                CONF.validation.image_ssh_user,
                pkey=resources['keypair']['private_key'],
                ssh_timeout=CONF.validation.ssh_timeout,
                ssh_key_type=CONF.validation.ssh_key_type)
            self.guest.validate_authentication()

    def _server(self):
        return self.servers_client.show_server(self.server_id)['server']

    def _interfaces(self):
        found = self.interfaces_client.list_interfaces(self.server_id)
        return found['interfaceAttachments']

    def _views(self):
        """Return the server's MAC addresses, as each party lists them."""
        views = {
            'interfaces': {nic['mac_addr'] for nic in self._interfaces()},
            'addresses': {
                address['OS-EXT-IPS-MAC:mac_addr']
                for network in self._server()['addresses'].values()
                for address in network},
        }
        if self.guest:
            # Only real devices have this link. One may go while it is read.
            views['guest'] = set(self.guest.exec_command(
                'cat /sys/class/net/*/device/net/*/address || true').split())
        return views

    def _assert_has_only(self, *ports, seconds=None):
        if seconds is None:
            # Any longer, and a sweep could hide a broken event path.
            seconds = CONF.vifguard.sweep_interval
        macs = {self.first['mac_addr'], *(p['mac_address'] for p in ports)}
        test_utils.call_until_true(
            lambda: all(view == macs for view in self._views().values()),
            seconds or CONF.compute.build_timeout, CONF.compute.build_interval)
        views = self._views()
        self.assertEqual(dict.fromkeys(views, macs), views)

    def _create_port(self):
        port = self.ports.create_port(network_id=self.first['net_id'])['port']
        self.created.append(port)
        return port

    def _delete_created_ports(self):
        for port in self.created:
            test_utils.call_and_ignore_notfound_exc(
                self.ports.delete_port, port['id'])

    def _attach(self, port):
        self.interfaces_client.create_interface(
            self.server_id, port_id=port['id'])

    def _attached_port(self):
        port = self._create_port()
        self._attach(port)
        waiters.wait_for_interface_status(
            self.interfaces_client, self.server_id, port['id'], 'ACTIVE')
        return port

    def _delete(self, port):
        # Recent Neutron policy lets no member delete an attached port.
        try:
            self.os_admin.ports_client.delete_port(port['id'])
        except exceptions.Conflict:
            raise self.skipException('This cloud protects attached ports.')

    def _assert_race_is_harmless(self, attach, port, *kept):
        """The attach may succeed or find no port, but it must not break."""
        def has_left():
            return not any(
                port['mac_address'] in view for view in self._views().values())

        with contextlib.suppress(exceptions.NotFound):
            attach.result()
        # Neutron sends no event for a delete that began before the bind. If
        # that delete also outlasts the recheck, only a sweep can find the NIC.
        # Where there is none, the user has to detach it.
        if not (CONF.vifguard.sweep_interval or test_utils.call_until_true(
            has_left, EVENT_SECONDS, CONF.compute.build_interval,
        )):
            self.interfaces_client.delete_interface(self.server_id, port['id'])
        self._assert_has_only(*kept)

    @decorators.idempotent_id('5b0e6f0c-7a53-4c0b-9d0e-3f6a1c2e8b41')
    def test_delete_attached_port(self):
        doomed, kept = self._attached_port(), self._attached_port()
        self._assert_has_only(doomed, kept)

        self._delete(doomed)

        self._assert_has_only(kept)

    @decorators.idempotent_id('c1d7a9e2-40f8-4b6d-a3c5-92e4b7d0f613')
    def test_delete_ports_during_attach(self):
        """Spread deletes over the time that an attach takes.

        The public APIs cannot hold an attach open, so a pass shows only that
        none of these tries went wrong.
        """
        kept = self._create_port()
        began = time.monotonic()
        self._attach(kept)
        duration = time.monotonic() - began

        with futures.ThreadPoolExecutor(1) as pool:
            for step in range(RACES):
                port = self._create_port()
                attach = pool.submit(self._attach, port)
                time.sleep(duration * step / RACES)
                self._delete(port)
                self._assert_race_is_harmless(attach, port, kept)

    @decorators.idempotent_id('3f9c2d71-6be4-4a58-8c17-d05a7e94b2c6')
    def test_attach_and_delete_at_once(self):
        """Send both requests together, and let the cloud order them."""
        start = threading.Barrier(2, timeout=CONF.compute.build_timeout)

        def send(request, port):
            start.wait()
            request(port)

        with futures.ThreadPoolExecutor(1) as pool:
            for _ in range(RACES):
                port = self._create_port()
                attach = pool.submit(send, self._attach, port)
                send(self._delete, port)
                self._assert_race_is_harmless(attach, port)

    @decorators.idempotent_id('8e34b5f7-1c69-4d2a-b870-6a5d9c03e7f2')
    @testtools.skipUnless(CONF.vifguard.sweep_interval, 'There is no sweep.')
    def test_delete_port_without_an_event(self):
        """Neutron tells Nova nothing about a port that names no server.

        The sweep removes its NIC if it has seen the port beside a younger
        one, and that one survives.
        """
        port = self._attached_port()
        time.sleep(YOUNGER_SECONDS)
        younger = self._attached_port()
        self._assert_has_only(port, younger)
        # No API tells when a sweep has run.
        time.sleep(2 * CONF.vifguard.sweep_interval)

        self.os_admin.ports_client.update_port(
            port['id'], device_id='', device_owner='')
        self._delete(port)

        self._assert_has_only(
            younger, seconds=3 * CONF.vifguard.sweep_interval)
