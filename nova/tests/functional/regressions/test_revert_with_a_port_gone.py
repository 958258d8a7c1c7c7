# SPDX-License-Identifier: Apache-2.0

import copy

from oslo_utils.fixture import uuidsentinel as uuids

from nova.tests.functional import test_servers_resource_request as base


class RevertWithAPortGoneTest(base.PortResourceRequestBasedSchedulingTestBase):
    """Regression test for a revert after a port with bandwidth has gone.

    The migration still held that port's share, so the server's other ports
    did not add up to its allocation, and the revert ended in ERROR.
    """

    def setUp(self):
        super().setUp()
        self._start_compute('host2')
        self._create_networking_rp_tree(
            'host2', self._get_provider_uuid_by_host('host2'))
        self.kept = self.neutron.port_with_resource_request['id']
        gone = copy.deepcopy(self.neutron._ports[self.kept])
        gone.update(id=uuids.gone, mac_address='fa:16:3e:00:00:01')
        self.resources = gone['resource_request']['resources']
        self.resources.update(dict.fromkeys(self.resources, 5000))
        self.neutron._ports[uuids.gone] = gone

    def _provider(self):
        return self.neutron._ports[self.kept]['binding:profile']['allocation']

    def _delete_a_port_and_revert(self, group_policy):
        self.admin_api.post_extra_spec(
            self.flavor_with_group_policy['id'],
            {'extra_specs': {'group_policy': group_policy}})
        server = self._create_server_with_ports(
            {'id': self.kept}, {'id': uuids.gone})
        provider = self._provider()
        self._migrate_server(server)
        self.neutron.delete_port(uuids.gone)
        self.api.create_server_external_events([{
            'name': 'network-vif-deleted', 'tag': uuids.gone,
            'server_uuid': server['id']}])

        server = self._revert_resize(server)

        self.assertEqual('host1', server['OS-EXT-SRV-ATTR:host'])
        self.assertEqual(provider, self._provider())

    def test_ports_on_one_provider(self):
        self._delete_a_port_and_revert('none')

    def test_port_is_not_given_the_provider_of_the_one_that_has_gone(self):
        for host, agent in self.ovs_agent_rp_per_host.items():
            self._create_pf_device_rp(
                getattr(uuids, host + 'second bridge'), agent,
                {name: {'total': 10000} for name in self.resources},
                [self.CUSTOM_VNIC_TYPE_NORMAL, self.CUSTOM_PHYSNET2])
        self._delete_a_port_and_revert('isolate')
