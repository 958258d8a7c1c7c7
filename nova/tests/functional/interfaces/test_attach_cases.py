# SPDX-License-Identifier: Apache-2.0

from nova.compute import rpcapi
from nova.tests.fixtures import interface_traces as traces
from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.interfaces import base


class AttachCasesTest(base.InterfaceTestBase):
    """A port is deleted while Nova attaches it.

    An attach binds the port, writes the info cache and then hot-plugs the
    NIC. The handler of network-vif-deleted looked only in the cache, and ran
    at any point of that, so the guest could be left with a NIC that no API
    shows or removes.
    """

    def setUp(self):
        super().setUp()
        self.neighbour = self.neutron.add_port()
        self.boot(self.neighbour)

    def gate_at(self, stage):
        api, driver = self.manager.network_api, self.manager.driver
        owner, name, after = {
            'start': (api, 'create_resource_requests', False),
            'claimed': (api, 'allocate_for_instance', False),
            'binding': (self.neutron, 'update_port', False),
            'bound': (self.neutron, 'update_port', True),
            'listed': (self.neutron, 'list_ports', True),
            'cached': (driver, 'attach_interface', False),
            'plugged': (libvirt_nics.Domain, 'attachDeviceFlags', False),
            'attached': (driver, 'attach_interface', True),
        }[stage]
        return self.threads.gate(owner, name, after=after)

    def assert_no_nic(self, port):
        self.assertEqual(set(), self.traces(port) & {
            traces.LIVE_XML, traces.PERSISTENT_XML, traces.HOST_PLUG,
            traces.INFO_CACHE})

    def assert_failed_cleanly(self, status, port, running=True):
        self.assert_no_nic(port)
        self.assertEqual(404, status)
        self.assert_healthy(self.neighbour, running)

    def test_event_waits_for_the_hot_plug(self):
        """An unplug in the middle of it would fail a hybrid plug."""
        self.neutron.port_2 = dict(
            self.neutron.port_2,
            **{'binding:vif_details': {'ovs_hybrid_plug': True}})
        port = self.neutron.add_port()
        finish = self.hold_attach(port, self.gate_at('plugged'))
        self.delete_port(port)
        self.assertIn(traces.HOST_PLUG, self.traces(port))
        self.assert_failed_cleanly(finish(), port)

    def test_case_a_in_an_attach_by_network(self):
        finish = self.hold_attach(None, self.gate_at('cached'))
        port = self.neutron.newest_port
        self.delete_port(port)
        self.assert_failed_cleanly(finish(), port)

    def test_case_a_event_is_handled_before_the_driver_attaches(self):
        port = self.neutron.add_port()
        finish = self.hold_attach(port, self.gate_at('cached'))
        self.delete_port(port)
        self.assert_failed_cleanly(finish(), port)

    def test_case_b_event_carries_an_instance_from_before_the_attach(self):
        port = self.neutron.add_port()
        finish = self.hold_attach(port, self.gate_at('listed'))
        self.neutron.delete_port(port['id'])
        loaded = self.threads.gate(
            rpcapi.ComputeAPI, 'external_instance_event')
        sent = self.in_background(self.send_events)
        loaded.wait()
        status = finish()
        loaded.open()
        sent.result()
        self.assert_failed_cleanly(status, port)

    def test_case_c_refresh_drops_the_vif_before_the_event(self):
        port = self.neutron.add_port()
        finish = self.hold_attach(port, self.gate_at('attached'))
        self.neutron.delete_port(port['id'])
        self.refresh_cache()
        status = finish()
        self.send_events()
        self.assert_failed_cleanly(status, port)

    def test_event_of_a_port_that_nova_deletes_in_a_detach(self):
        self.assertEqual(200, self.request_attach())
        port = self.neutron.newest_port
        deleted = self.threads.gate(self.neutron, 'delete_port', after=True)
        self.detach(port)
        deleted.wait()
        self.send_events()
        # The gate holds the detach, and the detach's lock holds the event.
        self.assertEqual(2, self.threads.count_blocked())
        deleted.open()
        self.assert_no_nic(port)
        self.assert_healthy(self.neighbour)

    def test_delete_beside_the_attach_of_another_port(self):
        dead, healthy = self.attach(), self.neutron.add_port()
        slow_guest = self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.delete_port(dead)
        slow_guest.wait()
        self.attach(healthy)
        slow_guest.open()
        self.assert_no_nic(dead)
        self.assertLessEqual(
            {traces.LIVE_XML, traces.HOST_PLUG, traces.INFO_CACHE},
            self.traces(healthy))

    def test_case_c_with_no_attach_running(self):
        self.stub_out('nova.privsep.linux_net.device_exists',
                      lambda name: name == 'br-int')
        for details in ({}, {'ovs_hybrid_plug': True}):
            port = self.attach(
                self.neutron.add_port(**{'binding:vif_details': details}))
            self.neutron.delete_port(port['id'])
            self.refresh_cache()
            self.assertIn(traces.LIVE_XML, self.traces(port))
            self.send_events()
            self.assert_no_nic(port)
        self.assert_healthy(self.neighbour)

    def test_detach_of_a_port_whose_event_was_lost(self):
        port = self.attach()
        self.delete_port_silently(port)
        self.detach(port)
        self.assert_no_nic(port)
        self.assertNotIn(traces.ROW, self.traces(port))
        self.assert_healthy(self.neighbour)


class TwoDeletedPortsTest(base.InterfaceTestBase):

    def test_two_events_in_one_batch_with_a_refresh_between(self):
        first, second = self.neutron.add_port(), self.neutron.add_port()
        self.boot(first, second)
        slow_guest = self.threads.gate(self.domain(), 'detachDeviceFlags')
        self.neutron.delete_port(first['id'])
        self.delete_port(second)
        self.refresh_cache()
        slow_guest.open()
        self.threads.settle()
        self.assertEqual([], self.domain().live.nics)

    def test_second_event_of_a_batch_does_not_bring_back_the_first_port(self):
        first, second = self.neutron.add_port(), self.neutron.add_port()
        self.boot(first, second)
        self.neutron.delete_port(first['id'])
        self.delete_port(second)
        # Only the collector cleans the persistent definition's metadata.
        self.assertEqual([], self.domain().live.metadata.findall('.//{*}port'))
