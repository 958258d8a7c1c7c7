# SPDX-License-Identifier: Apache-2.0

"""Situations that end well on stock Nova, and must here too."""

from unittest import mock

from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.fixtures import gates
from nova.tests.fixtures import interface_traces as traces
from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.interfaces import test_server_states


class FailedRequestTest(test_server_states.TwoHostsBase):
    """A request fails on a living port. Nothing finishes it later."""

    def after_a_slow_detach(self, *operations):
        """The guest would let go only once these operations have run."""
        self.flags(device_detach_timeout=1, group='libvirt')
        self.domain().refuses_unplug = True
        self.detach(self.port)
        self.domain().refuses_unplug = False
        slow_guest = self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.retry(times=3)
        for operation in operations:
            operation()
        slow_guest.open()
        self.sweep()
        self.assertEqual(self.server['id'], self.owner(self.port))
        self.assertLessEqual({traces.LIVE_XML, traces.INFO_CACHE, traces.ROW},
                             self.traces(self.port))

    def test_slow_detach_then_suspend_and_resume(self):
        self.after_a_slow_detach(lambda: self.act('suspend', 'SUSPENDED'),
                                 lambda: self.act('resume', 'ACTIVE'))

    def test_delete_that_neutron_refused_is_not_done_again(self):
        self.assertEqual(200, self.request_attach())
        port = self.neutron.newest_port
        with mock.patch.object(self.neutron, 'delete_port',
                               side_effect=neutron_client_exc.Forbidden):
            self.detach(port)
        self.retry(times=4)
        self.sweep()
        self.assertEqual(self.server['id'], self.owner(port))


class StockPathTest(test_server_states.TwoHostsBase):
    """Nothing of Nova's waits for the clean-up, or fails because of it."""

    def keep_dead_nic(self):
        """Return a gate that stands for a guest that does not answer."""
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        return self.threads.gate(self.domain(), 'detachDeviceFlags')

    def assert_waits_for_nothing(self, function, *args):
        done = self.in_background(function, *args)
        gates.wait_for(lambda: done.done() or self.threads.count_blocked(),
                       'the call to end or to wait')
        self.assertEqual(0, self.threads.count_blocked())
        return done.result()

    def test_service_stops_while_a_guest_keeps_a_nic(self):
        self.keep_dead_nic()
        self.retry(times=3)
        with mock.patch.object(self.manager.driver, 'cleanup_host'):
            self.assert_waits_for_nothing(self.manager.cleanup_host)

    def test_hard_reboot_while_qemu_does_not_answer_the_collector(self):
        self.keep_dead_nic()
        hung = self.threads.gate(self.domain(), 'detachDeviceAlias')
        self.retry()
        hung.wait()
        self.act('reboot', 'ACTIVE', type='HARD')

    def test_dead_port_does_not_queue_behind_a_nic_that_is_kept(self):
        real = self.domain()._detach
        self.domain()._detach = lambda definition, nic: (
            None if definition is self.domain().live and
            nic.find('mac').get('address') == self.port['mac_address']
            else real(definition, nic))
        self.flags(device_detach_attempts=1, device_detach_timeout=1,
                   group='libvirt')
        self.delete_port(self.port)
        self.threads.gate(self.domain(), 'detachDeviceFlags',
                          when=lambda xml, flags: self.port['id'][:11] in xml)
        self.retry(times=3)
        self.delete_port(self.neighbour)
        self.assert_no_trace(self.neighbour)

    def test_event_removes_the_nic_while_neutron_hangs(self):
        self.threads.gate(self.neutron, 'show_port')
        self.delete_port(self.port)
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))

    def test_operation_that_begins_during_a_visit_stops_it(self):
        self.delete_port_silently(self.port)
        self.switch().unplug(self.port['id'])
        asked = self.threads.gate(self.neutron, 'show_port')
        self.approve(self.port)
        asked.wait()
        saving = self.threads.gate(libvirt_nics.Domain, 'managedSave')
        self.act('suspend')
        saving.wait()
        asked.open()
        self.assertLessEqual({traces.LIVE_XML, traces.HOST_PLUG},
                             self.traces(self.port))
        saving.open()
        self.wait_for_status('SUSPENDED')
        self.act('resume', 'ACTIVE')
        self.assert_converges()
