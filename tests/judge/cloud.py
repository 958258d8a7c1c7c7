# SPDX-License-Identifier: Apache-2.0

"""Nova's real services on two hosts, and what can go wrong around them."""

import collections
import functools
import os
import time
import types

import eventlet
from keystoneauth1 import exceptions as keystone_exc
from neutronclient.common import exceptions as neutron_exc
import oslo_messaging
from oslo_serialization import jsonutils
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import api
from nova.compute import utils as compute_utils
from nova import context
from nova.db.main import api as db
from nova.network import neutron
from nova import objects
from nova.scheduler.client import report
from nova import service
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.fixtures import libvirt_nics
from nova.tests.fixtures import neutron_ports
from nova.tests.functional.libvirt import base
from nova.virt.libvirt import vif
from tests.judge import guests
from tests.judge import simulation

HOSTS = ('host1', 'host2')
BANDWIDTH = 'NET_BW_EGR_KILOBIT_PER_SEC'
ERRORS = {'neutron': neutron_exc.ServiceUnavailable,
          'placement': keystone_exc.ConnectFailure,
          'database': lambda: oslo_messaging.MessagingTimeout('conductor')}
_DRIVER = 'nova.virt.libvirt.LibvirtDriver.'
# Disks, and the notifications that nothing reads. The values are results.
STUBS = {
    'os.fsync': None,
    'oslo_db.sqlalchemy.engines._add_process_guards': None,
    'oslo_concurrency.processutils.execute': ('', ''),
    'nova.privsep.path.chown': None,
    'nova.virt.libvirt.utils.create_image': None,
    'nova.virt.libvirt.utils.extract_snapshot': None,
    'nova.virt.libvirt.utils.get_disk_backing_file': None,
    'nova.virt.libvirt.utils.get_disk_size': 1,
    'nova.virt.libvirt.guest.BlockDevice.abort_job': None,
    'nova.virt.libvirt.guest.BlockDevice.is_job_complete': True,
    _DRIVER + '_create_images_and_backing': None,
    _DRIVER + '_get_instance_disk_info_from_config': [],
    _DRIVER + '_is_path_shared_with': True,
    _DRIVER + 'delete_instance_files': True,
    _DRIVER + 'instance_on_disk': True,
    'nova.notifications.send_update': None,
    'nova.notifications.send_update_with_states': None,
    **{'nova.compute.utils.' + name: None for name in vars(compute_utils)
       if name.startswith(('notify_about_', 'notify_usage_')) and
       not name.endswith('delete')},
}


def _name_parent(real, device, fields):
    # A port with bandwidth needs a VF of its provider's interface.
    real(device, dict(fields, parent_ifname='eth0'))


class Cloud(base.ServersTestBase):

    ADMIN_API = True
    CAST_AS_CALL = False

    def setUp(self):
        # For each service, how it fails and until when.
        self.faults = collections.defaultdict(lambda: (None, 0))
        self.calls = collections.Counter()
        self.processes, self.is_up = {}, {}
        self.is_reverted = False
        self._patch_before_the_fixtures()
        target_cell = context.target_cell
        super().setUp()
        # The fixture's would have all threads share one target.
        context.target_cell = target_cell
        self.neutron = self.useFixture(neutron_ports.NeutronPortsFixture(self))
        self.hypervisors = self.useFixture(
            libvirt_nics.LibvirtNICsFixture(self._port_plugged))
        guests.install()
        self.flags(state_path=os.getcwd(), instances_path=os.getcwd(),
                   vif_plugging_timeout=300, report_interval=0,
                   max_concurrent_live_migrations=0)
        self.flags(notification_format='unversioned', group='notifications')
        self.flags(group='pci', device_spec=[jsonutils.dumps({
            'vendor_id': fakelibvirt.PCI_VEND_ID,
            'product_id': fakelibvirt.VF_PROD_ID,
            'physical_network': 'physnet2'})])
        self._patch_after_the_fixtures()
        self.compute_api = api.API()
        for host in HOSTS:
            self._add_host(host)
        self.flags(host='nowhere')

    def _patch_before_the_fixtures(self):
        for name, result in STUBS.items():
            self.stub_out(name, lambda *args, _is=result, **kwargs: _is)
        # A native thread would not survive a fork.
        self.stub_out('nova.utils.tpool_wrap', lambda target, **kwargs: target)
        self.stub_out('eventlet.tpool.execute', lambda f, *a, **k: f(*a, **k))
        # Recycling a connection would drop its database.
        self.stub_out('sqlalchemy.pool.base.time',
                      types.SimpleNamespace(time=lambda: 0))
        self.flags(report_interval=0)
        simulation.wrap(objects.PciDevice, 'update_device', _name_parent)

    def _patch_after_the_fixtures(self):
        self.stub_out(
            'nova.virt.libvirt.host.Host.get_connection',
            lambda _: self.hypervisors.hosts[simulation.process().host])
        self.stub_out(
            'nova.virt.node.get_local_node_uuid',
            lambda: getattr(uuids, 'node_' + simulation.process().host))
        self.stub_out('nova.servicegroup.API.service_is_up',
                      lambda _, row: self.is_up.get(row['host'], True))
        simulation.wrap(neutron, 'get_client', self._neutron_client)
        for name in 'get', 'put', 'post', 'delete':
            simulation.wrap(report.SchedulerReportClient, name,
                            functools.partial(self._call, 'placement'))
        simulation.wrap(db, 'get_context_manager', self._open_database)
        simulation.wrap(vif.LibvirtGenericVIFDriver, '_plug_os_vif',
                        lambda real, *args: guests.hold('plug') or real(*args))

    # Hosts

    def _add_host(self, host):
        self.hypervisors.add_host(host, self._get_connection(
            pci_info=fakelibvirt.HostPCIDevicesInfo(num_pfs=1, num_vfs=6),
            hostname=host))
        self.processes[host] = simulation.Process(host)
        simulation.spawn(self.processes[host], None, lambda: self._serve(
            self.start_service('compute', host=host))).wait()
        self.placement.post('/resource_providers', version='1.20', body={
            'name': host + ':agent:eth0', 'uuid': getattr(uuids, host),
            'parent_provider_uuid': getattr(uuids, 'node_' + host)})
        self._set_inventory(
            getattr(uuids, host), {'resource_class': BANDWIDTH, 'total': 9999})

    def _serve(self, compute):
        """Run the patch's periodic tasks. Stock's are steps of a history."""
        def repeat(task, seconds):
            while True:
                try:
                    task(manager, context.get_admin_context())
                except Exception:
                    pass  # oslo.service only logs it.
                time.sleep(seconds)

        manager = compute.manager
        self.computes[compute.host], self.is_up[compute.host] = compute, True
        for name, task in manager._periodic_tasks:
            if 'interface' in name and not self.is_reverted:
                simulation.spawn(simulation.process(), None, repeat, task,
                                 manager._periodic_spacing[name])

    def kill(self, host):
        self.processes[host].alive = self.is_up[host] = False

    def restart(self, host):
        def start():
            # As systemd would, until the service stays up.
            try:
                compute = service.Service.create(
                    host=host, binary='nova-compute', periodic_enable=False,
                    topic_alt='compute-alt')
                compute.start()
            except Exception:
                time.sleep(10)
                self.restart(host)
            else:
                self._serve(compute)

        self.kill(host)
        self.processes[host] = simulation.Process(host)
        simulation.spawn(self.processes[host], None, start)

    # Other services

    def _call(self, name, real, /, *args, **kwargs):
        self.calls[name] += 1
        how, until = self.faults[name]
        if simulation.now() < until:
            if how == 'fail':
                raise ERRORS[name]()
            # Those who came first are answered first.
            time.sleep(until - simulation.now() * (1 - 1e-6))
        return real(*args, **kwargs)

    def _open_database(self, real, ctxt):
        if simulation.process() is simulation.CONTROLLER:
            return real(ctxt)
        return self._call('database', real, ctxt)

    def _neutron_client(self, real, ctxt, admin=False):
        def call(name, *args, **kwargs):
            if name == 'update_port':
                guests.hold('bind')
            with eventlet.Timeout(Client.httpclient.session.timeout,
                                  keystone_exc.ConnectTimeout):
                answer = self._call(
                    'neutron', getattr(client, name), *args, **kwargs)
            if name == 'update_port':
                guests.hold('bound')
            return answer

        class Client:
            httpclient = types.SimpleNamespace(
                session=types.SimpleNamespace(timeout=None))

            def __getattr__(self, name):
                return functools.partial(call, name)

        # Only an admin can ask for these, and Neutron shows an admin more.
        verb = getattr(simulation.request(), 'verb', '')
        client = real(ctxt, admin or verb.endswith(('migrate', 'evacuate')))
        return Client()

    def _port_plugged(self, port_id):
        self.neutron.port_plugged(port_id)
        server = self.neutron._ports.get(port_id, {}).get('device_id')
        if server:
            self.neutron.events.append({
                'name': 'network-vif-plugged', 'tag': port_id,
                'server_uuid': server})
