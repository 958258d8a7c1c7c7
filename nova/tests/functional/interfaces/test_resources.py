# SPDX-License-Identifier: Apache-2.0

from unittest import mock

import ddt
import fixtures
from neutronclient.common import exceptions as neutron_client_exc
from oslo_serialization import jsonutils
from oslo_utils import uuidutils

from nova.compute import rpcapi
from nova.db.main import api as db
from nova import objects
from nova.scheduler.client import report
from nova.tests.fixtures import interface_traces as traces
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.interfaces import base

BANDWIDTH = 'NET_BW_EGR_KILOBIT_PER_SEC'
PACKET_RATE = 'NET_PACKET_RATE_KILOPACKET_PER_SEC'


def _name_parent(device, fields, update=objects.PciDevice.update_device):
    update(device, dict(fields, parent_ifname='eth0'))


class ResourcesBase(base.InterfaceTestBase):
    """A host with SR-IOV and one provider of bandwidth and packet rate."""

    def setUp(self):
        self.allow_pci_devices([
            jsonutils.dumps({'vendor_id': fakelibvirt.PCI_VEND_ID,
                             'product_id': product,
                             'physical_network': 'physnet2'})
            for product in (fakelibvirt.PF_PROD_ID, fakelibvirt.VF_PROD_ID)])
        # A port with bandwidth needs a VF of its provider's interface.
        self.useFixture(fixtures.MockPatchObject(
            objects.PciDevice, 'update_device', _name_parent))
        super().setUp()
        self.provider = uuidutils.generate_uuid()
        self.placement.post('/resource_providers', version='1.20', body={
            'name': 'host1:agent:eth0',
            'uuid': self.provider,
            'parent_provider_uuid': self.compute_rp_uuids['host1']})
        for resource_class in (BANDWIDTH, PACKET_RATE):
            self._set_inventory(self.provider, {
                'resource_class': resource_class, 'total': 10000})
        self.neighbour = self.neutron.add_port()

    def allow_pci_devices(self, specs):
        # The option got its present name in Nova 26.
        name = ('device_spec' if 'device_spec' in base.CONF.pci
                else 'passthrough_whitelist')
        self.flags(**{name: specs}, group='pci')

    def pci_devices(self):
        return fakelibvirt.HostPCIDevicesInfo(num_pfs=2, num_vfs=4)

    def qos_port(self, amount, **attributes):
        if self.neutron.has_request_groups:
            groups = [{'id': uuidutils.generate_uuid(), 'required': [],
                       'resources': {rc: amount}}
                      for rc in (BANDWIDTH, PACKET_RATE)]
            request = {'request_groups': groups}
        else:
            request = {'resources': {BANDWIDTH: amount}, 'required': []}
        return self.neutron.add_port(resource_request=request, **attributes)

    def sriov(self, vnic_type='direct', vif_type='hw_veb', **attributes):
        return {
            'network_id': self.neutron.network_2['id'],
            'binding:vnic_type': vnic_type, 'binding:vif_type': vif_type,
            'binding:vif_details': {'vlan': 100, 'profileid': 'profile'},
            **attributes}

    def assert_allocated(self, amount):
        expected = {BANDWIDTH: amount, PACKET_RATE: 0}
        if self.neutron.has_request_groups:
            expected[PACKET_RATE] = amount
        self.assertEqual(expected, self._get_provider_usages(self.provider))
        self.assertIn(self.compute_rp_uuids['host1'],
                      self._get_allocations_by_server_uuid(self.server['id']))

    def assert_comes_to(self, amount):
        """A surplus is released once it has been seen twice."""
        self.retry(times=3)
        self.assert_allocated(amount)

    def held_pci_devices(self):
        # Not get_by_instance_uuid(), which omits those that are only claimed.
        return objects.Instance.get_by_uuid(
            self.ctxt, self.server['id'],
            expected_attrs=['pci_devices']).pci_devices

    def assert_pci_claims(self, count):
        self.assertEqual(count, len(self.instance().pci_requests.requests))
        self.assertEqual(count, len(self.held_pci_devices()))


@ddt.ddt
class AllocationTest(ResourcesBase):
    """A deleted port's bandwidth is released: once, and nobody else's."""

    def setUp(self):
        super().setUp()
        self.boot(self.neighbour)

    def attach_two(self):
        self.kept = self.attach(self.qos_port(100))
        self.port = self.attach(self.qos_port(30))
        self.assert_allocated(130)

    @ddt.data(False, True)
    def test_ports_on_one_provider(self, has_request_groups):
        self.neutron.has_request_groups = has_request_groups
        # Have the extensions listed again.
        self.manager.network_api.last_neutron_extension_sync = None
        self.attach_two()
        self.neutron.delete_port(self.port['id'])
        event, = self.neutron.events
        self.send_events()
        self.assert_comes_to(100)
        self.send_events(event)
        self.assert_comes_to(100)
        self.delete_port(self.kept)
        self.assert_comes_to(0)

    def test_attach_in_flight_keeps_its_share(self):
        self.attach_two()
        finish = self.hold_attach(self.qos_port(7), self.threads.gate(
            self.manager.network_api, 'allocate_for_instance'))
        self.delete_port(self.port)
        self.retry(times=3)
        self.assertEqual(200, finish())
        self.assert_comes_to(107)

    def test_delete_during_a_detach_with_no_event(self):
        self.attach_two()
        gate = self.threads.gate(self.manager.driver, 'detach_interface')
        self.detach(self.port)
        gate.wait()
        self.delete_port_silently(self.port)
        gate.open()
        self.threads.settle()
        self.assert_comes_to(100)

    def test_delete_after_the_detach_has_read_the_request(self):
        self.attach_two()
        gate = self.threads.gate(self.neutron, 'update_port')
        self.detach(self.port)
        gate.wait()
        self.delete_port(self.port)
        gate.open()
        self.threads.settle()
        self.assert_allocated(100)
        self.assert_no_trace(self.port)

    def test_disowned_neighbour_keeps_its_share(self):
        self.attach_two()
        self.neutron.disown(self.kept['id'])
        self.refresh_cache()
        self.delete_port(self.port)
        self.assert_comes_to(100)

    def test_neighbour_that_names_another_provider_keeps_its_share(self):
        self.attach_two()
        self.neutron.rebind(self.kept['id'], profile={
            'allocation': uuidutils.generate_uuid()})
        self.delete_port(self.port)
        self.assert_comes_to(100)

    def hide_resource_requests(self):
        """Answer as to a service account, which does see binding:host_id."""
        real = self.neutron.list_ports

        def list_ports(*args, **kwargs):
            answer = real(*args, **kwargs)
            for port in answer['ports']:
                port.pop('resource_request', None)
            return answer

        return mock.patch.object(self.neutron, 'list_ports', list_ports)

    def test_ordinary_detach_while_resource_requests_are_hidden(self):
        self.attach_two()
        self.assertEqual(200, self.request_attach())
        with self.hide_resource_requests():
            self.detach(self.neutron.newest_port)
            self.send_events()
            self.assert_comes_to(130)

    def test_delete_while_resource_requests_are_hidden(self):
        self.attach_two()
        with self.hide_resource_requests():
            self.delete_port(self.port)
            self.assert_comes_to(130)
        self.sweep(times=2)
        self.assert_allocated(100)

    @ddt.data(0, 30)
    def test_qos_raise_in_flight(self, amount):
        """Neutron writes to placement first, and commits the port after."""
        kept = self.attach(self.qos_port(100))
        port = self.attach(self.qos_port(amount) if amount else None)
        placement = self.manager.reportclient
        consumer = placement.get_allocs_for_consumer(
            self.ctxt, self.server['id'])
        consumer['allocations'][self.provider]['resources'][BANDWIDTH] += 400
        placement.put_allocations(self.ctxt, self.server['id'], consumer)
        self.delete_port(port)
        request = self.neutron._ports[kept['id']]['resource_request']
        request['resources'][BANDWIDTH] = 500
        self.retry()
        self.assert_comes_to(500)

    def test_qos_raise_between_the_two_reads(self):
        self.attach_two()
        placement = self.manager.reportclient
        read = self.threads.gate(
            report.SchedulerReportClient, 'get', after=True)
        self.delete_port(self.port)
        placement.add_resources_to_instance_allocation(
            self.ctxt, self.server['id'],
            {self.provider: {'resources': {BANDWIDTH: 400}}})
        request = self.neutron._ports[self.kept['id']]['resource_request']
        request['resources'][BANDWIDTH] = 500
        read.open()
        self.threads.settle()
        self.retry()
        self.assert_comes_to(500)

    def test_neighbour_that_a_restore_has_lost_keeps_its_share(self):
        self.attach_two()
        self.sweep()
        bring_back = self.neutron.lose(self.kept['id'])
        self.delete_port(self.port)
        self.assert_comes_to(130)
        bring_back()
        self.sweep(times=2)
        self.assert_comes_to(100)

    def test_two_ports_are_deleted_at_once(self):
        self.attach_two()
        self.neutron.delete_port(self.kept['id'])
        self.delete_port(self.port)
        self.assert_comes_to(0)
        self.assert_no_trace(self.kept)
        self.assert_no_trace(self.port)

    def test_former_server_gives_back_its_share_of_a_port_that_moved(self):
        """Its detach could not release it, and the port is deleted later."""
        port, former = self.attach(self.qos_port(30)), self.server
        with mock.patch.object(
                report.SchedulerReportClient, 'put', side_effect=OSError):
            self.detach(port)
        self.boot(self.neutron.add_port())
        self.attach(port)
        self.sweep()
        self.assert_healthy(port)
        self.assert_allocated(60)
        self.delete_port(port)
        self.assert_comes_to(0)
        self.assert_no_trace(port)
        self.server = former
        self.assert_no_trace(port)

    def test_old_row_of_another_port_does_not_keep_the_share(self):
        self.attach_two()
        objects.VirtualInterface(
            self.ctxt, uuid=uuidutils.generate_uuid(), tag=None,
            address='fa:16:3e:01:00:01', instance_uuid=self.server['id'],
        ).create()
        self.sweep()
        self.delete_port(self.port)
        self.assert_comes_to(100)

    def test_hung_placement_delays_no_attach(self):
        self.attach_two()
        hung = self.threads.gate(report.SchedulerReportClient, 'get')
        self.delete_port(self.port)
        hung.wait()
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))
        self.assert_healthy(self.attach())

    def test_nothing_is_released_while_neutron_is_in_doubt(self):
        self.attach_two()
        self.neutron.delete_port(self.port['id'])
        for doubt in ({'error': neutron_client_exc.ServiceUnavailable()},
                      {'grants_admin': False}, {'is_another_cloud': True}):
            with mock.patch.multiple(self.neutron, **doubt):
                self.send_events()
                for _ in range(4):
                    self.retry()
            self.assert_allocated(130)
        self.sweep(times=3)
        self.assert_allocated(100)
        self.assert_no_trace(self.port)


@ddt.ddt
class PCITest(ResourcesBase):
    """A deleted port's VF is freed, but not before the guest lets go."""

    def setUp(self):
        super().setUp()
        self.kept = self.neutron.add_port(**self.sriov())
        self.boot(self.neighbour, self.kept)

    def test_each_vif_type(self):
        for types in (('direct', 'hw_veb'), ('macvtap', 'hw_veb'),
                      ('direct', 'ovs'), ('direct', '802.1qbh'),
                      ('direct', 'ib_hostdev'),
                      ('direct-physical', 'hostdev_physical')):
            port = self.attach(self.neutron.add_port(**self.sriov(*types)))
            self.assertIn(traces.LIVE_XML, self.traces(port), types)
            self.assert_pci_claims(2)
            self.delete_port(port)
            self.assert_no_trace(port, str(types))
            self.assert_pci_claims(1)
        self.assert_healthy(self.kept)

    @ddt.data('allocate_for_instance', 'attach_interface')
    def test_delete_during_the_attach_with_no_event(self, before):
        owner = (self.manager.driver if before == 'attach_interface'
                 else self.manager.network_api)
        port = self.qos_port(30, **self.sriov())
        finish = self.hold_attach(port, self.threads.gate(owner, before))
        self.assert_allocated(30)
        self.delete_port_silently(port)
        self.assertEqual(404, finish())
        self.assert_comes_to(0)
        self.assert_pci_claims(1)
        self.assert_no_trace(port)
        self.assert_healthy(self.kept)

    def test_suspend_right_after_the_teardown_had_to_wait(self):
        gate = self.threads.gate(self.manager.driver, 'pause')
        self.act('pause')
        gate.wait()
        self.delete_port(self.kept)
        gate.open()
        self.wait_for_status('PAUSED')
        self.act('unpause', 'ACTIVE')
        self.act('suspend', 'SUSPENDED')
        self.act('resume', 'ACTIVE')
        self.retry()
        self.assert_no_trace(self.kept)
        self.assert_pci_claims(0)

    def test_vf_is_freed_while_placement_is_down(self):
        self.rules.expects_errors = True
        port = self.attach(self.qos_port(30, **self.sriov()))
        with mock.patch.object(
                report.SchedulerReportClient, 'get', side_effect=OSError):
            self.delete_port(port)
        self.assertEqual({traces.RECORD}, self.traces(port))
        self.assert_pci_claims(1)

    def test_request_stays_while_another_host_has_a_claim_for_it(self):
        """An aborted move leaves that claim, and the next allocates it."""
        device, = self.held_pci_devices()
        claim = {'dev_id': 'elsewhere', 'vendor_id': '8086', 'label': 'label',
                 'product_id': '1515', 'dev_type': 'type-VF',
                 'status': 'claimed', 'request_id': device.request_id,
                 'instance_uuid': self.server['id'], 'extra_info': '{}'}
        other_node = device.compute_node_id + 1
        claim.update(compute_node_id=other_node, address='0000:99:00.1')
        db.pci_device_update(self.ctxt, other_node, '0000:99:00.1', claim)
        self.delete_port(self.kept)
        self.retry()
        self.assert_pci_claims(1)
        self.act('reboot', 'ACTIVE', type='HARD')

        db.pci_device_destroy(self.ctxt, other_node, '0000:99:00.1')
        self.retry(times=2)
        self.assert_pci_claims(0)
        self.assert_no_trace(self.kept)

    def test_suspend_takes_out_a_vf_that_the_guest_had_refused(self):
        self.domain().refuses_unplug = True
        self.delete_port(self.kept)
        self.retry()
        self.domain().refuses_unplug = False
        self.act('suspend', 'SUSPENDED')
        self.act('resume', 'ACTIVE')
        self.retry(times=2)
        self.assert_no_trace(self.kept)

    def test_vf_that_the_port_no_longer_has_is_not_unplugged(self):
        """A resize on this host has swapped it, and another guest has it."""
        self.neutron.rebind(self.kept['id'], profile={
            'pci_slot': '0000:81:07.7', 'physical_network': 'physnet2'})
        self.refresh_cache()
        self.restart_host()
        self.delete_port_silently(self.kept)
        self.act('reboot', 'ACTIVE', type='HARD')
        with mock.patch.object(self.manager.driver.vif_driver, 'unplug') as vf:
            self.approve(self.kept)
        vf.assert_not_called()
        self.assert_pci_claims(0)

    def test_vf_whose_claim_was_lost(self):
        for device in self.held_pci_devices():
            self.manager.rt.unclaim_pci_devices(
                self.ctxt, device, self.instance())
        self.delete_port(self.kept)
        self.assert_no_trace(self.kept)

    def test_vf_stays_claimed_while_the_guest_holds_it(self):
        port = self.attach(self.neutron.add_port(**self.sriov()))
        self.domain().refuses_unplug = True
        self.delete_port(port)
        self.assert_pci_claims(2)
        self.domain().refuses_unplug = False
        self.retry(times=2)
        self.assert_pci_claims(1)

    def test_attach_in_flight_keeps_its_vf_and_revives_no_request(self):
        port = self.attach(self.neutron.add_port(**self.sriov()))
        new = self.neutron.add_port(**self.sriov())
        finish = self.hold_attach(new, self.threads.gate(
            self.manager.network_api, 'allocate_for_instance'))
        self.delete_port(port)
        self.retry()
        self.assertEqual(200, finish())
        self.assert_no_trace(port)
        self.assert_healthy(new)
        self.assert_pci_claims(2)

    def test_event_that_comes_after_the_collector_spares_the_next_user(self):
        port = self.attach(self.neutron.add_port(**self.sriov()))
        self.sweep()
        self.neutron.delete_port(port['id'])
        late = self.threads.gate(rpcapi.ComputeAPI, 'external_instance_event')
        sent = self.in_background(self.send_events)
        late.wait()
        self.approve(port)
        self.assert_pci_claims(1)
        with mock.patch.object(self.manager.driver.vif_driver, 'unplug') as vf:
            late.open()
            sent.result()
        vf.assert_not_called()

    def test_repeated_teardown_spares_the_next_user_of_the_vf(self):
        self.rules.expects_errors = True
        port = self.attach(self.neutron.add_port(**self.sriov(
            'direct-physical', 'hostdev_physical')))
        real = self.manager.rt.unclaim_pci_devices

        def fail_afterwards(*args):
            real(*args)
            raise OSError()

        with mock.patch.object(
                self.manager.rt, 'unclaim_pci_devices', fail_afterwards):
            self.delete_port(port)
        self.assertEqual(1, len(self.held_pci_devices()))
        # There is only the one free PF.
        self.attach(self.neutron.add_port(**self.sriov(
            'direct-physical', 'hostdev_physical')))
        self.retry()
        self.assertNotIn(traces.RECORD, self.traces(port))
        self.assertEqual(3, len(self.domain().live.nics))
        self.assert_pci_claims(2)
