# SPDX-License-Identifier: Apache-2.0

"""A request for another server must not cost a user, or our server, a port."""

from concurrent import futures
import contextlib

from lab.harness import cloud
from lab.harness import database
from lab.harness import gates
from lab.harness import traces
from lab.tests import base
from lab import util


class PortOwnershipTest(base.ServerTestCase):

    def setUp(self):
        super().setUp()
        self.port = self.create_port()
        self.pool = futures.ThreadPoolExecutor()
        self.addCleanup(self.pool.shutdown)

    def _boot_other(self, *ports):
        self.other = self.cloud.create_server('other', *ports)
        self.addCleanup(self.cloud.delete_server, self.other)
        self.cloud.wait_for_guest(self.other)
        cloud.wait_for_quiet(self.other)
        self.its_ports = self.cloud.ports(device_id=self.other)

    def _owner(self):
        return [port.device_id for port in self.cloud.ports(id=self.port.id)]

    def _assert_only_the_users_port_is_left(self):
        known = {self.port.id, *(port.id for port in self.its_ports)}
        self.assertEqual([(self.port.id, '')], [
            (port.id, port.device_id) for port in self.cloud.ports()
            if port.id in known])
        self.attach(self.port)

    def _assert_port_is_ours(self):
        self.assertEqual([self.server], self._owner())
        self.assert_works(self.port)

    def test_delete_with_a_lost_cache(self):
        self._boot_other(self.port)
        database.query('UPDATE instance_info_caches SET network_info = "[]" '
                       'WHERE instance_uuid = %s', self.other)
        self.cloud.delete_server(self.other)
        self._assert_only_the_users_port_is_left()

    def test_delete_with_a_rebuilt_cache(self):
        self._boot_other(self.port)
        database.query(
            'UPDATE instance_info_caches SET network_info = JSON_REMOVE('
            'network_info, "$[1]") WHERE instance_uuid = %s', self.other)
        cloud.refresh_cache(self.other, tag=self.port.id)
        util.wait('the refresh', lambda: (
            self.port.id in traces.cached_ports(self.other)))
        self.cloud.delete_server(self.other)
        self._assert_only_the_users_port_is_left()

    def test_delete_during_an_attach(self):
        self._boot_other()
        with gates.neutron(gates.AFTER_BINDING) as wait_until_held:
            attach = self.pool.submit(self.cloud.attach, self.other, self.port)
            wait_until_held()
            self.cloud.delete_server(self.other)
        self.assertNotEqual(200, attach.result())
        self._assert_only_the_users_port_is_left()

    def test_two_attaches(self):
        self._boot_other()
        with gates.neutron(gates.BEFORE_BINDING) as wait_until_held:
            attach = self.pool.submit(self.cloud.attach, self.other, self.port)
            wait_until_held()
            self.assertEqual(200, self.cloud.attach(self.server, self.port))
        status = attach.result()
        self._assert_port_is_ours()
        self.assertEqual(409, status)

    def _replace_server(self, stage):
        """Detach and delete with no wait between, and attach the port here."""
        with contextlib.ExitStack() as delete_gate:
            with gates.neutron(gates.BEFORE_BINDING) as wait_until_held:
                self.cloud.detach(self.other, self.port)
                wait_until_held()
                wait_until_held = delete_gate.enter_context(
                    gates.neutron([stage]))
                delete = self.pool.submit(self.cloud.delete_server, self.other)
                wait_until_held()
            util.wait('the detach', lambda: not database.query(
                'SELECT id FROM virtual_interfaces WHERE uuid = %s AND '
                'deleted = 0', self.port.id))
            self.assertEqual(200, self.cloud.attach(self.server, self.port))
        delete.result()
        self._assert_port_is_ours()

    def test_port_moves_before_a_delete_reads_it(self):
        self._boot_other(self.port)
        self._replace_server(gates.listing(self.other))

    def test_port_moves_before_a_delete_unbinds_it(self):
        self._boot_other(self.port)
        self._replace_server('request ' + gates.update(self.port))
