# SPDX-License-Identifier: Apache-2.0

from unittest import mock

from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.functional.interfaces import base


class LateDeleteTest(base.InterfaceTestBase):
    """A delete commits just after the attach's recheck, and sends no event."""

    def setUp(self):
        super().setUp()
        self.neighbour = self.neutron.add_port()
        self.boot(self.neighbour)
        self.port = self.attach()
        self.send_events()

    def test_nic_goes_with_no_sweep(self):
        self.delete_port_silently(self.port)
        self.retry(times=2)
        self.assert_no_trace(self.port)
        self.assert_healthy(self.neighbour)

    def test_living_ports_cost_one_request(self):
        other = self.attach()
        self.send_events()
        with mock.patch.object(self.neutron, 'list_ports',
                               wraps=self.neutron.list_ports) as listing:
            self.retry(times=4)
        listing.assert_called_once()
        self.assert_healthy(self.port)
        self.assert_healthy(other)

    def assert_kept(self, cause='unproven'):
        self.sweep()
        self.assert_healthy(self.port)
        self.assertEqual(cause, self.causes()[self.port['id']])

    def test_look_that_comes_too_late_proves_nothing(self):
        self.neutron.lose(self.port['id'])
        self.clock.now += 11
        self.retry(times=2)
        self.assert_kept()

    def test_nic_stays_if_an_older_port_has_gone_too(self):
        self.neutron.lose(self.port['id'])
        self.neutron.lose(self.neighbour['id'])
        self.retry(times=2)
        self.assert_kept()

    def test_nic_stays_in_log_mode(self):
        self.flags(orphaned_interface_action='log', group='compute')
        self.delete_port_silently(self.port)
        self.retry(times=2)
        self.assert_kept('log-only')

    def test_nic_stays_while_neutron_is_in_doubt(self):
        self.neutron.lose(self.port['id'])
        with mock.patch.object(self.neutron, 'show_port',
                               side_effect=neutron_client_exc.NotFound):
            self.retry(times=2)
        self.assert_healthy(self.port)
