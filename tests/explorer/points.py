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

"""Stop a thread of nova-compute at each call that another could affect.

Those are the calls that read or write a port, a guest, a host's plugs, an
allocation or the server. Calls about networks, flavors and so on commute with
everything.
"""

import functools
import inspect
from unittest import mock

from keystoneauth1 import exceptions as keystone_exc
from neutronclient.common import exceptions as neutron_exc
import oslo_messaging

from nova import exception
from nova import objects
from nova.scheduler.client import report
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.virt.libvirt import vif
from tests.explorer import scheduler as s

STARTS_UP = 'starts up'
OBJECTS = (
    'Instance', 'InstanceInfoCache', 'InstancePCIRequests', 'PciDevice',
    'PciDeviceList', 'VirtualInterface', 'VirtualInterfaceList')
READS = ('get', 'list', 'show', 'refresh', 'XMLDesc', 'interfaceStats')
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
    real = inspect.getattr_static(owner, name)
    is_class_method = isinstance(real, classmethod)
    real = real.__func__ if is_class_method else real

    @functools.wraps(real)
    def function(*args, **kwargs):
        return wrapper(real, *args, **kwargs)

    return mock.patch.object(
        owner, name, classmethod(function) if is_class_method else function)


def is_read(action):
    call = action.partition(': ')[2].split(' ')[0]
    return call.rpartition('.')[2].startswith(READS)


class Points:
    """:param name_ports: names the ports that some text mentions"""

    def __init__(self, scheduler, neutron, name_ports):
        self._scheduler = scheduler
        self._name_ports = name_ports
        self._in_call = False
        # Words in the calls that no other thread of this scenario affects.
        self.unshared = []
        self._calls('Neutron', type(neutron), 'create_port', 'delete_port',
                    'list_ports', 'show_port', 'update_port',
                    'activate_port_binding', 'delete_port_binding')
        self._calls('libvirt', fakelibvirt.Domain, 'attachDeviceFlags',
                    'detachDeviceFlags', 'setMetadata', 'XMLDesc', 'destroy',
                    'createWithFlags', 'managedSave', 'migrateToURI3',
                    'undefineFlags', 'interfaceStats')
        self._calls('libvirt', fakelibvirt.Connection, 'defineXML')
        self._calls('host', vif.LibvirtGenericVIFDriver, '_plug_os_vif',
                    '_unplug_os_vif', 'plug_hw_veb', 'unplug_hw_veb')
        self._calls('Placement', report.SchedulerReportClient,
                    'get_allocs_for_consumer', 'put_allocations')
        for name in OBJECTS:
            cls = getattr(objects, name)
            self._calls('conductor', cls, *remotable_methods(cls))

    def _calls(self, service, owner, *names):
        for name in names:
            title = name.strip('_')
            if service == 'conductor':
                title = '%s.%s' % (owner.__name__, name)
            wrapped(owner, name, functools.partial(
                self._call, service, title)).start()

    def _call(self, service, title, real, /, *args, **kwargs):
        actor = self._scheduler.running
        if (not actor or not actor.host or self._in_call or
                actor.point.action == STARTS_UP):
            return real(*args, **kwargs)
        action = '%s: %s' % (service, title)
        if service in ('Neutron', 'host') or 'Device' in title:
            # It is given a port's id, its VIF or its XML.
            port = args[-1 if service == 'host' else 1:][:1]
            action = ' '.join((action, *self._name_ports(str(port))))
        fault = s.RUNS
        # Not the search for DHCP ports, nor a read of the XML again at once.
        if 'device_owner' not in kwargs and not (
                title == 'XMLDesc' and actor.point.action == action):
            fault = self._scheduler.point(
                action, is_quiet=self._is_quiet(actor.point.action, action),
                faults=(s.FAILS,) if is_read(action) else s.FAULTS)
        if fault != s.FAILS:
            self._in_call = True
            try:
                result = real(*args, **kwargs)
            finally:
                self._in_call = False
        if fault:
            raise ERRORS[service]()
        return result

    def _is_quiet(self, last, action):
        """Tell whether to run this step straight after the thread's last.

        To preempt a thread there shows nothing that preempting it a step
        earlier or later does not. It has only started or taken a lock, reads
        back its own change, or is busy with what no other thread changes.
        """
        return (last.startswith(('lock', 'starts')) or
                'detachDevice' in last and action.endswith('XMLDesc') or
                any(word in action for word in self.unshared))
