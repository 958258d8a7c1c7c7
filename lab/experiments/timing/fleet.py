# SPDX-License-Identifier: Apache-2.0

"""Servers with many NICs, and the networks that they need."""

from collections import abc
import contextlib
import dataclasses
import typing as ty

from lab.harness import cloud as lab_cloud
from lab import util

NICS = 16
ONE_NETWORK = 'one network'
A_NETWORK_EACH = 'a network each'
MIXED = 'mixed networks'


@dataclasses.dataclass(frozen=True)
class Server:
    id: str
    nics: int
    layout: str
    #: The port to attach. It is one more than the NICs.
    spare_port: ty.Any


class _Builder:
    """Make resources for the project "demo", and note how to delete them."""

    def __init__(
        self, cloud: lab_cloud.Cloud, undo: contextlib.ExitStack,
    ) -> None:
        self._cloud = cloud
        self._undo = undo
        self._neutron = cloud.admin.network
        self._subnets = 0

    def _make(self, kind: str, **fields: object) -> ty.Any:
        made = getattr(self._neutron, f'create_{kind}')(
            project_id=self._cloud.member.current_project_id, **fields)
        self._undo.callback(getattr(self._neutron, f'delete_{kind}'), made)
        return made

    def _subnet(self, network: str, **fields: object) -> ty.Any:
        self._subnets += 1
        return self._make('subnet', network_id=network, ip_version=4,
                          cidr=f'10.80.{self._subnets}.0/24', **fields)

    def network(self, **fields: object) -> str:
        network: str = self._make('network', name='timed', **fields).id
        self._subnet(network)
        return network

    def server(
        self, layout: str, nics: list[dict[str, str]], spare_network: str,
    ) -> Server:
        port = self._make('port', network_id=spare_network)
        member = self._cloud.member
        server = member.compute.create_server(
            name='timed', flavor_id='2', networks=nics,
            image_id=member.image.find_image('guest').id).id
        self._undo.callback(self._cloud.delete_server, server)
        return Server(server, len(nics), layout, port)

    def mixed_server(self) -> Server:
        """Use each kind of resource that the info cache draws on."""
        dual = self._make('network', name='timed').id
        subnet = self._subnet(
            dual, dns_nameservers=['192.0.2.2', '192.0.2.1'])
        self._neutron.update_subnet(subnet, host_routes=[
            {'destination': '192.0.2.0/24', 'nexthop': subnet.gateway_ip}])
        self._make('subnet', network_id=dual, ip_version=6, cidr='fd00::/64')
        self._make('port', network_id=dual, device_owner='network:dhcp')
        segmented = self.network(segments=[
            {'provider:network_type': 'vlan',
             'provider:physical_network': 'physnet',
             'provider:segmentation_id': tag} for tag in (300, 301)])

        public = self._neutron.find_network('public').id
        router = self._make(
            'router', external_gateway_info={'network_id': public})
        self._neutron.add_interface_to_router(router, subnet.id)
        self._undo.callback(
            self._neutron.remove_interface_from_router, router, subnet.id)
        ports = [self._make('port', network_id=network)
                 for network in (dual, segmented, dual, self._cloud.network)]
        for port in ports[0], ports[2]:
            self._make('ip', floating_network_id=public, port_id=port.id)
        return self.server(MIXED, [{'port': port.id} for port in ports], dual)


@contextlib.contextmanager
def booted(cloud: lab_cloud.Cloud) -> abc.Iterator[list[Server]]:
    """Boot the servers, and delete everything at the end of the block."""
    util.say('booting the servers with many NICs')
    with contextlib.ExitStack() as undo:
        build = _Builder(cloud, undo)
        spare, *networks = [build.network() for _ in range(NICS + 1)]
        servers = [build.mixed_server()]
        for layout, chosen, spare_network in (
            (ONE_NETWORK, [cloud.network] * NICS, cloud.network),
            (A_NETWORK_EACH, networks, spare),
        ):
            # One at a time, or the ports may not be wired soon enough.
            cloud.wait_for_guest(servers[-1].id)
            servers.append(build.server(
                layout, [{'uuid': network} for network in chosen],
                spare_network))
        cloud.wait_for_guest(servers[-1].id)
        yield servers
