# SPDX-License-Identifier: Apache-2.0

"""Set up each host's Open vSwitch, and OVN's databases."""

import pathlib

from lab import paths
from lab.runtime import hosts
from lab import util

OVS_DATABASE = '/run/openvswitch/conf.db'
OVN_DATABASES = {name: paths.DATA / f'ovn-{name}.db' for name in ('nb', 'sb')}


def ovn_socket(name: str) -> pathlib.Path:
    return paths.RUN / f'ovn-{name}.sock'


def create_ovn_databases() -> None:
    for name, file in OVN_DATABASES.items():
        file.unlink(missing_ok=True)
        util.run(
            'ovsdb-tool', 'create', file,
            f'/usr/share/ovn/ovn-{name}.ovsschema')


def create_database(host: hosts.Host) -> None:
    if not host.path(OVS_DATABASE).exists():
        host.run('ovsdb-tool', 'create', OVS_DATABASE)


def _vsctl(host: hosts.Host, *words: str) -> None:
    host.run('ovs-vsctl', '--timeout=120', *words)


def create_bridges(host: hosts.Host) -> None:
    # The userspace datapath needs no kernel module.
    _vsctl(
        host, '--may-exist', 'add-br', 'br-int', '--',
        'set', 'bridge', 'br-int', 'datapath_type=netdev', 'fail_mode=secure',
        '--', '--may-exist', 'add-br', 'br-phy', '--',
        'set', 'bridge', 'br-phy', 'datapath_type=netdev', '--',
        '--may-exist', 'add-port', 'br-phy', 'data')


def _tell_ovn(host: hosts.Host, values: dict[str, str]) -> None:
    _vsctl(host, 'set', 'open', '.', *(
        f'external_ids:{key}="{value}"' for key, value in values.items()))


def join_ovn(host: hosts.Host) -> None:
    # The userspace datapath tunnels only from an address on a bridge.
    address = host.address('data')
    host.run('ip', 'address', 'replace', f'{address}/24', 'dev', 'br-phy')
    host.run('ip', 'link', 'set', 'br-phy', 'up')
    _tell_ovn(host, {
        'system-id': f'00000000-0000-4000-8000-{host.number:012}',
        'hostname': host.name,
        'ovn-remote': f'unix:{ovn_socket("sb")}',
        'ovn-encap-type': 'geneve',
        'ovn-encap-ip': address,
        'ovn-bridge-datapath-type': 'netdev',
        'ovn-bridge-mappings': 'physnet:br-phy'})


def offer_to_ovn(host: hosts.Host) -> None:
    """Offer routing and bandwidth. Placement must know the host by now."""
    _tell_ovn(host, {'ovn-cms-options': ','.join([
        *(['enable-chassis-as-gw'] if host == hosts.FIRST else []),
        'resource_provider_bandwidths=br-phy:100000:100000',
        f'resource_provider_hypervisors=br-phy:{host.name}'])})
