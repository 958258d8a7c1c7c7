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

import fixtures
from neutronclient.common import exceptions as neutron_client_exc
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import manager
from nova.compute import vm_states
from nova import context
from nova import exception
from nova.network import model as network_model
from nova import objects
from nova import test
from nova.tests.unit import fake_network_cache_model


class DriverWithoutRecordsTest(test.TestCase):
    """Drivers other than libvirt clean up from the info cache."""

    def setUp(self):
        super().setUp()
        self.context = context.get_admin_context()
        self.jobs = []
        self.patch('nova.compute.interfaces.worker.Worker._executor',
                   return_value=mock.Mock(submit=self.submit))
        self.patch('nova.compute.utils.notify_about_instance_action')
        self.detach = self.patch('nova.virt.fake.FakeDriver.detach_interface')
        client = self.patch('nova.network.neutron.get_client').return_value
        client.show_port.side_effect = neutron_client_exc.PortNotFoundClient
        client.show_network.return_value = {
            'network': {'provider:network_type': 'vlan'}}
        self.start()

        self.vif, self.other = (
            fake_network_cache_model.new_vif({'id': port_id})
            for port_id in (uuids.port, uuids.other))
        self.instance = objects.Instance(
            self.context, host=self.compute.host, vm_state=vm_states.ACTIVE,
            project_id='project', user_id='user', flavor=objects.Flavor(
                extra_specs={}))
        self.instance.create()
        self.set_cache(self.vif, self.other)
        objects.VirtualInterface(
            self.context, uuid=uuids.port, address=self.vif['address'],
            instance_uuid=self.instance.uuid).create()

    def patch(self, target, **kwargs):
        return self.useFixture(fixtures.MockPatch(target, **kwargs)).mock

    def submit(self, job):
        self.jobs.append(job)
        return mock.Mock(done=lambda: True)

    def start(self):
        self.compute = manager.ComputeManager()
        self.interfaces = self.compute.interfaces
        self.interfaces.init_host()
        self.interfaces.worker.start(self.context)

    def set_cache(self, *vifs):
        cache = objects.InstanceInfoCache.new(self.context, self.instance.uuid)
        cache.network_info = network_model.NetworkInfo(vifs)
        cache.save()
        self.instance.info_cache = cache

    def set_state(self, vm_state):
        self.instance.vm_state = vm_state
        self.instance.save()

    def run_jobs(self):
        while self.jobs:
            self.jobs.pop()()

    def send_event(self):
        self.compute._process_instance_vif_deleted_event(
            self.context, self.instance, uuids.port)

    def assert_cleaned_up(self):
        cache = objects.InstanceInfoCache.get_by_instance_uuid(
            self.context, self.instance.uuid)
        self.assertEqual([self.other], cache.network_info)
        self.assertIsNone(
            objects.VirtualInterface.get_by_uuid(self.context, uuids.port))
        self.assertEqual([], self.interfaces.records.all())

    def test_event_detaches_in_the_background(self):
        self.send_event()
        self.detach.assert_not_called()
        self.run_jobs()
        self.detach.assert_called_once_with(mock.ANY, mock.ANY, self.vif)
        self.assert_cleaned_up()

    def test_refresh_right_after_the_event_does_not_lose_the_vif(self):
        self.send_event()
        self.set_cache(self.other)
        self.run_jobs()
        self.detach.assert_called_once_with(mock.ANY, mock.ANY, self.vif)

    def test_restart_while_the_teardown_waits(self):
        self.set_state(vm_states.SUSPENDED)
        self.detach.side_effect = [exception.NovaException, None]
        self.send_event()
        self.run_jobs()
        self.set_state(vm_states.ACTIVE)
        self.start()
        self.run_jobs()
        self.assertEqual([mock.call(mock.ANY, mock.ANY, self.vif)] * 2,
                         self.detach.mock_calls)
        self.assert_cleaned_up()

    def test_event_for_a_port_that_is_detached_already(self):
        self.detach.side_effect = [None, exception.NovaException]
        for _ in range(2):
            self.send_event()
            self.run_jobs()
        self.assert_cleaned_up()

    def test_driver_cannot_detach(self):
        self.detach.side_effect = NotImplementedError
        self.send_event()
        self.run_jobs()
        self.assert_cleaned_up()

    def test_driver_no_longer_has_the_instance(self):
        self.detach.side_effect = exception.InstanceNotFound(instance_id='x')
        self.send_event()
        self.run_jobs()
        self.assert_cleaned_up()

    def test_failed_detach_is_tried_again(self):
        self.detach.side_effect = [exception.NovaException, None]
        self.send_event()
        self.run_jobs()
        self.interfaces.worker.tick(self.context)
        self.run_jobs()
        self.assertEqual([mock.call(mock.ANY, mock.ANY, self.vif)] * 2,
                         self.detach.mock_calls)
        self.assert_cleaned_up()

    def test_deleted_instance_is_forgotten(self):
        self.send_event()
        self.instance.destroy()
        self.run_jobs()
        self.detach.assert_not_called()
        self.assertEqual([], self.interfaces.records.all())

    def test_batch_survives_errors(self):
        # Its info cache cannot even be loaded.
        missing = objects.Instance(self.context, uuid=uuids.missing)
        events = [
            objects.InstanceExternalEvent(
                name=name, tag=uuids.port, instance_uuid=instance.uuid)
            for name, instance in (('network-changed', missing),
                                   ('network-vif-deleted', missing),
                                   ('volume-extended', missing),
                                   ('network-vif-deleted', self.instance),
                                   ('network-vif-plugged', self.instance))]
        gone = exception.InstanceNotFound(instance_id=uuids.missing)
        with test.nested(
            mock.patch.object(self.compute.network_api, 'get_instance_nw_info',
                              side_effect=gone),
            mock.patch.object(objects.BlockDeviceMapping,
                              'get_by_volume_and_instance', side_effect=gone),
            mock.patch('nova.compute.utils.EventReporter'),
            mock.patch.object(self.compute, '_process_instance_event'),
        ) as (_refresh, _get_bdm, _reporter, process):
            self.compute.external_instance_event(
                self.context, [missing, self.instance], events)
        process.assert_called_once_with(self.instance, events[-1])
        self.run_jobs()
        self.assert_cleaned_up()
