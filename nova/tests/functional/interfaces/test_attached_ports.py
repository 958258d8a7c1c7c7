# SPDX-License-Identifier: Apache-2.0

import itertools
from unittest import mock

import ddt
from oslo_concurrency import lockutils

from nova.compute import rpcapi
from nova import objects
from nova.scheduler.client import report
from nova.tests.fixtures import interface_traces as traces
from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.interfaces import base

MACVTAP = {
    'binding:vif_type': 'macvtap',
    'binding:vif_details': {'macvtap_source': 'eth1', 'macvtap_mode': 'bridge',
                            'physical_interface': 'eth1'}}
# Those that need a PCI device are tested with the other resources.
BINDINGS = [
    {'binding:vif_details': {'ovs_hybrid_plug': True}},
    {'binding:vif_type': 'vhostuser', 'binding:vif_details': {
        'vhostuser_ovs_plug': True, 'vhostuser_mode': 'server',
        'vhostuser_socket': '/run/openvswitch/socket'}},
    *({'binding:vif_type': vif_type} for vif_type in (
        'tap', 'midonet', 'iovisor', 'ivs', 'vrouter', 'agilio_ovs')),
    MACVTAP,
]


class TwoPortsBase(base.InterfaceTestBase):

    def setUp(self):
        super().setUp()
        self.neighbour = self.neutron.add_port()
        self.port = self.neutron.add_port()
        self.boot(self.neighbour, self.port)

    def assert_only_the_port_is_gone(self):
        self.retry(times=2)
        self.assert_no_trace(self.port)
        self.assert_healthy(self.neighbour)
        self.assertIn(traces.DEVICE_METADATA, self.traces(self.neighbour))


@ddt.ddt
class DeleteAttachedPortTest(TwoPortsBase):
    """An attached port is deleted, alone or beside other interface work."""

    def test_delete_leaves_no_trace(self):
        self.delete_port(self.port)
        self.assert_no_trace(self.port)
        self.assert_only_the_port_is_gone()
        self.assertEqual(1, len(self.logged(
            'INFO', 'Cleaned up after deleted port %s' % self.port['id'])))

    def test_nic_that_goes_under_the_collector_is_no_error(self):
        gate = self.threads.gate(libvirt_nics.Domain, 'detachDeviceFlags')
        self.delete_port_silently(self.port)
        self.approve(self.port)
        gate.wait()
        # Nova's handler of a late event does this.
        self.domain().persistent.nics.pop()
        gate.open()
        self.assert_only_the_port_is_gone()
        self.assertEqual(0, self.status()['counters']['attempts_failed'])

    def test_refresh_writes_the_port_back_after_the_event(self):
        listed = self.threads.gate(self.neutron, 'list_ports', after=True)
        refresh = self.in_background(self.refresh_cache)
        listed.wait()
        self.delete_port(self.port)
        listed.open()
        refresh.result()
        self.threads.settle()
        self.assert_only_the_port_is_gone()

    def test_each_vif_type(self):
        for binding in BINDINGS:
            port = self.attach(self.neutron.add_port(**binding))
            self.assertIn(traces.LIVE_XML, self.traces(port), binding)
            self.neutron.delete_port(port['id'])
            self.refresh_cache()
            self.send_events()
            self.retry()
            self.assert_no_trace(port, str(binding))
        self.assert_healthy(self.neighbour)

    @ddt.data('detach_interface', 'update_port')
    def test_delete_during_a_detach(self, before):
        self.port = self.attach()
        owner = {'detach_interface': self.manager.driver,
                 'update_port': self.neutron}[before]
        gate = self.threads.gate(owner, before)
        self.detach(self.port)
        gate.wait()
        self.delete_port(self.port)
        gate.open()
        self.threads.settle()
        self.assert_only_the_port_is_gone()

    def test_guest_that_refuses_is_asked_again(self):
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        self.assertLessEqual(
            {traces.LIVE_XML, traces.INFO_CACHE}, self.traces(self.port))

        self.domain().refuses_unplug = False
        self.retry()
        self.assert_only_the_port_is_gone()

    def test_failed_detach_does_not_lose_the_vif(self):
        port = self.attach(self.neutron.add_port(**MACVTAP))
        self.domain().refuses_unplug = True
        self.detach(port)
        self.domain().refuses_unplug = False
        self.neutron.delete_port(port['id'])
        self.refresh_cache()
        self.send_events()
        self.retry()
        self.assert_no_trace(port)

    def test_binding_that_has_failed_since_the_plug(self):
        self.neutron.rebind(self.port['id'], vif_type='binding_failed')
        self.refresh_cache()
        self.restart_host()
        self.delete_port(self.port)
        self.assert_only_the_port_is_gone()

    def test_nic_from_before_hybrid_plug_was_turned_on(self):
        self.neutron.rebind(
            self.port['id'], vif_details={'ovs_hybrid_plug': True})
        self.refresh_cache()
        self.restart_host()
        self.delete_port(self.port)
        self.assert_only_the_port_is_gone()

    def test_profile_with_a_pci_slot_from_an_earlier_use(self):
        port = self.attach(self.neutron.add_port(
            **{'binding:profile': {'pci_slot': '0000:81:00.1'}}))
        self.delete_port(port)
        self.assert_no_trace(port)

    def test_nic_from_a_binding_of_another_type(self):
        self.neutron.rebind(
            self.port['id'], vif_type='vhostuser',
            vif_details=BINDINGS[1]['binding:vif_details'])
        self.refresh_cache()
        self.restart_host()
        self.delete_port(self.port)
        self.assertIn(traces.ROW, self.traces(self.port))
        self.assert_only_the_port_is_gone()

    def test_removal_is_verified(self):
        with mock.patch.object(self.manager.driver, 'detach_interface'):
            self.delete_port(self.port)
        self.retry()
        self.assert_only_the_port_is_gone()

    def test_unreadable_domain_is_not_taken_for_an_empty_one(self):
        self.rules.expects_errors = True
        with mock.patch.object(libvirt_nics.Domain, 'XMLDesc',
                               side_effect=OSError('connection lost')):
            self.delete_port(self.port)
        self.retry()
        self.assert_only_the_port_is_gone()

    def test_event_for_a_detached_port_asks_nobody(self):
        self.assertEqual(200, self.request_attach())
        self.detach(self.neutron.newest_port)
        with mock.patch.object(self.neutron, 'show_port') as show_port:
            with mock.patch.object(report.SchedulerReportClient, 'get') as get:
                self.send_events()
        show_port.assert_not_called()
        get.assert_not_called()

    def test_port_with_no_allocation_needs_no_placement(self):
        with mock.patch.object(
                report.SchedulerReportClient, 'get', side_effect=OSError):
            self.delete_port(self.port)
        self.assert_only_the_port_is_gone()


class NeighbourTest(TwoPortsBase):
    """Deleting one port must not drop, bring back or delay another."""

    def hold_event(self):
        """Delete the port, and stall its event once nova-api has loaded."""
        self.neutron.delete_port(self.port['id'])
        loaded = self.threads.gate(
            rpcapi.ComputeAPI, 'external_instance_event')
        sent = self.in_background(self.send_events)
        loaded.wait()
        return lambda: (loaded.open(), sent.result())

    def test_stale_event_does_not_drop_a_new_port(self):
        deliver = self.hold_event()
        new = self.attach()
        deliver()
        self.assert_healthy(new)
        self.assert_only_the_port_is_gone()

    def test_stale_event_does_not_bring_back_a_detached_port(self):
        old = self.attach()
        deliver = self.hold_event()
        self.detach(old)
        deliver()
        self.assert_no_trace(old)
        self.assert_only_the_port_is_gone()

    def test_tag_of_a_volume_that_is_attached_meanwhile(self):
        """That saves the device metadata too, and sets no task state."""
        gate = self.threads.gate(self.manager.driver, 'may_have_vif')
        self.delete_port(self.port)
        gate.wait()
        instance = self.instance()
        instance.device_metadata = objects.InstanceDeviceMetadata(devices=[
            *instance.device_metadata.devices,
            objects.DiskMetadata(serial='volume', tags=['database'])])
        instance.save()
        gate.open()
        self.threads.settle()
        self.assertIn(['database'], [
            device.tags for device in self.instance().device_metadata.devices])
        self.assert_only_the_port_is_gone()

    def test_metadata_is_left_while_a_volume_attach_has_its_lock(self):
        with lockutils.lock(self.server['id']):
            self.delete_port(self.port)
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.assertIn(traces.DEVICE_METADATA, self.traces(self.port))
        self.retry()
        self.assert_only_the_port_is_gone()

    def test_hard_reboot_during_an_attach_unplugs_nothing_of_it(self):
        new = self.neutron.add_port()
        starting = self.threads.gate(self.manager, '_attach_interface')
        rebooting = self.threads.gate(self.manager.driver, 'reboot')
        plugged = self.threads.gate(
            self.manager.driver.vif_driver, 'plug', after=True,
            when=lambda instance, vif: vif['id'] == new['id'])
        status = self.in_background(self.request_attach, new)
        starting.wait()
        self.act('reboot', type='HARD')
        rebooting.wait()
        starting.open()
        plugged.wait()
        rebooting.open()
        self.wait_for_status('ACTIVE')
        # A real handle of a domain is only a UUID, and so finds the new one.
        attach = self.domain().attachDeviceFlags
        with mock.patch.object(libvirt_nics.Domain, 'attachDeviceFlags',
                               lambda domain, xml, flags: attach(xml, 3)):
            plugged.open()
            self.assertEqual(200, status.result())
        self.retry()
        self.assertLessEqual(
            {traces.LIVE_XML, traces.HOST_PLUG}, self.traces(new))

    def test_slow_attach_delays_neither_a_removal_nor_another_attach(self):
        slow = self.neutron.add_port()
        finish = self.hold_attach(slow, self.threads.gate(
            self.manager.driver, 'attach_interface'))
        self.delete_port(self.port)
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        new = self.attach()
        self.assertEqual(200, finish())
        self.assert_healthy(slow)
        self.assert_healthy(new)
        self.assert_only_the_port_is_gone()


class SavedMetadataTest(TwoPortsBase):

    def test_clean_up_does_not_list_a_hot_plugged_port(self):
        """Nova's detach of that port would never take it off again."""
        dead, living = self.attach(), self.attach()
        self.delete_port(dead)
        self.assert_no_trace(dead)
        self.detach(living)
        self.assertNotIn(traces.DOMAIN_METADATA, self.traces(living))


class SameMACTest(TwoPortsBase):
    """A new port gets the MAC of a deleted one. Libvirt detaches by MAC."""

    def successor(self, **binding):
        return self.neutron.add_port(
            mac_address=self.port['mac_address'], **binding)

    def test_late_event_does_not_hit_the_successor(self):
        self.neutron.delete_port(self.port['id'])
        new = self.attach(self.successor())
        self.send_events()
        self.assert_only_the_port_is_gone()
        self.assert_healthy(new)
        self.detach(new)
        self.assertNotIn(traces.LIVE_XML, self.traces(new))

    def test_nic_that_may_be_the_successors_is_spared(self):
        self.port = self.attach(self.neutron.add_port(**MACVTAP))
        self.neutron.delete_port(self.port['id'])
        new = self.attach(self.successor(**MACVTAP))
        self.send_events()
        self.retry(times=2)
        self.assertNotIn(traces.ROW, self.traces(self.port))
        self.assertIn(traces.LIVE_XML, self.traces(new))

    def test_attach_goes_on_while_the_guest_keeps_the_dead_nic(self):
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        new = self.attach(self.successor())
        self.domain().refuses_unplug = False
        self.retry(times=2)
        self.assert_healthy(new)
        self.assert_only_the_port_is_gone()

    def test_stalled_attach_of_the_dead_port_yields(self):
        self.port = self.neutron.add_port()
        finish = self.hold_attach(self.port, self.threads.gate(
            self.manager.network_api, 'allocate_for_instance', after=True))
        self.delete_port_silently(self.port)
        new = self.attach(self.successor())
        # The driver's own detach fails, as it cannot tell the two NICs apart.
        self.assertEqual(500, finish())
        self.assert_only_the_port_is_gone()
        self.assert_healthy(new)


class DoubtfulNeutronTest(TwoPortsBase):
    """Only PortNotFoundClient means that a port is gone."""

    def test_empty_listing_removes_no_nic(self):
        port = self.neutron.add_port()
        self.neutron.unlisted = set(self.neutron._ports)
        self.assertEqual(500, self.request_attach(port))
        self.retry()
        for healthy, place in itertools.product(
                (self.port, self.neighbour),
                (traces.LIVE_XML, traces.HOST_PLUG, traces.ROW)):
            self.assertIn(place, self.traces(healthy))

    def test_second_attach_of_a_hidden_port_removes_no_nic(self):
        finish = self.hold_attach(self.port, self.threads.gate(
            self.manager.network_api, 'create_resource_requests'))
        self.neutron.grants_admin = False
        self.assertEqual(404, finish())
        self.assert_healthy(self.port)
