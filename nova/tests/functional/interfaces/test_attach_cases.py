# SPDX-License-Identifier: Apache-2.0

import threading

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

    def assert_failed_cleanly(self, status, port, running=True):
        self.assertEqual(set(), self.traces(port) & {
            traces.LIVE_XML, traces.PERSISTENT_XML, traces.HOST_PLUG,
            traces.INFO_CACHE})
        self.assertEqual(404, status)
        self.assert_healthy(self.neighbour, running)

    def test_event_waits_for_the_hot_plug(self):
        """An unplug in the middle of it would fail a hybrid plug."""
        self.neutron.port_2 = dict(
            self.neutron.port_2,
            **{'binding:vif_details': {'ovs_hybrid_plug': True}})
        for by_port in (True, False):
            finish = self.hold_attach(
                self.neutron.add_port() if by_port else None,
                self.gate_at('plugged'))
            port = self.neutron.newest_port
            self.delete_port(port)
            self.assertIn(traces.HOST_PLUG, self.traces(port))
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

    def test_storm_of_events_starts_no_thread(self):
        port = self.neutron.add_port()
        self.boot(self.neutron.add_port())
        finish = self.hold_attach(port, self.threads.gate(
            self.manager.driver, 'attach_interface'))
        self.neutron.delete_port(port['id'])
        instance, before = self.instance(), threading.active_count()
        for _ in range(1000):
            self.manager._process_instance_vif_deleted_event(
                self.ctxt, instance.obj_clone(), port['id'])
        self.assertLessEqual(threading.active_count(), before + 2)
        finish()
        self.assertNotIn(traces.LIVE_XML, self.traces(port))

    def test_two_deleted_ports_are_detached_in_turn(self):
        first, second = self.neutron.add_port(), self.neutron.add_port()
        self.boot(first, second)
        for port in (first, second):
            self.delete_port_silently(port)
        for port in (first, second):
            self.detach(port)
        self.assertEqual([], self.domain().live.nics)
