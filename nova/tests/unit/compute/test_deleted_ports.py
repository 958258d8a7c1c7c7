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
import fixtures
from keystoneauth1 import exceptions as ks_exc
from neutronclient.common import exceptions as neutron_client_exc
from oslo_concurrency import lockutils
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import deleted_ports
from nova import context
from nova import exception
from nova.network import model as network_model
from nova.network import neutron
from nova import objects
from nova import test
from nova import utils


class DeletedPortsBase(test.NoDBTestCase):

    def setUp(self):
        super().setUp()
        self.context = context.get_admin_context()
        self.instance = objects.Instance(uuid=uuids.instance)
        self.vif = network_model.VIF(
            id=uuids.port, profile={'pci_slot': '0000:81:00.1'})
        self.other = network_model.VIF(id=uuids.other)
        self.remove = mock.Mock()

    def patch(self, target, **kwargs):
        return self.useFixture(fixtures.MockPatch(target, **kwargs)).mock

    def is_locked(self):
        try:
            with deleted_ports.lock(uuids.instance, uuids.port, False):
                return False
        except lockutils.AcquireLockFailedException:
            return True


@ddt.ddt
class DeletedPortsTest(DeletedPortsBase):

    def setUp(self):
        super().setUp()
        self.show_port = self.patch(
            'nova.network.neutron.get_client').return_value.show_port
        self.notify = self.patch(
            'nova.compute.utils.notify_about_instance_action')

    def recheck(self):
        deleted_ports.recheck(
            self.context, self.instance, 'host', self.vif, self.remove)

    def test_lock_is_that_of_attach_and_detach(self):
        name = 'interface-%s-%s' % (uuids.instance, uuids.port)
        self.assertFalse(self.is_locked())
        self.assertTrue(utils.synchronized(name)(self.is_locked)())

    @ddt.data((None, True), (uuids.port, False))
    @ddt.unpack
    def test_only_an_attach_by_network_locks_late(self, requested, locked):
        with deleted_ports.lock_created_port(
                uuids.instance, requested, self.vif):
            self.assertEqual(locked, self.is_locked())

    def test_recheck_of_a_port_that_exists(self):
        self.recheck()
        self.show_port.assert_called_once_with(uuids.port)
        self.notify.assert_not_called()

    @ddt.data(neutron_client_exc.NotFound, ks_exc.ConnectTimeout,
              neutron_client_exc.ServiceUnavailable)
    def test_attach_stands_if_neutron_does_not_say(self, error):
        self.show_port.side_effect = error
        self.recheck()
        self.notify.assert_not_called()
        self.assertIn('Could not recheck', self.stdlog.logger.output)

    @mock.patch('nova.network.neutron.update_instance_cache_with_nw_info')
    def test_drop_from_cache_reads_the_cache_again(self, update):
        def refresh(context, instance):
            instance.info_cache = objects.InstanceInfoCache(
                network_info=network_model.NetworkInfo([self.vif, self.other]))

        self.patch('nova.compute.utils.refresh_info_cache_for_instance',
                   side_effect=refresh)
        for port_id in (uuids.not_cached, uuids.port):
            neutron.drop_from_cache(
                mock.sentinel.api, self.context, self.instance, port_id)
        update.assert_called_once_with(
            mock.sentinel.api, self.context, self.instance,
            nw_info=[self.other])


@ddt.ddt
class RemovalTest(DeletedPortsBase):

    def setUp(self):
        super().setUp()
        self.spawn = self.patch('threading.Thread')
        self.cached = []
        self.reload = self.patch(
            'nova.compute.utils.refresh_info_cache_for_instance')
        self.patch('nova.objects.Instance.get_network_info',
                   return_value=self.cached)
        self.get_row = self.patch(
            'nova.objects.VirtualInterface.get_by_uuid',
            return_value=mock.Mock(instance_uuid=uuids.instance))
        self.held_the_lock = []
        self.remove.side_effect = (
            lambda *args: self.held_the_lock.append(self.is_locked()))

    def handle_event(self, *cached):
        deleted_ports.handle_event(
            self.context, self.instance, uuids.port, cached, self.remove)

    def handle_event_while_locked(self):
        with deleted_ports.lock(uuids.instance, uuids.port):
            self.handle_event(self.vif)

    def run_spawned(self):
        self.remove.assert_not_called()
        self.spawn.call_args[1]['target']()

    def assert_removed_under_the_lock(self):
        self.remove.assert_called_once_with(
            self.context, test.MatchType(objects.Instance), uuids.port,
            [self.vif])
        self.assertIsNot(self.instance, self.remove.call_args[0][1])
        self.assertEqual([True], self.held_the_lock)
        # The driver rewrites the guest's list of ports from this cache.
        self.reload.assert_called_once_with(
            self.context, self.remove.call_args[0][1])

    def test_event_is_handled_inline_if_the_lock_is_free(self):
        self.handle_event(self.other, self.vif)
        self.assert_removed_under_the_lock()
        self.spawn.assert_not_called()

    def test_event_for_a_port_that_is_not_cached(self):
        self.handle_event(self.other)
        self.remove.assert_not_called()
        self.spawn.assert_not_called()

    def test_event_does_not_wait_for_the_lock(self):
        self.handle_event_while_locked()
        self.run_spawned()
        self.assert_removed_under_the_lock()

    @ddt.data(None, mock.Mock(instance_uuid=uuids.next_owner))
    def test_removal_stops_if_a_detach_has_freed_the_vf(self, row):
        self.handle_event_while_locked()
        self.get_row.return_value = row
        self.run_spawned()
        self.remove.assert_not_called()

    def test_late_event_stops_if_a_detach_has_freed_the_vf(self):
        self.get_row.return_value = None
        self.handle_event(self.vif)
        self.remove.assert_not_called()

    @ddt.data(None, {})
    def test_nic_without_a_vf_needs_no_row(self, profile):
        self.vif['profile'] = profile
        self.get_row.return_value = None
        self.handle_event(self.vif)
        self.assert_removed_under_the_lock()

    def test_instance_that_is_too_old_to_have_rows(self):
        self.get_row.return_value = None
        self.cached.append(self.vif)
        self.handle_event(self.vif)
        self.assert_removed_under_the_lock()

    def test_event_is_believed_if_the_conductor_fails(self):
        self.get_row.side_effect = test.TestingException
        self.handle_event(self.vif)
        self.assert_removed_under_the_lock()

    def test_error_in_the_background_is_logged(self):
        self.handle_event_while_locked()
        self.remove.side_effect = test.TestingException
        self.run_spawned()
        self.assertIn('Could not remove', self.stdlog.logger.output)

    @mock.patch('nova.compute.utils.notify_about_instance_action')
    @mock.patch('nova.network.neutron.get_client')
    def test_recheck_of_a_port_that_is_gone(self, get_client, notify):
        get_client.return_value.show_port.side_effect = (
            neutron_client_exc.PortNotFoundClient)
        error = self.assertRaises(
            exception.PortNotFound, deleted_ports.recheck,
            self.context, self.instance, 'host', self.vif, self.remove)
        get_client.assert_called_once_with(self.context, admin=True)
        notify.assert_called_once_with(
            self.context, self.instance, 'host', action='interface_attach',
            phase='error', exception=error)
        self.run_spawned()
        self.assert_removed_under_the_lock()
