# SPDX-License-Identifier: Apache-2.0

import itertools

import ddt

from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.interfaces import base
from nova.tests.functional.interfaces import test_attach_cases


@ddt.ddt
class DeleteDuringAttachTest(base.InterfaceTestBase):
    """A port is deleted at each stage of its attach, and leaves no trace."""

    gate_at = test_attach_cases.AttachCasesTest.gate_at

    def setUp(self):
        super().setUp()
        self.neighbour = self.neutron.add_port()
        self.boot(self.neighbour)

    def assert_failed_cleanly(self, status, port, running=True):
        self.retry(times=2)
        self.assert_no_trace(port)
        self.assertEqual(404, status)
        self.assert_healthy(self.neighbour, running)

    def race(self, stage, by_port):
        for running, timing in itertools.product(
                (True, False), ('early', 'late', 'twice', 'never')):
            if not running and self.server['status'] == 'ACTIVE':
                self.act('os-stop', 'SHUTOFF')
            finish = self.hold_attach(
                self.neutron.add_port() if by_port else None,
                self.gate_at(stage))
            port = self.neutron.newest_port
            self.neutron.delete_port(port['id'])
            events, self.neutron.events = self.neutron.events, []
            if timing in ('early', 'twice'):
                self.send_events(*events)
            status = finish()
            if timing in ('late', 'twice'):
                self.send_events(*events)
            self.assert_failed_cleanly(status, port, running)

    @ddt.data('start', 'claimed', 'binding', 'bound', 'listed', 'cached',
              'plugged', 'attached')
    def test_by_port(self, stage):
        self.race(stage, by_port=True)

    @ddt.data('listed', 'cached', 'plugged', 'attached')
    def test_by_network(self, stage):
        self.race(stage, by_port=False)

    @ddt.data('binding', 'bound')
    def test_by_network_before_the_manager_knows_the_port(self, stage):
        finish = self.hold_attach(None, self.gate_at(stage))
        port = self.neutron.newest_port
        self.neutron.delete_port(port['id'])
        self.assertEqual(500, finish())
        self.send_events()
        self.retry()
        self.assert_no_trace(port)

    def test_hot_plug_that_fails_after_it_took_effect(self):
        port = self.neutron.add_port()
        gate = self.threads.gate(
            libvirt_nics.Domain, 'attachDeviceFlags', after=True)
        finish = self.hold_attach(port, gate)
        self.delete_port_silently(port)
        gate.open(error=fakelibvirt.libvirtError('The connection is closed'))
        self.assertEqual(404, finish())
        self.retry(times=2)
        self.assert_no_trace(port)

    def test_delete_just_after_the_recheck(self):
        port = self.neutron.add_port()
        finish = self.hold_attach(port, self.threads.gate(
            self.manager.network_api, 'is_port_deleted', after=True))
        self.delete_port(port)
        self.assertEqual(404, finish())
        self.assert_no_trace(port)
