# SPDX-License-Identifier: Apache-2.0

"""Time vifguard audit on large hosts and on a fleet: ./run audit-benchmark.

It runs the real command against libvirt's test driver, real ovsdb-servers
and a stand-in for the APIs, and exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import pathlib
import random
import socket
import subprocess
import sys
import tempfile
import time
import typing as ty

from tests.audit import daemons
from tests.audit import standins

NICS = 4
# One domain in this many has a NIC whose port is gone.
ZOMBIE_RATE = 100
# For the first size; they scale with the others.
MAX_SECONDS = 10
MAX_MIB = 200
SIZES = (1000, 10000)

FLEET_HOSTS = 300
FLEET_DOMAINS = 50
FLEET_MAX_SECONDS = 60
FLEET_MAX_MIB = 500

_PORTS_PER_TRANSACTION = 200
_VIFGUARD = 'import sys; from vifguard import cli; sys.exit(cli.main())'


class Result(ty.NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    listings: int
    confirmations: int
    found: set[str]
    stderr: str

    def print_row(self, hosts: int, domains: int) -> None:
        print(
            f'| {hosts} | {domains} | {len(self.found)} | '
            f'{self.seconds:.1f} | {self.cpu_seconds:.1f} | {self.mib:.0f} | '
            f'{self.listings} | {self.confirmations} |', flush=True)


def fill_ovsdb(address: str, ports: list[dict[str, ty.Any]]) -> None:
    for start in range(0, len(ports), _PORTS_PER_TRANSACTION):
        operations: list[object] = ['Open_vSwitch']
        added = []
        for n, port in enumerate(ports[start:start + _PORTS_PER_TRANSACTION]):
            name = standins.device(port)
            ids = ['map', list(standins.external_ids(port).items())]
            operations += [
                {'op': 'insert', 'table': 'Interface', 'uuid-name': f'i{n}',
                 'row': {'name': name, 'external_ids': ids}},
                {'op': 'insert', 'table': 'Port', 'uuid-name': f'p{n}',
                 'row': {'name': name, 'interfaces': ['named-uuid', f'i{n}']}}]
            added.append(['named-uuid', f'p{n}'])
        operations.append({
            'op': 'mutate', 'table': 'Bridge', 'where': [],
            'mutations': [['ports', 'insert', ['set', added]]]})
        reply = subprocess.check_output(
            ['ovsdb-client', 'transact', address, json.dumps(operations)])
        if b'"error"' in reply:
            raise RuntimeError(reply[-300:])


def build_host(
    name: str, size: int, cloud: ty.Any, ovsdb: ty.Any,
) -> list[str]:
    """Give a healthy host its ports, and return the XML of its domains."""
    rng = random.Random(name)
    domains, all_ports = [], []
    for number in range(size):
        server = standins.make_id(rng)
        ports = [standins.make_port(rng, server, name) for _ in range(NICS)]
        all_ports += ports
        domains.append(standins.domain_xml(
            server, f'server-{number}', map(standins.nic_xml, ports),
            [port['id'] for port in ports]))
    cloud.ports.update((port['id'], port) for port in all_ports)
    fill_ovsdb(ovsdb.address, all_ports)
    return domains


def delete_ports(cloud: ty.Any, one_in: int) -> set[str]:
    """Make a zombie in one of so many domains. Return the ports' ids."""
    gone = set(list(cloud.ports)[::NICS * one_in])
    for port_id in gone:
        del cloud.ports[port_id]
    return gone


def measure(arguments: list[str], cloud: ty.Any) -> Result:
    cloud.freeze()
    cloud.requests.clear()
    started = time.monotonic()
    with tempfile.TemporaryFile('w+') as stderr, subprocess.Popen(
        [sys.executable, '-c', _VIFGUARD, 'audit', '-f', 'json', *arguments],
        stdout=subprocess.PIPE, stderr=stderr,
    ) as process:
        findings = ty.cast(ty.IO[bytes], process.stdout).read() or b'[]'
        usage = os.wait4(process.pid, 0)[2]
        stderr.seek(0)
        remarks = stderr.read()
    print(remarks, end='', file=sys.stderr)
    listings = sum('?' in request for request in cloud.requests)
    return Result(
        time.monotonic() - started, usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1024, listings, len(cloud.requests) - listings,
        {finding['port'] for finding in json.loads(findings)}, remarks)


def run_host(size: int, folder: pathlib.Path) -> bool:
    """Print the figures for one size. Return whether they meet the targets."""
    met = True
    scale = size / SIZES[0]
    with standins.Cloud() as cloud, daemons.Ovsdb() as ovsdb:
        domains = build_host(standins.HOST, size, cloud, ovsdb)
        (folder / 'node.xml').write_text(f'<node>{"".join(domains)}</node>')
        (folder / 'nova.conf').write_text(cloud.nova_conf())
        for zombies in (False, True):
            gone = delete_ports(cloud, ZOMBIE_RATE) if zombies else set()
            result = measure([
                f'--config-file={folder}/nova.conf', '--timeout=600',
                f'--ovsdb={ovsdb.address}',
                f'--connect=test://{folder}/node.xml'], cloud)
            result.print_row(1, size)
            met &= (
                result.found == gone and 'Checked' in result.stderr and
                result.seconds < MAX_SECONDS * scale and
                result.mib < MAX_MIB * scale and
                result.listings <= size * NICS / 100 and
                result.confirmations <= 2 * len(gone))
    return met


def run_fleet(folder: pathlib.Path) -> bool:
    """One libvirtd plays every host but the last, which never answers."""
    with contextlib.ExitStack() as stack:
        cloud = stack.enter_context(standins.Cloud())
        libvirtd = stack.enter_context(daemons.Libvirtd())
        cloud.hosts = [f'host-{number:03}' for number in range(FLEET_HOSTS)]
        *healthy, hung = cloud.hosts
        for host in healthy:
            ovsdb = stack.enter_context(daemons.Ovsdb())
            libvirtd.define_host(
                host, build_host(host, FLEET_DOMAINS, cloud, ovsdb))
            (folder / f'{host}.ovsdb').symlink_to(ovsdb.socket)
            (folder / f'{host}.libvirt').symlink_to(libvirtd.socket)
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(f'{folder}/{hung}.libvirt')
        listener.listen()
        gone = delete_ports(cloud, FLEET_DOMAINS * 10)
        (folder / 'nova.conf').write_text(cloud.nova_conf())
        result = measure([
            f'--config-file={folder}/nova.conf', '--all-hosts',
            f'--ovsdb=unix:{folder}/{{host}}.ovsdb',
            f'--connect=test+unix://{libvirtd.folder}/{{host}}.xml'
            f'?socket={folder}/{{host}}.libvirt'], cloud)
    result.print_row(FLEET_HOSTS, FLEET_DOMAINS)
    return (
        result.found == gone and f'{hung}: libvirt' in result.stderr and
        f'on {len(healthy)} hosts' in result.stderr and
        result.seconds < FLEET_MAX_SECONDS and result.mib < FLEET_MAX_MIB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'domains', nargs='*', type=int, default=SIZES,
        help=f'sizes of one host, each at least {SIZES[0]} '
             f'(default: %(default)s)')
    parser.add_argument('--only', choices=('host', 'fleet'))
    args = parser.parse_args()
    if min(args.domains) < SIZES[0]:
        parser.error(f'the targets start at {SIZES[0]} domains')
    for program in ('libvirtd', 'ovsdb-server', 'saslpasswd2'):
        if not daemons.find(program):
            parser.error(f'{program} is not installed; see docs/testing.md')
    print('| Hosts | Domains each | Zombies | Seconds | CPU seconds | MiB | '
          'Listings | Confirmations |\n' + '|--:' * 8 + '|')
    met = []
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        if args.only != 'fleet':
            met += [run_host(size, folder) for size in args.domains]
        if args.only != 'host':
            met.append(run_fleet(folder))
    if all(met):
        return 0
    print('A target was missed.', file=sys.stderr)
    return 1


if __name__ == '__main__':
    sys.exit(main())
