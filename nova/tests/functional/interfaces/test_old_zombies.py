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

import pathlib
import shutil

import ddt

import nova.conf
from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base
from nova.tests.functional.interfaces import test_attached_ports

CONF = nova.conf.CONF


@ddt.ddt
class OldZombieTest(base.InterfaceTestBase):
    """A port was deleted before this host kept records of its VIFs.

    Its virtual_interfaces row is all there is to go by.
    """

    def make_zombie(self, reboot=False, **binding):
        self.neighbour = self.neutron.add_port()
        self.port = self.neutron.add_port(**binding)
        self.boot(self.neighbour, self.port)
        self.delete_port_silently(self.port)
        self.refresh_cache()
        if reboot:
            self.act('reboot', 'ACTIVE', type='HARD')
            # With no record, nothing would have unplugged it.
            self.hypervisors.hosts['host1'].plugs.add(self.port['id'])
        shutil.rmtree(pathlib.Path(CONF.state_path, 'vifs'),
                      ignore_errors=True)
        self.restart_host()

    @ddt.data(False, True)
    def test_ovs_nic_is_removed_from_the_running_guest(self, hybrid):
        self.make_zombie(
            **{'binding:vif_details': {'ovs_hybrid_plug': hybrid}})
        running = self.domain().live
        self.sweep()
        self.assertIn(traces.LIVE_XML, self.traces(self.port))
        self.sweep()
        self.assert_no_trace(self.port)
        self.assert_healthy(self.neighbour)
        self.assertIs(running, self.domain().live)

    def test_ovs_port_that_outlived_its_nic_is_removed(self):
        self.make_zombie(reboot=True)
        self.sweep(times=2)
        self.assert_no_trace(self.port)
        self.assert_healthy(self.neighbour)

    def test_other_vif_type_gets_a_warning_with_the_remedy(self):
        self.make_zombie(**test_attached_ports.MACVTAP)
        self.sweep(times=3)
        self.assertIn(traces.LIVE_XML, self.traces(self.port))
        warning, = self.logged('WARNING', 'Hard reboot')
        self.assertIn(self.port['id'], warning)

        self.act('reboot', 'ACTIVE', type='HARD')
        self.retry()
        self.assert_no_trace(self.port)
