# SPDX-License-Identifier: Apache-2.0

"""Read what is left of a port from libvirt, the guest, OVS and the database.

Nothing here asks Nova's API, which shows no zombie.
"""

from collections import abc
import contextlib
import csv
import json
import re
import typing as ty
from xml.etree import ElementTree

import libvirt

from lab.harness import database
from lab import paths
from lab.runtime import hosts
from lab import settings
from lab import util

# Where every attached port of a running server is.
HEALTHY = {
    'live XML', 'persistent XML', 'guest', 'tap', 'OVS port', 'info cache',
    'virtual_interfaces row'}
# What stock Nova and the fix alone keep of any attached port that is deleted.
LEFT_BY_ANY_DELETE = {'virtual_interfaces row', 'device metadata'}

# libvirt would print each error as well as raise it.
libvirt.registerErrorHandler(lambda *_: None, None)


def host_of(server: str) -> ty.Optional[hosts.Host]:
    """Return the server's host. An offloaded server has none."""
    names = database.query(
        'SELECT host FROM instances WHERE uuid = %s', server)
    return next((host for host in hosts.ALL if host.name in names), None)


@contextlib.contextmanager
def domain(server: str, host: hosts.Host) -> abc.Iterator[ty.Any]:
    with contextlib.closing(
        libvirt.open(f'qemu+tcp://{host.name}/system'),
    ) as connection:
        yield connection.lookupByUUIDString(server)


def _definitions(server: str, host: hosts.Host) -> list[ElementTree.Element]:
    """Return the live and the persistent XML, empty where there is none."""
    live = persistent = '<domain/>'
    try:
        with domain(server, host) as found:
            persistent = found.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE)
            if found.isActive():
                live = found.XMLDesc()
    except libvirt.libvirtError as error:
        if error.get_error_code() != libvirt.VIR_ERR_NO_DOMAIN:
            raise
    return [ElementTree.fromstring(xml) for xml in (live, persistent)]


def domain_id(server: str) -> ty.Optional[str]:
    """Return a number that changes whenever QEMU is started again."""
    host = host_of(server)
    return _definitions(server, host)[0].get('id') if host else None


def hosts_running(server: str) -> list[hosts.Host]:
    """Ask libvirt where the guest runs, whatever Nova believes."""
    return [host for host in settings.load().hosts
            if 'id' in _definitions(server, host)[0].attrib]


def console(server: str) -> str:
    """Return what the guest has printed on its present host."""
    if host := host_of(server):
        log = host.path(paths.NOVA / 'instances' / server / 'console.log')
        with contextlib.suppress(FileNotFoundError):
            return log.read_text(errors='replace')
    return ''


def guest_macs(server: str) -> list[str]:
    """Return the NICs that the guest last reported on its console."""
    reports = re.findall(r'guest NICs:([ 0-9a-f:]*)\.', console(server))
    return reports[-1].split() if reports else []


def info_cache(server: str) -> list[dict[str, ty.Any]]:
    caches = database.query(
        'SELECT network_info FROM instance_info_caches '
        'WHERE instance_uuid = %s AND deleted = 0', server)
    return [vif for cache in caches for vif in json.loads(cache)]


def cached_ports(server: str) -> list[str]:
    return [vif['id'] for vif in info_cache(server)]


def recorded_ports(server: str, host: hosts.Host = hosts.FIRST) -> set[str]:
    folder = host.path(paths.NOVA / 'vifs' / host.name / server)
    return {record.stem for record in folder.glob('*.json')}


def bandwidth() -> list[tuple[str, str, int]]:
    """Return who holds how many kbit/s on which host, as Placement has it."""
    return sorted(tuple(json.loads(row)) for row in database.query(
        'SELECT JSON_ARRAY(held.consumer_id, root.name, held.used) '
        'FROM placement.allocations held '
        'JOIN placement.resource_classes kind '
        '  ON kind.id = held.resource_class_id '
        'JOIN placement.resource_providers provider '
        '  ON provider.id = held.resource_provider_id '
        'JOIN placement.resource_providers root '
        '  ON root.id = provider.root_provider_id '
        'WHERE kind.name = %s', 'NET_BW_EGR_KILOBIT_PER_SEC'))


def tap(port: ty.Any) -> str:
    return f'tap{port.id[:11]}'


def has_tap(port: ty.Any, host: hosts.Host = hosts.FIRST) -> bool:
    return host.path(f'/sys/class/net/{tap(port)}').exists()


def ovs_ports(port: ty.Any, host: hosts.Host) -> list[str]:
    """Name a port's tap, or its hybrid plug's veth, on any bridge."""
    names = host.run('ovs-vsctl', '--bare', '--columns=name', 'list', 'port')
    return [name for name in names.split() if name.endswith(port.id[:11])]


def vlan_tags(port: ty.Any, host: hosts.Host = hosts.FIRST) -> dict[str, str]:
    """Return the tag of each OVS port that serves a port. "[]" is none."""
    rows = host.run(
        'ovs-vsctl', '--format=csv', '--no-headings', '--columns=name,tag',
        'list', 'port')
    return {name.strip('"'): tag for name, tag in csv.reader(rows.splitlines())
            if port.id[:11] in name}


def _on_host(server: str, port: ty.Any, host: hosts.Host) -> dict[str, bool]:
    nic = f'devices/interface/target[@dev="{tap(port)}"]'
    live, persistent = _definitions(server, host)
    found = {
        'live XML': live.find(nic) is not None,
        'persistent XML': persistent.find(nic) is not None,
        'guest':
            'id' in live.attrib and port.mac_address in guest_macs(server),
        'tap': has_tap(port, host),
        'OVS port': bool(ovs_ports(port, host)),
        'domain metadata': any(
            xml.find(f'metadata//*[@uuid="{port.id}"]') is not None
            for xml in (live, persistent)),
        'VIF record': port.id in recorded_ports(server, host),
    }
    if any(host.path('/sys/class/net').glob(f'q??{port.id[:11]}')):
        found['hybrid plug'] = True
    return found


def read(server: str, port: ty.Any) -> dict[str, bool]:
    """Say, for each place that can know of a port, whether it does.

    What another host than the server's has is named like "tap on lab2".
    """
    found, own = {}, host_of(server)
    for host in settings.load().hosts:
        here = _on_host(server, port, host)
        found.update(here if host == own else {
            f'{name} on {host.name}': True for name in here if here[name]})
    return {
        **found,
        'info cache': port.id in cached_ports(server),
        'virtual_interfaces row': bool(database.query(
            'SELECT id FROM virtual_interfaces '
            'WHERE uuid = %s AND deleted = 0', port.id)),
        'device metadata': port.mac_address in str(database.query(
            'SELECT device_metadata FROM instance_extra '
            'WHERE instance_uuid = %s AND deleted = 0', server)),
    }


def left(server: str, port: ty.Any, seconds: float = 0) -> list[str]:
    """Give the traces of a port time to go, and name those that stay."""
    found: list[str] = []

    def gone() -> bool:
        found[:] = [name for name, seen in read(server, port).items() if seen]
        return not found

    util.poll(gone, seconds, 0.5)
    return found


def astray(server: str, port: ty.Any) -> list[str]:
    """Name the traces of a port on other hosts than its server's."""
    return [name for name in left(server, port) if ' on ' in name]
