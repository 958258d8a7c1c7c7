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

"""What the fake libvirt lacks for operations that overlap on one guest."""

import copy
import functools
import itertools

from lxml import etree

from nova.tests.fixtures import libvirt as fakelibvirt
from tests.explorer import points

# What Nova may call on a domain that it has looked up some steps ago.
CALLS = ('attachDeviceFlags', 'detachDeviceFlags', 'setMetadata', 'XMLDesc',
         'destroy', 'createWithFlags', 'managedSave', 'migrateToURI3', 'info',
         'undefineFlags', 'interfaceStats', 'isActive', 'isPersistent')


def _error(code, message):
    return fakelibvirt.make_libvirtError(
        fakelibvirt.libvirtError, message, error_code=code,
        error_message=message, error_domain=fakelibvirt.VIR_FROM_QEMU)


def _on_current_domain(real, domain, *args, **kwargs):
    """A real handle is only a UUID, and finds the domain of the moment."""
    return real(domain._connection.lookupByUUIDString(domain.UUIDString()),
                *args, **kwargs)


def _define(real, connection, xml):
    """Defining a running domain changes only what its next start uses."""
    name = etree.fromstring(xml).findtext('name')
    former = connection._vms.get(name)
    domain = real(connection, xml)
    if former is None or former is domain or not former.live:
        return domain
    former.persistent, former._transient = domain.persistent, False
    connection._vms[name] = former
    return former


def _undefine(real, domain, *flags):
    """A running domain outlasts its definition."""
    if domain.live:
        domain._transient = True
        domain.persistent = copy.deepcopy(domain.live)
    else:
        real(domain, *flags)


def _attach(real, domain, xml, flags):
    if xml.startswith('<disk'):
        return domain.attachDevice(xml)
    return real(domain, xml, flags)


def _needs_running(real, domain, *args, **kwargs):
    if not domain.live:
        raise _error(fakelibvirt.VIR_ERR_OPERATION_INVALID,
                     'the domain is not running')
    return real(domain, *args, **kwargs)


def _count_packets(is_wired, clock, real, domain, device):
    if not (domain.live and any(
            device in nic.xpath('target/@dev') for nic in domain.live.nics)):
        raise _error(fakelibvirt.VIR_ERR_INVALID_ARG, 'no such interface')
    received = next(clock) if is_wired(device) else 0
    return [64 * received, received, 0, 0, 0, 0, 0, 0]


def install(is_wired):
    """:param is_wired: tells whether the tap of this name gets packets"""
    domain = fakelibvirt.Domain
    for owner, name, wrapper in (
        (fakelibvirt.Connection, 'defineXML', _define),
        (domain, 'undefineFlags', _undefine),
        (domain, 'attachDeviceFlags', _attach),
        (domain, 'managedSave', _needs_running),
        (domain, 'isPersistent', lambda real, self: not self._transient),
        (domain, 'interfaceStats', functools.partial(
            _count_packets, is_wired, itertools.count(1))),
        *((domain, name, _on_current_domain) for name in CALLS),
    ):
        points.wrapped(owner, name, wrapper).start()
