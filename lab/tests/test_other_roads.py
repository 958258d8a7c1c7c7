# SPDX-License-Identifier: Apache-2.0

"""No port is deleted, but an attach or a detach could end half done."""

import json

from lab.harness import cloud
from lab.harness import database
from lab.harness import traces
from lab.tests import base
from lab import util


class LivingPortsTest(base.ServerTestCase):

    def _hide_from_cache(self, port):
        cache, = database.query(
            'SELECT network_info FROM instance_info_caches '
            'WHERE instance_uuid = %s', self.server)
        kept = [vif for vif in json.loads(cache) if vif['id'] != port.id]
        database.query(
            'UPDATE instance_info_caches SET network_info = %s '
            'WHERE instance_uuid = %s', json.dumps(kept), self.server)

    def _port_that_cannot_bind(self):
        neutron = self.cloud.admin.network
        owner = self.cloud.member.current_project_id
        network = neutron.create_network(
            name=self.id(), project_id=owner, provider_network_type='vlan',
            provider_physical_network='nowhere', provider_segmentation_id=5)
        self.addCleanup(neutron.delete_network, network)
        neutron.create_subnet(
            network_id=network.id, project_id=owner, cidr='10.66.0.0/24',
            ip_version=4, is_dhcp_enabled=False)
        return self.create_port(network=network.name)

    def test_binding_fails(self):
        port = self._port_that_cannot_bind()

        self.assertNotEqual(200, self.cloud.attach(self.server, port))

        self.assert_gone(port)
        self.wait_for_detach(port)
        self.hard_reboot()

    def test_detach_of_a_port_that_the_cache_lacks(self):
        port = self.attached_port()
        cloud.wait_for_quiet(self.server)  # or an event refreshes the cache
        self._hide_from_cache(port)

        self.cloud.detach(self.server, port)

        self.assert_gone(port)
        self.wait_for_detach(port)

    def _remove_one_of_two_with_the_same_mac(self, remove):
        kept = self.attached_port()
        doomed = self.attached_port(
            network='provider', mac_address=kept.mac_address)

        remove(doomed)

        def left():
            # The guest and the device metadata know a NIC only by its MAC.
            return set(traces.left(self.server, doomed)) - {
                'guest', 'device metadata'}

        def nics():
            return traces.guest_macs(self.server).count(kept.mac_address)

        util.poll(lambda: (left(), nics()) == (set(), 1),
                  base.TEARDOWN_SECONDS, 1)
        self.assertEqual((set(), 1), (left(), nics()))
        self.assert_works(kept)

    def test_detach_of_a_port_that_shares_its_mac(self):
        self._remove_one_of_two_with_the_same_mac(
            lambda port: self.cloud.detach(self.server, port))

    def test_delete_of_a_port_that_shares_its_mac(self):
        self._remove_one_of_two_with_the_same_mac(self.cloud.delete_port)
