# SPDX-License-Identifier: Apache-2.0

import errno
import pathlib
from unittest import mock

import ddt
from oslo_serialization import jsonutils

from nova import objects
from nova.scheduler.client import report
from nova.tests.fixtures import interface_traces as traces
from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.interfaces import test_attached_ports
from nova.tests.functional.interfaces import test_resources


@ddt.ddt
class CrashTest(test_resources.ResourcesBase):
    """The compute service dies. After a restart it has to converge."""

    def setUp(self):
        super().setUp()
        self.kept = self.qos_port(100, **self.sriov())
        self.boot(self.neighbour)
        self.attach(self.kept)

    def gate_at(self, step):
        manager = self.manager
        owner, name, after = {
            'cached': (manager.driver, 'attach_interface', False),
            'plugged': (libvirt_nics.Domain, 'attachDeviceFlags', False),
            'hot_plugged': (libvirt_nics.Domain, 'attachDeviceFlags', True),
            'attached': (manager.driver, 'attach_interface', True),

            'marked': (manager.driver, 'detach_interface', False),
            'half_detached': (libvirt_nics.Domain, 'detachDeviceFlags', True),
            'detached': (manager.driver, 'detach_interface', True),
            'request_dropped': (manager.rt, 'unclaim_pci_devices', False),
            'unclaimed': (manager.rt, 'unclaim_pci_devices', True),
            'released': (report.SchedulerReportClient, 'put', True),
            'row_deleted': (objects.VirtualInterface, 'destroy', True),
        }[step]
        return self.threads.gate(owner, name, after=after)

    def assert_converged(self, port):
        self.retry(times=4)
        self.assert_no_trace(port)
        self.assert_allocated(100)
        self.assert_pci_claims(1)
        self.assert_healthy(self.kept)

    @ddt.data('cached', 'plugged', 'hot_plugged', 'attached')
    def test_during_an_attach(self, step):
        port = self.qos_port(30, **self.sriov())
        self.hold_attach(port, self.gate_at(step))
        self.delete_port_silently(port)
        self.restart_host()
        self.sweep()
        self.approve(port)
        self.assert_converged(port)

    @ddt.data('marked', 'half_detached', 'detached', 'request_dropped',
              'unclaimed', 'released', 'row_deleted')
    def test_during_a_teardown(self, step):
        port = self.attach(self.qos_port(30, **self.sriov()))
        self.gate_at(step)
        self.delete_port(port)
        self.retry(times=2)
        self.assertEqual(1, self.threads.count_blocked())
        self.restart_host()
        self.assert_converged(port)

    def test_while_only_the_cache_has_the_vif(self):
        self.rules.expects_errors = True
        with mock.patch('nova.virt.vif_records.write_json',
                        side_effect=OSError(errno.ENOSPC, 'No space left')):
            port = self.attach(self.qos_port(30))
            self.retry()
            self.delete_port_silently(port)
            with mock.patch.object(
                    report.SchedulerReportClient, 'get', side_effect=OSError):
                self.approve(port)
                self.retry(times=2)
            self.kill_host()
        self.start_host('host1')
        self.sweep()
        self.approve(port)
        self.assert_converged(port)

    def test_during_the_detach_of_a_dead_port(self):
        port = self.attach(self.qos_port(30, **self.sriov()))
        gate = self.threads.gate(self.manager, '_deallocate_port_for_instance')
        self.detach(port)
        gate.wait()
        self.delete_port_silently(port)
        self.restart_host()
        self.assert_converged(port)

    def test_restart_plugs_a_port_whose_detach_had_all_but_ended(self):
        port = self.attach()
        self.gate_at('row_deleted')
        self.detach(port)
        self.assertEqual(1, self.threads.count_blocked())
        self.restart_host()
        self.assertIn(traces.HOST_PLUG, self.traces(port))
        self.sweep(times=2)
        self.delete_port(port)
        self.sweep()
        self.approve(port)
        self.assert_converged(port)


class BadRecordTest(test_attached_ports.TwoPortsBase):
    """Records are a help. Trouble with them must never do harm."""

    def test_bad_record_is_only_warned_about(self):
        self.rules.expects_errors = True
        path, = self.record_files(self.port)
        newer = dict(jsonutils.loads(path.read_text()), version=2, gone=True)
        for count, damage in enumerate((
            lambda: path.write_text('{"version": 1, "gone": true, "vi'),
            lambda: path.write_text(jsonutils.dumps(newer)),
            lambda: (path.unlink(), path.mkdir()),
        ), start=1):
            damage()
            self.restart_host()
            self.sweep(times=2)
            self.assertEqual(count, len(self.logged('WARNING', 'Ignoring')))
            self.assert_healthy(self.port)
        self.act('reboot', 'ACTIVE', type='HARD')

    def test_record_of_odd_shape_stops_no_sweep(self):
        old = self.attach()
        path, = self.record_files(old)
        self.delete_port_silently(old)
        self.refresh_cache()
        path.write_text(jsonutils.dumps({'version': 1, 'gone': False, 'vif': {
            'id': old['id'], 'address': old['mac_address'], 'type': 'ovs'}}))
        self.restart_host()
        self.delete_port_silently(self.port)
        self.sweep()
        self.approve(self.port, old)
        self.assert_only_the_port_is_gone()
        self.assert_no_trace(old)

    def test_hung_disk_holds_up_no_request(self):
        hung = self.threads.gate(pathlib.Path, 'write_text')
        self.attach()
        hung.wait()
        self.delete_port(self.port)
        self.assertNotIn(traces.LIVE_XML, self.traces(self.port))

    def test_full_disk_stops_no_boot_attach_or_teardown(self):
        self.rules.expects_errors = True
        with mock.patch('pathlib.Path.write_text',
                        side_effect=OSError(errno.ENOSPC, 'No space left')):
            self.boot(self.neutron.add_port())
            port = self.attach()
            self.neutron.delete_port(port['id'])
            self.refresh_cache()
            self.send_events()
            self.retry()
        self.assertEqual(1, len(self.logged('WARNING', 'No space left')))
        self.assert_no_trace(port)

    def move_port_unrecorded(self):
        """Give the port to another server, as if nothing kept records."""
        path, = self.record_files(self.port)
        stale = path.read_text()
        self.detach(self.port)
        self.former = self.server
        self.boot(self.port)
        self.record_files(self.port)[0].unlink()
        path.write_text(stale)
        self.restart_host()

    def test_stale_record_does_not_unplug_the_next_owner(self):
        self.move_port_unrecorded()
        self.delete_server(self.former)
        self.sweep(times=2)
        self.assert_healthy(self.port)

    def test_stale_record_of_a_detached_port_is_dropped(self):
        path, = self.record_files(self.port)
        stale = path.read_text()
        self.detach(self.port)
        path.write_text(stale)
        self.restart_host()
        self.sweep()
        self.assertEqual([], self.record_files(self.port))
        self.assertEqual([], self.logged('WARNING', self.port['id']))
