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

"""Read what is left of a port from libvirt, the guest, OVS and the database.

Nothing here asks Nova's API, which shows no zombie.
"""

import contextlib
import json
import os
import re
import typing as ty
from xml.etree import ElementTree

import libvirt
import pymysql

from lab import paths
from lab import util

_NOVA = paths.DATA / 'nova'
# Where every attached port of a running server is.
HEALTHY = {
    'live XML', 'persistent XML', 'guest', 'tap', 'OVS port', 'info cache',
    'virtual_interfaces row'}

# libvirt would print each error as well as raise it.
libvirt.registerErrorHandler(lambda *_: None, None)


def _select(query: str, *values: str) -> list[ty.Any]:
    with pymysql.connect(
        host='127.0.0.1', user='lab', password='lab', database='nova',
    ) as connection, connection.cursor() as cursor:
        cursor.execute(query, values)
        return [row[0] for row in cursor.fetchall()]


def _definitions(server: str) -> list[ElementTree.Element]:
    """Return the live and the persistent XML, empty where there is none."""
    live = persistent = '<domain/>'
    with contextlib.closing(libvirt.open('qemu:///system')) as connection:
        try:
            domain = connection.lookupByUUIDString(server)
            persistent = domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE)
            if domain.isActive():
                live = domain.XMLDesc()
        except libvirt.libvirtError as error:
            if error.get_error_code() != libvirt.VIR_ERR_NO_DOMAIN:
                raise
    return [ElementTree.fromstring(xml) for xml in (live, persistent)]


def domain_id(server: str) -> ty.Optional[str]:
    """Return a number that changes whenever QEMU is started again."""
    return _definitions(server)[0].get('id')


def guest_macs(server: str) -> list[str]:
    """Return the NICs that the guest last reported on its console."""
    console = _NOVA / 'instances' / server / 'console.log'
    text = console.read_text(errors='replace') if console.exists() else ''
    reports = re.findall(r'guest NICs:([ 0-9a-f:]*)\.', text)
    return reports[-1].split() if reports else []


def cached_ports(server: str) -> list[str]:
    caches = _select(
        'SELECT network_info FROM instance_info_caches '
        'WHERE instance_uuid = %s AND deleted = 0', server)
    return [vif['id'] for cache in caches for vif in json.loads(cache)]


def tap(port: ty.Any) -> str:
    return f'tap{port.id[:11]}'


def has_tap(port: ty.Any) -> bool:
    return os.path.exists(f'/sys/class/net/{tap(port)}')


def has_ovs_port(port: ty.Any) -> bool:
    return tap(port) in util.run('ovs-vsctl', 'list-ports', 'br-int')


def read(server: str, port: ty.Any) -> dict[str, bool]:
    """Say, for each place that can know of a port, whether it does."""
    nic = f'devices/interface/target[@dev="{tap(port)}"]'
    live, persistent = _definitions(server)
    return {
        'live XML': live.find(nic) is not None,
        'persistent XML': persistent.find(nic) is not None,
        'guest':
            'id' in live.attrib and port.mac_address in guest_macs(server),
        'tap': has_tap(port),
        'OVS port': has_ovs_port(port),
        'info cache': port.id in cached_ports(server),
        'virtual_interfaces row': bool(_select(
            'SELECT id FROM virtual_interfaces '
            'WHERE uuid = %s AND deleted = 0', port.id)),
        'device metadata': port.mac_address in str(_select(
            'SELECT device_metadata FROM instance_extra '
            'WHERE instance_uuid = %s AND deleted = 0', server)),
        'domain metadata': any(
            xml.find(f'metadata//*[@uuid="{port.id}"]') is not None
            for xml in (live, persistent)),
        'host record': (_NOVA / f'vifs/lab/{server}/{port.id}.json').exists(),
    }


def left(server: str, port: ty.Any, seconds: float = 0) -> list[str]:
    """Give the traces of a port time to go, and name those that stay."""
    found: list[str] = []

    def gone() -> bool:
        found[:] = [name for name, seen in read(server, port).items() if seen]
        return not found

    util.poll(gone, seconds, 0.5)
    return found
