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

"""Give the scheduler the places where nova-compute's threads meet.

They are the locks, and the calls that read or write what a port's deletion
can change. Calls about networks, flavors and so on commute with everything.
"""

from concurrent import futures
import contextlib
import functools
from unittest import mock

import fixtures
import futurist
from keystoneauth1 import exceptions as keystone_exc
from neutronclient.common import exceptions as neutron_exc
from oslo_concurrency import lockutils
import oslo_messaging

from nova.compute import manager
from nova import exception
from nova import objects
from nova.scheduler.client import report
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.fixtures import libvirt_nics
from nova.virt.libvirt import vif
from tests.explorer import scheduler as s

OBJECTS = (
    'Instance', 'InstanceInfoCache', 'InstancePCIRequests', 'PciDevice',
    'PciDeviceList', 'VirtualInterface', 'VirtualInterfaceList')
READS = ('get', 'list', 'show', 'refresh', 'XMLDesc')
ERRORS = {
    'Neutron': neutron_exc.ServiceUnavailable,
    'Placement': keystone_exc.ConnectFailure,
    'conductor': lambda: oslo_messaging.MessagingTimeout('injected'),
    'host': lambda: exception.InternalError('injected'),
    'libvirt': lambda: fakelibvirt.make_libvirtError(
        fakelibvirt.libvirtError, 'injected',
        error_code=fakelibvirt.VIR_ERR_INTERNAL_ERROR),
}


def remotable_methods(cls):
    """Name the methods that a compute host calls through the conductor."""
    return [name for name in vars(cls)
            if getattr(getattr(cls, name), 'remotable', False)]


def wrapped(owner, name, wrapper):
    """Return a patch that hands a function and its arguments to a wrapper."""
    real = vars(owner)[name]
    is_class_method = isinstance(real, classmethod)
    real = real.__func__ if is_class_method else real

    @functools.wraps(real)
    def function(*args, **kwargs):
        return wrapper(real, *args, **kwargs)

    return mock.patch.object(
        owner, name, classmethod(function) if is_class_method else function)


class PointsFixture(fixtures.Fixture):
    """:param name_ports: names the ports that some text mentions"""

    def __init__(self, scheduler, neutron, name_ports):
        super().__init__()
        self._scheduler = scheduler
        self._neutron = neutron
        self._name_ports = name_ports
        self._in_call = False
        self.held_locks = set()

    def _setUp(self):
        self._calls('Neutron', type(self._neutron), 'create_port',
                    'delete_port', 'list_ports', 'show_port', 'update_port')
        self._calls('libvirt', libvirt_nics.Domain, 'attachDeviceFlags',
                    'detachDeviceFlags', 'setMetadata', 'XMLDesc')
        self._calls('host', vif.LibvirtGenericVIFDriver, '_plug_os_vif',
                    '_unplug_os_vif', 'plug_hw_veb', 'unplug_hw_veb')
        self._calls('Placement', report.SchedulerReportClient,
                    'get_allocs_for_consumer', 'put_allocations')
        for name in OBJECTS:
            cls = getattr(objects, name)
            self._calls('conductor', cls, *remotable_methods(cls))
        self._wrap(lockutils, 'lock', self._lock)
        self._wrap(futurist.ThreadPoolExecutor, 'submit', self._submit)
        if locks := getattr(
                getattr(manager, 'interface_reconciler', None),
                'interface_locks', None):
            self._wrap(locks.AccountingLock, 'shared', self._share)
            self._wrap(locks.AccountingLock, 'exclusive_if_free', self._try)

    @property
    def _is_on_host(self):
        actor = self._scheduler.running
        return bool(actor and actor.on_host and not self._in_call)

    def _wrap(self, owner, name, wrapper):
        def if_on_host(real, /, *args, **kwargs):
            if self._is_on_host:
                return wrapper(real, *args, **kwargs)
            return real(*args, **kwargs)

        patch = wrapped(owner, name, if_on_host)
        patch.start()
        self.addCleanup(patch.stop)

    def _calls(self, service, owner, *names):
        for name in names:
            title = name.strip('_')
            if service == 'conductor':
                title = '%s.%s' % (owner.__name__, name)
            self._wrap(owner, name, functools.partial(
                self._call, service, title, name.startswith(READS)))

    def _call(self, service, title, is_read, real, /, *args, **kwargs):
        action = '%s: %s' % (service, title)
        if service in ('Neutron', 'host') or 'Device' in title:
            # It is given a port's id, its VIF or its XML.
            port = args[-1 if service == 'host' else 1:][:1]
            action = ' '.join((action, *self._name_ports(str(port))))
        fault = s.RUNS
        # Not the search for DHCP ports, nor a read of the XML again at once.
        if 'device_owner' not in kwargs and not (
                title == 'XMLDesc' and
                self._scheduler.running.action == action):
            fault = self._scheduler.point(action, faults=(
                (s.FAILS, s.CRASH) if is_read
                else (s.FAILS, s.TIMES_OUT, s.CRASH)))
        if fault != s.FAILS:
            self._in_call = True
            try:
                result = real(*args, **kwargs)
            finally:
                self._in_call = False
        if fault:
            raise ERRORS[service]()
        return result

    @contextlib.contextmanager
    def _lock(self, real, name, *args, **kwargs):
        held = self.held_locks
        title = name.split('-')[0]
        if title == 'interface':
            title = 'MAC' if name.startswith('interface-mac') else 'port'
            title = ' '.join((title, *(self._name_ports(name) or ['None'])))
        if name in held or name.startswith(('interface', 'refresh_cache')):
            self._scheduler.point('lock: ' + title, lambda: name not in held)
        with real(name, *args, **kwargs) as lock:
            held.add(name)
            try:
                yield lock
            finally:
                held.remove(name)

    def _share(self, real, lock, instance_uuid):
        self._scheduler.point(
            'lock: accounting, shared', lambda: not lock._writers)
        return real(lock, instance_uuid)

    def _try(self, real, lock, instance_uuid):
        self._scheduler.point('lock: accounting, if free')
        return real(lock, instance_uuid)

    def _submit(self, real, executor, job, *args):
        if 'sweep' in job.__module__:
            # The caller stands for the sweep's one thread.
            future = futures.Future()
            future.set_result(job(*args))
            return future
        self.spawn(job, *args)

    def spawn(self, job, *args):
        self._scheduler.spawn(
            'teardown', 'starts', lambda: job(*args)).on_host = True
