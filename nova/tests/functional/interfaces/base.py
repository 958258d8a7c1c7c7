# SPDX-License-Identifier: Apache-2.0

"""A cloud of real Nova services in which ports can be deleted at any time."""

from concurrent import futures
import os
import pathlib
import sqlite3
import threading
from unittest import mock

import fixtures
from oslo_serialization import jsonutils

import nova.conf
from nova import context
from nova.db.api import api as api_db_api
from nova.db.main import api as main_db_api
from nova.network import model as network_model
from nova import objects
from nova.tests.fixtures import gates
from nova.tests.fixtures import interface_rules
from nova.tests.fixtures import interface_traces as traces
from nova.tests.fixtures import libvirt_nics
from nova.tests.fixtures import neutron_ports
from nova.tests.functional.libvirt import base

CONF = nova.conf.CONF


class InterfaceTestBase(base.ServersTestBase):

    ADMIN_API = True
    CAST_AS_CALL = False
    microversion = '2.87'

    def setUp(self):
        super().setUp()
        self.flags(state_path=self.useFixture(fixtures.TempDir()).path)
        self.ctxt = context.get_admin_context()
        self.neutron = self.useFixture(neutron_ports.NeutronPortsFixture(self))
        self.hypervisors = self.useFixture(
            libvirt_nics.LibvirtNICsFixture(self.neutron.port_plugged))
        self.threads = self.useFixture(gates.ThreadsFixture())
        self.clock = self.useFixture(interface_rules.ClockFixture())
        self.rules = self.useFixture(
            interface_rules.RulesFixture(self.neutron))
        self.neutron_api = self.api_fixture.alternative_admin_api
        self.neutron_api.roles = ['admin', 'service']
        self._keep_databases_open()
        self._stub_disks()
        self.start_host('host1')
        self.addCleanup(self.threads.finish)

    def _keep_databases_open(self):
        # With native threads they are files. SQLite locks such a file when
        # its last connection closes, which fails a write in another thread.
        for engine in (api_db_api.get_engine(), main_db_api.get_engine()):
            if engine.url.database:
                connection = sqlite3.connect(engine.url.database)
                connection.execute('SELECT 1 FROM sqlite_master').fetchall()
                self.addCleanup(connection.close)

    def _stub_disks(self):
        for name, result in (('_create_images_and_backing', None),
                             ('_get_instance_disk_info', []),
                             ('_is_path_shared_with', True),
                             ('delete_instance_files', True),
                             ('snapshot', None)):
            self.useFixture(fixtures.MockPatch(
                'nova.virt.libvirt.LibvirtDriver.' + name,
                return_value=result))

    # Hosts

    def pci_devices(self):
        return None

    def start_host(self, host):
        if host not in self.hypervisors.hosts:
            self.hypervisors.add_host(host, self._get_connection(
                pci_info=self.pci_devices(), hostname=host))
        connection = self.hypervisors.hosts[host]
        with mock.patch.object(
                self, '_get_connection', return_value=connection):
            self.start_compute(host)
        # The hosts share one configuration, so it may name none of them.
        self.flags(host='nowhere')

    def kill_host(self, host='host1'):
        """End a compute service. Threads that are held by gates stay so."""
        self.threads.settle()
        service = self.computes.pop(host)
        del self.compute_rp_uuids[host]
        for server in (service.rpcserver,
                       vars(service).get('rpcserver_alt')):
            if server:
                server.stop()
        if hasattr(service.manager, 'interfaces'):
            # Nova's fixture shuts it down after the test. Its last status
            # would then be written at the same time as its successor's.
            service.manager.interfaces.stop = lambda: None
        self.threads.forget_locks()

    def restart_host(self, host='host1'):
        self.kill_host(host)
        self.start_host(host)
        self.threads.settle()

    @property
    def manager(self):
        return self.computes['host1'].manager

    def wake_collectors(self):
        # One host at a time: being in one process, they share their locks.
        for service in list(self.computes.values()):
            if hasattr(service.manager, 'interfaces'):
                service.manager.interfaces.wake()
            self.threads.settle()

    def retry(self, times=1):
        """Let ten seconds pass, each time."""
        for _ in range(times):
            self.clock.now += 10
            self.wake_collectors()

    def start_sweep(self):
        for host in self.computes:
            self.path('', host).mkdir(parents=True, exist_ok=True)
            self.path('sweep-now', host).touch()
        self.wake_collectors()

    def sweep(self, times=1):
        """Let five minutes pass, each time."""
        for _ in range(times):
            self.clock.now += 300
            self.start_sweep()
            self.retry()

    # The operator

    def path(self, name, host='host1'):
        return pathlib.Path(CONF.state_path, 'vifs', host, name)

    def status(self, host='host1'):
        self.threads.settle()
        return jsonutils.loads(self.path('status.json', host).read_text())

    def causes(self, host='host1'):
        return {entry['port']: entry['cause']
                for entry in self.status(host)['pending']}

    def order(self, name, host='host1', **content):
        self.path(name, host).write_text(
            jsonutils.dumps(dict(content, version=1)))
        self.retry(times=2)

    def approve(self, *ports, host='host1'):
        self.order('approve.json', host, deleted=[p['id'] for p in ports])

    # Servers

    def start_boot(self, *ports, host='host1'):
        server = self._build_server(
            image_uuid='155d900f-4e14-4e4c-a73d-069cbf4541e6', flavor_id='1',
            networks=[{'port': port['id'], 'tag': port['id'][:8]}
                      for port in ports] or 'none')
        server['host'] = host
        self.server = self.api.post_server({'server': server})
        os.makedirs(os.path.join(CONF.instances_path, self.server['id']),
                    exist_ok=True)
        return self.server

    def boot(self, *ports, host='host1'):
        """Boot the server that the other helpers then act on."""
        self.start_boot(*ports, host=host)
        self.wait_for_status('ACTIVE')
        return self.server

    def wait_for_status(self, *statuses):
        def is_over():
            self.server = self.api.get_server(self.server['id'])
            return (self.server['status'] in (*statuses, 'ERROR') and
                    not self.server['OS-EXT-STS:task_state'])

        gates.wait_for(is_over, 'the server to be %s' % (statuses,), 0.15)
        self.assertIn(self.server['status'], statuses,
                      self.server.get('fault'))

    def act(self, action, status=None, **arguments):
        self.api.post_server_action(
            self.server['id'], {action: arguments or None})
        if status:
            self.wait_for_status(status)

    def wait_until_deleted(self, server):
        gates.wait_for(
            lambda: self.api.api_get(
                '/servers/%s' % server['id'],
                check_response_status=[200, 404]).status == 404,
            'the server to be deleted', 0.15)

    def delete_server(self, server):
        self.api.delete_server(server['id'])
        self.wait_until_deleted(server)

    def instance(self):
        return objects.Instance.get_by_uuid(
            self.ctxt, self.server['id'], expected_attrs=['info_cache'])

    def domain(self, host='host1'):
        return self.hypervisors.hosts[host].lookupByUUIDString(
            self.server['id'])

    def switch(self, host='host1'):
        return self.hypervisors.hosts[host].switch

    # Interfaces

    def in_background(self, function, *args):
        future = futures.Future()

        def run():
            try:
                future.set_result(function(*args))
            except Exception as exc:
                future.set_exception(exc)

        threading.Thread(target=run, daemon=True).start()
        return future

    def request_attach(self, port=None):
        """Attach a port, or else by network. Return the HTTP status."""
        wanted = ({'port_id': port['id'], 'tag': port['id'][:8]} if port
                  else {'net_id': self.neutron.network_1['id']})
        return self.api.api_post(
            '/servers/%s/os-interface' % self.server['id'],
            {'interfaceAttachment': wanted},
            check_response_status=[200, 400, 404, 409, 500]).status

    def attach(self, port=None):
        port = port or self.neutron.add_port()
        self.assertEqual(200, self.request_attach(port))
        return port

    def hold_attach(self, port, gate):
        """Start an attach, and return a function that lets it finish."""
        status = self.in_background(self.request_attach, port)
        gate.wait()

        def finish():
            gate.open()
            result = status.result(gates.TIMEOUT)
            self.threads.settle()
            return result

        return finish

    def detach(self, port):
        self.api.detach_interface(self.server['id'], port['id'])
        self.threads.settle()

    def report_deleted(self, port):
        """Send the event, whether the port is deleted or not."""
        self.send_events({'name': 'network-vif-deleted', 'tag': port['id'],
                          'server_uuid': self.server['id']})

    def send_events(self, *events):
        """Deliver these events, or else those that Neutron has queued."""
        if not events:
            events, self.neutron.events = self.neutron.events, []
        self.post_events(events)
        self.await_collectors()

    def await_collectors(self):
        """Let the second pass that they wait after an event's handler."""
        self.threads.settle()
        self.clock.now += 1
        self.wake_collectors()

    def post_events(self, events):
        if events:
            self.neutron_api.api_post(
                '/os-server-external-events', {'events': list(events)},
                check_response_status=[200, 207, 404])
        self.threads.settle()

    def refresh_cache(self):
        """Do what the heal task does, which drops every deleted port."""
        self.manager.network_api.get_instance_nw_info(
            self.ctxt, self.instance(), force_refresh=True)

    def set_cache(self, *ports):
        """Make the info cache lose all but these ports."""
        cache = self.instance().info_cache
        cache.network_info = network_model.NetworkInfo(
            vif for vif in cache.network_info
            if vif['id'] in [port['id'] for port in ports])
        cache.save()

    def delete_port(self, port):
        self.neutron.delete_port(port['id'])
        self.send_events()

    def delete_port_silently(self, port):
        self.neutron.delete_port(port['id'])
        self.neutron.events.clear()

    # Outcomes

    def traces(self, port):
        self.threads.settle()
        return traces.find(
            self.hypervisors.hosts.values(), self.server['id'], port)

    def record_files(self, port):
        self.threads.settle()
        return traces.record_files(port)

    def owner(self, port):
        return self.neutron._ports[port['id']]['device_id']

    def assert_no_trace(self, port, message=''):
        self.assertEqual(set(), self.traces(port), message)

    def assert_healthy(self, port, running=True):
        expected = {traces.PERSISTENT_XML, traces.DOMAIN_METADATA,
                    traces.HOST_PLUG, traces.INFO_CACHE, traces.ROW}
        if running:
            expected.add(traces.LIVE_XML)
        self.assertEqual(set(), expected - self.traces(port))

    def notifications(self, phase):
        return [
            notification
            for notification in self.notifier.versioned_notifications
            if notification['event_type'] == 'instance.interface_' + phase]

    def logged(self, level, text):
        """Return the log's lines of this level that contain the text."""
        return [line for line in self.stdlog.logger.output.splitlines()
                if ' %s [' % level in line and text in line]
