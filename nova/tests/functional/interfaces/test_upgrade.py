# SPDX-License-Identifier: Apache-2.0

import shutil

import ddt
from oslo_serialization import jsonutils

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base
from nova.tests.functional.interfaces import test_attached_ports
from nova.tests.functional.interfaces import test_resources

STAGES = ('claiming', 'binding', 'created', 'removing', 'detaching',
          'detached')


@ddt.ddt
class OldZombieTest(base.InterfaceTestBase):
    """A port was deleted before this host kept records of its VIFs.

    Its virtual_interfaces row is all there is to go by, and no proof.
    """

    def make_zombie(self, reboot=False, **binding):
        self.neighbour = self.neutron.add_port()
        self.port = self.neutron.add_port(**binding)
        self.boot(self.neighbour, self.port)
        self.delete_port_silently(self.port)
        self.refresh_cache()
        if reboot:
            self.act('reboot', 'ACTIVE', type='HARD')
            self.assertIn(traces.HOST_PLUG, self.traces(self.port))
        self.kill_host()
        shutil.rmtree(self.path(''))
        self.start_host('host1')
        before = self.traces(self.port)
        self.sweep(times=3)
        self.assertLessEqual(before, self.traces(self.port))
        self.assertEqual({self.port['id']: 'unproven'}, self.causes())
        self.approve(self.port)

    @ddt.data(False, True)
    def test_ovs_nic_leaves_the_running_guest(self, hybrid):
        self.make_zombie(
            **{'binding:vif_details': {'ovs_hybrid_plug': hybrid}})
        self.assert_no_trace(self.port)
        self.assert_healthy(self.neighbour)

    def test_ovs_port_that_outlived_its_nic_is_removed(self):
        self.make_zombie(reboot=True)
        self.assert_no_trace(self.port)
        self.assert_healthy(self.neighbour)

    def test_first_roll_out_lists_the_zombies_and_no_bare_row(self):
        ports = [self.neutron.add_port() for _ in range(6)]
        self.boot(*ports)
        zombies, long_gone = ports[1:3], ports[3:]
        self.kill_host()
        instance = self.instance()
        for vif in instance.get_network_info()[3:]:
            # What stock Nova's handler does with an event.
            self.hypervisors.hosts['host1'].driver.detach_interface(
                self.ctxt, instance, vif)
        for port in ports[1:]:
            self.delete_port_silently(port)
        self.set_cache(ports[0])
        self.switch().row_of(zombies[0]).update(tag=[], other_config={})
        shutil.rmtree(self.path(''))
        self.start_host('host1')

        expected = {port['id']: 'unproven' for port in zombies}
        self.start_sweep()
        self.assertEqual(expected, self.causes())
        self.assertEqual(4095, self.switch().row_of(zombies[0])['tag'])
        self.act('suspend', 'SUSPENDED')
        self.restart_host()
        self.sweep(times=2)
        self.assertEqual(expected, self.causes())
        self.assertEqual(3, self.status()['sweep']['last']['ports'])
        for port in long_gone:
            self.assertIn(traces.ROW, self.traces(port))
            self.assertEqual([], self.logged('WARNING', port['id']))

    def test_other_vif_type_needs_a_hard_reboot(self):
        self.make_zombie(**test_attached_ports.MACVTAP)
        self.sweep()
        self.assertIn(traces.LIVE_XML, self.traces(self.port))
        self.assertEqual({self.port['id']: 'guest-refused'}, self.causes())
        self.act('reboot', 'ACTIVE', type='HARD')
        self.assert_no_trace(self.port)


class OlderRecordsTest(test_resources.ResourcesBase):
    """The host starts with records of older releases, in every state.

    Such a record can be months old, since stock Nova may have run meanwhile.
    """

    def setUp(self):
        super().setUp()
        self.boot(self.neighbour)
        # The first release knew no stages.
        states = [{'gone': gone, **stage} for gone in (False, True)
                  for stage in ({}, *({'stage': name} for name in STAGES))]
        self.ports = {}
        for number, state in enumerate(states):
            # Some are Nova's own, which a detach would delete.
            self.request_attach(self.qos_port(1) if number % 2 else None)
            self.ports[self.neutron.newest_port['id']] = (
                self.neutron.newest_port, state)
        self.sweep()

    def upgrade(self, has_vif=True):
        self.kill_host()
        for port, state in self.ports.values():
            path, = self.record_files(port)
            vif = jsonutils.loads(path.read_text())['vif'] if has_vif else None
            path.write_text(
                jsonutils.dumps({'version': 1, 'vif': vif, **state}))
        for path in self.path('').glob('*.json'):
            path.unlink()
        self.start_host('host1')
        self.sweep(times=3)
        self.assert_allocated(7)
        for port, _ in self.ports.values():
            self.assert_healthy(port)
            self.assertIn(traces.RECORD, self.traces(port))

    def test_living_ports_are_left_alone_and_stages_are_reported(self):
        self.upgrade()
        staged = [port for port, state in self.ports.values()
                  if 'stage' in state]
        self.assertEqual({port['id']: 'unfinished-request' for port in staged},
                         self.causes())
        self.assertEqual({self.server['id']}, set(map(self.owner, staged)))
        self.detach(staged[0])
        self.assertNotIn(staged[0]['id'], self.causes())

    def test_an_old_mark_is_no_proof(self):
        for port_id in self.ports:
            self.neutron.lose(port_id)
        for has_vif in (True, False):
            self.upgrade(has_vif)
            self.assertEqual(
                dict.fromkeys(self.ports, 'unproven'), self.causes())
