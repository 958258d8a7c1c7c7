# SPDX-License-Identifier: Apache-2.0

from unittest import mock

from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.functional.interfaces import test_resources


class WrongEventTest(test_resources.ResourcesBase):
    """A port is reported as deleted, and lives.

    Nova's own handler takes its NIC, until the next hard reboot. The
    collector must take nothing more.
    """

    def setUp(self):
        super().setUp()
        self.boot(self.neighbour)
        self.port = self.attach(self.qos_port(100, **self.sriov()))

    def assert_untouched(self):
        self.retry(times=4)
        self.assert_healthy(self.port)
        self.assert_allocated(100)
        self.assert_pci_claims(1)

    def assert_whole_after_a_reboot(self):
        self.refresh_cache()
        self.act('reboot', 'ACTIVE', type='HARD')
        self.assert_untouched()

    def test_event_for_a_living_port(self):
        self.report_deleted(self.port)
        self.retry(times=4)
        self.assertEqual({}, self.causes())
        self.assert_whole_after_a_reboot()

    def test_event_for_another_servers_port(self):
        server = self.server
        self.boot(self.neutron.add_port())
        self.report_deleted(self.port)
        self.server = server
        self.assert_untouched()

    def test_event_for_another_server_while_this_one_is_suspended(self):
        server = self.server
        self.act('suspend', 'SUSPENDED')
        self.boot(self.neutron.add_port())
        self.report_deleted(self.neighbour)
        self.server = server
        self.act('resume', 'ACTIVE')
        self.assert_healthy(self.neighbour)

    def test_replica_that_lags_only_delays_the_teardown(self):
        self.report_deleted(self.port)
        self.delete_port_silently(self.port)
        self.retry(times=3)
        self.assert_no_trace(self.port)

    def test_one_sighting_by_a_sweep_does_not_withdraw_the_proof(self):
        stale = self.neutron._ports[self.port['id']]
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        with mock.patch.object(
                self.neutron, 'list_ports', return_value={'ports': [stale]}):
            self.start_sweep()
        self.domain().refuses_unplug = False
        self.sweep(times=2)
        self.assert_no_trace(self.port)

    def test_vf_is_kept_while_neutron_cannot_say(self):
        self.neutron.error = neutron_client_exc.ServiceUnavailable()
        self.report_deleted(self.port)
        self.restart_host()
        self.retry(times=2)
        self.assertEqual({self.port['id']: 'neutron-unknown'}, self.causes())
        self.neutron.error = None
        self.assert_whole_after_a_reboot()
