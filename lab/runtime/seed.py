# SPDX-License-Identifier: Apache-2.0

"""Give a new cloud its accounts, image, flavors and networks.

Each function can run again after an interruption.
"""

import ipaddress
import typing as ty

import openstack

from lab.install import guest
from lab.runtime import hosts
from lab import util

_ACCOUNTS = {
    # project: users, roles
    'service': (
        ('glance', 'neutron', 'nova', 'placement'), ('admin', 'service')),
    'demo': (('demo',), ('member',)),
}
_CONTROLLER = hosts.FIRST.address()
_ENDPOINTS = {
    'compute': f'http://{_CONTROLLER}:8774/v2.1',
    'image': f'http://{_CONTROLLER}:9292',
    'network': f'http://{_CONTROLLER}:9696',
    'placement': f'http://{_CONTROLLER}:8778',
}
# They exist only inside the lab, which has no route to anywhere else.
_NETWORKS = {
    'private': '10.64.0.0/22', 'provider': '10.65.0.0/24',
    'public': '198.51.100.0/24'}
_PHYSICAL = {
    'provider_network_type': 'vlan', 'provider_physical_network': 'physnet'}


def connect(user: str = 'admin', project: str = '') -> ty.Any:
    return openstack.connect(
        load_yaml_config=False, username=user, project_name=project or user)


def identity() -> None:
    keystone = connect().identity
    for name, (users, roles) in _ACCOUNTS.items():
        project = keystone.find_project(name) or keystone.create_project(
            name=name, domain_id='default')
        for user_name in users:
            user = keystone.find_user(user_name) or keystone.create_user(
                name=user_name, password='lab', domain_id='default')
            for role in roles:
                keystone.assign_project_role_to_user(
                    project, user, keystone.find_role(role))
    for kind, url in _ENDPOINTS.items():
        if unfinished := keystone.find_service(kind):
            keystone.delete_service(unfinished)
        service = keystone.create_service(name=kind, type=kind)
        for interface in ('public', 'internal'):
            keystone.create_endpoint(
                service_id=service.id, interface=interface, url=url,
                region_id='RegionOne')


def image() -> None:
    glance = connect().image

    def upload(name: str, file: str, kind: str, **properties: str) -> str:
        for unfinished in glance.images(name=name):
            glance.delete_image(unfinished)
        made = glance.post('/images', raise_exc=True, json={
            'name': name, 'visibility': 'public', 'disk_format': kind,
            'container_format': 'bare' if kind == 'raw' else kind,
            **properties}).json()
        glance.put(
            f'/images/{made["id"]}/file', raise_exc=True,
            data=(guest.FOLDER / file).read_bytes(),
            headers={'Content-Type': 'application/octet-stream'})
        return str(made['id'])

    guest.build()
    upload(
        'guest', 'disk', 'raw',
        kernel_id=upload('guest-kernel', 'kernel', 'aki'),
        ramdisk_id=upload('guest-ramdisk', 'ramdisk', 'ari'),
        os_command_line='console=ttyS0 quiet no_timer_check mitigations=off '
                        'cryptomgr.notests ipv6.disable=1')


def flavors() -> None:
    nova = connect().compute
    for number, name, ram in (('1', 'tiny', 192), ('2', 'small', 256)):
        if not nova.find_flavor(name):
            nova.create_flavor(id=number, name=name, ram=ram, vcpus=1, disk=1)


def networks() -> None:
    admin = connect()
    neutron = admin.network
    for name, cidr in _NETWORKS.items():
        external = name == 'public'
        owner = admin.identity.find_project('admin' if external else 'demo').id
        network = neutron.find_network(name) or neutron.create_network(
            name=name, project_id=owner, is_router_external=external,
            **({} if name == 'private' else _PHYSICAL))
        if not network.subnet_ids:
            neutron.create_subnet(
                name=name, network_id=network.id, project_id=owner, cidr=cidr,
                ip_version=4, is_dhcp_enabled=not external)
    # OVN enforces security groups.
    member = connect('demo').network
    group, = member.security_groups(name='default')
    for protocol in ('icmp', 'tcp'):
        rule = {'security_group_id': group.id, 'direction': 'ingress',
                'protocol': protocol}
        if not list(member.security_group_rules(**rule)):
            member.create_security_group_rule(**rule)


def plug(port: ty.Any) -> None:
    """Give a port a device of the same name on the first host's br-int."""
    util.run(
        'ovs-vsctl', '--may-exist', 'add-port', 'br-int', port.name, '--',
        'set', 'interface', port.name, 'type=internal',
        f'mac="{port.mac_address}"', f'external_ids:iface-id={port.id}',
        f'external_ids:attached-mac="{port.mac_address}"')
    util.run('ip', 'link', 'set', port.name, 'up')


def uplinks() -> None:
    """Plug the lab itself into each network, so that it can reach guests."""
    neutron = connect().network
    for name, cidr in _NETWORKS.items():
        device, subnet = f'lab-{name}', ipaddress.ip_network(cidr)
        # First, as a fresh Neutron 29 fails to show a port until it has run
        # some other query.
        network, = neutron.networks(name=name)
        port = neutron.find_port(device) or neutron.create_port(
            name=device, network_id=network.id,
            fixed_ips=[{'ip_address': str(subnet[1])}], device_owner='lab',
            binding_host_id=hosts.FIRST.name, is_port_security_enabled=False)
        plug(port)
        util.run(
            'ip', 'address', 'replace', f'{subnet[1]}/{subnet.prefixlen}',
            'dev', device)
