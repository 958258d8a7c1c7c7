# SPDX-License-Identifier: Apache-2.0

"""No port is deleted, but a move meets another request, or its leftovers."""

from concurrent import futures

from lab.harness import gates
from lab import settings
from lab.tests.two_hosts import base


class LeftoverBindingTest(base.MoveTestCase):

    # The conductor binds the ports, so it runs the Nova under test too.
    NOVA = {'controllers': settings.load().nova['lab']}

    def test_live_migration(self):
        move, neutron = self.move(), self.cloud.service.network
        bindings = f'/ports/{self.first_port.id}/bindings'
        neutron.post(bindings, raise_exc=True,
                     json={'binding': {'host': move.destination.name}})

        self.assertEqual('completed', move.live().wait())

        self.assertEqual([(move.destination.name, 'ACTIVE')], [
            (binding['host'], binding['status'])
            for binding in neutron.get(bindings).json()['bindings']])


class OvertakenAttachTest(base.MoveTestCase):

    def _migrate_during_attach(self, stage):
        port = self.create_port()
        with futures.ThreadPoolExecutor() as pool:
            with gates.neutron(stage) as wait_until_held:
                attach = pool.submit(self.cloud.attach, self.server, port)
                wait_until_held()
                self.move().cold()
                self.cloud.wait_for_status(self.server, 'VERIFY_RESIZE')
                self.assertFalse(attach.done(), 'the proxy let go too soon')
            self.assertEqual(200, attach.result())
        self.cloud.act(self.server, 'confirmResize', 'ACTIVE')
        return port

    def test_stalled_before_the_bind(self):
        self.assert_only_on_its_host(
            self._migrate_during_attach(gates.BEFORE_BINDING))

    def test_stalled_after_the_bind(self):
        self.assert_only_on_its_host(
            self._migrate_during_attach(gates.AFTER_BINDING))
