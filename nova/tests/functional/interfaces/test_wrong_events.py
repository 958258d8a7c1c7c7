# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

from unittest import mock

import ddt
from neutronclient.common import exceptions as neutron_client_exc

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import test_resources


@ddt.ddt
class WrongEventTest(test_resources.ResourcesBase):
    """A port is reported as deleted, and lives. It must lose nothing."""

    def setUp(self):
        super().setUp()
        self.boot(self.neighbour)
        self.port = self.attach(self.qos_port(100, **self.sriov()))

    def assert_untouched(self):
        self.retry(times=4)
        self.assert_healthy(self.port)
        self.assert_allocated(100)
        self.assert_pci_claims(1)

    def test_event_for_a_living_port(self):
        self.report_deleted(self.port)
        self.assert_untouched()
        self.assertEqual(1, len(self.logged('WARNING', 'Neutron has it')))

    def test_event_for_another_servers_port(self):
        server = self.server
        self.boot(self.neutron.add_port())
        self.report_deleted(self.port)
        self.server = server
        self.assert_untouched()

    def test_event_during_the_attach(self):
        port = self.neutron.add_port()
        finish = self.hold_attach(port, self.threads.gate(
            self.manager.network_api, 'allocate_for_instance', after=True))
        self.report_deleted(port)
        self.assertEqual(200, finish())
        self.retry(times=4)
        self.assert_healthy(port)

    def test_replica_that_lags_only_delays_the_teardown(self):
        self.report_deleted(self.port)
        self.delete_port_silently(self.port)
        self.retry(times=3)
        self.assert_no_trace(self.port)

    @ddt.data({'error': neutron_client_exc.ServiceUnavailable()},
              {'grants_admin': False})
    def test_vf_is_kept_while_neutron_cannot_say(self, doubt):
        with mock.patch.multiple(self.neutron, **doubt):
            self.report_deleted(self.port)
            self.retry()
        # That much has always been done on an event.
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.act('reboot', 'ACTIVE', type='HARD')
        self.assert_untouched()

    def test_port_comes_back_with_a_restore(self):
        self.act('rescue', 'RESCUE', adminPass='x')
        bring_back = self.neutron.lose(self.port['id'])
        self.report_deleted(self.port)
        bring_back()
        self.refresh_cache()
        self.act('unrescue', 'ACTIVE')
        self.act('reboot', 'ACTIVE', type='HARD')
        self.assert_untouched()

    def test_old_mark_takes_no_nic_while_neutron_is_down(self):
        self.report_deleted(self.port)
        self.neutron.error = neutron_client_exc.ServiceUnavailable()
        self.restart_host()
        self.retry(times=2)
        self.neutron.error = None
        self.assert_untouched()

    def test_port_that_came_back_too_late_is_detached(self):
        bring_back = self.neutron.lose(self.port['id'])
        self.report_deleted(self.port)
        bring_back()
        self.detach(self.port)
        self.retry(times=6)
        self.assertEqual('', self.owner(self.port))
        self.assert_allocated(0)
        self.assert_no_trace(self.port)
