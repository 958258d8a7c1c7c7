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

"""Two hosts and one server, made cheap enough to play thousands of times."""

import os
from unittest import mock

from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import api
from nova.compute import manager
from nova.compute import utils as compute_utils
import nova.conf
from nova import context
from nova.tests.functional.interfaces import test_resources
from nova.virt.libvirt import driver
from tests.explorer import cloud

CONF = nova.conf.CONF
HOSTS = ('host1', 'host2')
# As they are before the fixtures replace them.
REAL = (
    (driver.LibvirtDriver, 'snapshot', driver.LibvirtDriver.snapshot),
    # The fixture's would have all threads share one target.
    (context, 'target_cell', context.target_cell),
    (manager.ComputeManager, 'detach_interface',
     manager.ComputeManager.detach_interface),
    (manager.ComputeManager, 'external_instance_event',
     manager.ComputeManager.external_instance_event),
)
# Disks, heartbeats, and the logs and notifications that nothing reads.
STUBS = {
    'os.fsync': None,
    'oslo_concurrency.processutils.execute': ('', ''),
    'nova.privsep.path.chown': None,
    'nova.virt.libvirt.utils.create_image': None,
    'nova.virt.libvirt.utils.extract_snapshot': None,
    'nova.virt.libvirt.utils.get_disk_backing_file': None,
    'nova.virt.libvirt.utils.get_disk_size': 1,
    'nova.virt.libvirt.guest.BlockDevice.abort_job': None,
    'nova.virt.libvirt.guest.BlockDevice.is_job_complete': True,
    'nova.virt.libvirt.LibvirtDriver._connect_volume': None,
    'nova.virt.libvirt.LibvirtDriver._disconnect_volume': None,
    'nova.compute.api.API._record_action_start': None,
    'nova.servicegroup.API.service_is_up': True,
    'nova.notifications.send_update': None,
    'nova.notifications.send_update_with_states': None,
    **{'nova.compute.utils.' + name: None for name in vars(compute_utils)
       if name.startswith(('notify_about_', 'notify_usage_')) and
       not name.endswith('delete')},
}


class World(cloud.Cloud):

    def setUp(self):
        self.controllers = {}
        super().setUp()
        self.start_host('host2')
        self._add_provider('host2')
        # The same server again, for the rehearsal.
        first, self.stand_in_port = self.server, self.neutron.add_port()
        self.stand_in = self.boot(self.stand_in_port)
        self.server = first
        self.threads.settle()
        self.compute_api = api.API()
        self.flags(vif_plugging_timeout=0, instances_path='instances')
        for server in self.server, self.stand_in:
            os.makedirs(os.path.join('instances', server['id']))
        for owner, name, real in REAL:
            mock.patch.object(owner, name, real).start()
        for name, result in STUBS.items():
            mock.patch(name, lambda *args, _is=result, **kwargs: _is).start()

    def start_service(self, name, *args, **kwargs):
        service = super().start_service(name, *args, **kwargs)
        self.controllers[name] = service.manager
        return service

    def _add_provider(self, host):
        self.placement.post('/resource_providers', version='1.20', body={
            'name': host + ':agent:eth0', 'uuid': uuids.second_provider,
            'parent_provider_uuid': self.compute_rp_uuids[host]})
        self._set_inventory(uuids.second_provider, {
            'resource_class': test_resources.BANDWIDTH, 'total': 10000})

    def find_manager(self, topic, host=None):
        if topic == 'conductor':
            return self.controllers[topic].compute_task_mgr
        if topic == 'scheduler':
            return self.controllers[topic]
        return self.computes[host].manager

    def start_again(self, host):
        """Give a killed service a new manager, and start it as Nova does."""
        service, connection = self.computes[host], self.hypervisors.hosts[host]
        self.mock_conn.return_value = connection
        with mock.patch('nova.virt.node.get_local_node_uuid',
                        lambda: getattr(uuids, 'node_' + host)):
            service.manager = manager.ComputeManager(host=host)
            service.manager.driver._host.get_connection = lambda: connection
            service.manager.init_host(service.service_ref)
            service.manager.pre_start_hook(service.service_ref)
            service.manager.post_start_hook()
