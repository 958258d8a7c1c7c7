# SPDX-License-Identifier: Apache-2.0

"""Nova's real services on two hosts, and what can go wrong around them."""

import os
import time
import types

from oslo_serialization import jsonutils
from oslo_utils.fixture import uuidsentinel as uuids

from nova.compute import api
from nova.compute import manager
from nova.compute import utils as compute_utils
import nova.conf
from nova import context
from nova.db.main import api as db
from nova import objects
from nova.scheduler.client import report
from nova import service
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.fixtures import libvirt_nics
from nova.tests.functional.libvirt import base
from nova.virt.libvirt import vif
from tests.judge import disks
from tests.judge import guests
from tests.judge import neutron
from tests.judge import outages
from tests.judge import revert
from tests.judge import simulation

HOSTS = ('host1', 'host2')
_DRIVER = 'nova.virt.libvirt.LibvirtDriver.'
# Images, and the notifications that nothing reads. The values are results.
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
    _DRIVER + '_get_instance_disk_info_from_config': [],
    'nova.notifications.send_update': None,
    'nova.notifications.send_update_with_states': None,
    **{'nova.compute.utils.' + name: None for name in vars(compute_utils)
       if name.startswith(('notify_about_', 'notify_usage_')) and
       not name.endswith('delete')},
}


def _name_parent(real, device, fields):
    # A port with bandwidth needs a VF of its provider's interface.
    real(device, dict(fields, parent_ifname='eth0'))


def _plug(real, *args):
    simulation.hold('plug')
    real(*args)


def _give_each_host_its_options():
    class Options(type(nova.conf.CONF)):
        @property
        def host(self):
            return simulation.process().host or 'controller'

        @property
        def instances_path(self):
            return str(disks.folder(self.host))

    nova.conf.CONF.__class__ = Options


class Cloud(base.ServersTestBase):

    ADMIN_API = True
    CAST_AS_CALL = False

    def __init__(self, stock):
        """:param stock: the folder of an unpatched Nova"""
        super().__init__('setUp')
        self._other_code = list(revert.differences(stock))
        self._added_tasks = revert.added_methods(
            stock, manager.ComputeManager)
        self._is_reverted = False
        # Each server's id, by its name in the histories.
        self.servers = {}
        self.processes, self.is_up = {}, {}
        # The writes to an allocation that were no part of a user's request.
        self.releases = []

    def setUp(self):
        self._patch_before_the_fixtures()
        target_cell = context.target_cell
        super().setUp()
        # The fixture's would have all threads share one target.
        context.target_cell = target_cell
        self.neutron = self.useFixture(neutron.Neutron(self))
        self.outages = {'neutron': self.neutron.outage,
                        'placement': outages.Outage('placement'),
                        'database': outages.Outage('database')}
        self.hypervisors = self.useFixture(
            libvirt_nics.LibvirtNICsFixture(self.neutron.port_plugged))
        guests.install()
        disks.install(self, HOSTS)
        _give_each_host_its_options()
        self.flags(state_path=os.getcwd(), vif_plugging_timeout=300,
                   report_interval=0, max_concurrent_live_migrations=0)
        self.flags(notification_format='unversioned', group='notifications')
        self.flags(group='pci', device_spec=[jsonutils.dumps({
            'vendor_id': fakelibvirt.PCI_VEND_ID,
            'product_id': fakelibvirt.VF_PROD_ID,
            'physical_network': 'physnet2'})])
        self._patch_after_the_fixtures()
        self.compute_api = api.API()
        # For a patch that keeps its own time. Services start without it.
        self.flags(periodic_enable=True)
        for host in HOSTS:
            self._add_host(host)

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
        self.stub_out('nova.privsep.linux_net.device_exists',
                      lambda name: name == 'br-int')
        self.stub_out('nova.servicegroup.API.service_is_up',
                      lambda _, row: self.is_up.get(row['host'], True))
        simulation.wrap(
            report.SchedulerReportClient, 'get', self._call_placement)
        for name in 'put', 'post', 'delete':
            simulation.wrap(
                report.SchedulerReportClient, name, self._write_to_placement)
        simulation.wrap(db, 'get_context_manager', self._open_database)
        simulation.wrap(vif.LibvirtGenericVIFDriver, '_plug_os_vif', _plug)

    # Hosts

    def _add_host(self, host):
        self.hypervisors.add_host(host, self._get_connection(
            pci_info=fakelibvirt.HostPCIDevicesInfo(num_pfs=1, num_vfs=6),
            hostname=host))
        self.processes[host] = simulation.Process(host)
        simulation.spawn(self.processes[host], None, lambda: self._serve(
            self.start_service('compute', host=host, periodic_enable=False),
        )).wait()
        self.placement.post('/resource_providers', version='1.20', body={
            'name': host + ':agent:eth0', 'uuid': getattr(uuids, host),
            'parent_provider_uuid': getattr(uuids, 'node_' + host)})
        self._set_inventory(getattr(uuids, host), {
            'resource_class': neutron.BANDWIDTH, 'total': 9999})

    def _serve(self, compute):
        """Run the patch's periodic tasks. Stock's are steps of a history."""
        def repeat(task, seconds):
            while True:
                try:
                    task(compute.manager, context.get_admin_context())
                except Exception:
                    pass  # oslo.service only logs it.
                time.sleep(seconds)

        self.computes[compute.host], self.is_up[compute.host] = compute, True
        for name, task in compute.manager._periodic_tasks:
            if name in self._added_tasks and not self._is_reverted:
                simulation.spawn(simulation.process(), None, repeat, task,
                                 compute.manager._periodic_spacing[name])

    def dead_hosts(self):
        return [host for host in HOSTS if not self.processes[host].alive]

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

    def set_reverted(self, wanted):
        if self._is_reverted != wanted:
            self._is_reverted = wanted
            self._other_code = revert.swap(self._other_code)
            for host in HOSTS:
                self.restart(host)

    # Other services

    def _call_placement(self, real, *args, **kwargs):
        self.outages['placement'].meet()
        return real(*args, **kwargs)

    def _write_to_placement(self, real, client, url, *args, **kwargs):
        start = simulation.now()
        answer = self._call_placement(real, client, url, *args, **kwargs)
        request = simulation.request()
        if not request or request.id != kwargs.get('global_request_id'):
            self.releases += [
                {'server': name, 'start': start, 'end': simulation.now()}
                for name, uuid in self.servers.items()
                if url == '/allocations/' + uuid]
        return answer

    def _open_database(self, real, ctxt):
        if simulation.process() is not simulation.CONTROLLER:
            self.outages['database'].meet()
        return real(ctxt)
