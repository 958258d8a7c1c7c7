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

"""Time vifguard audit on large hosts: python -m tools.benchmarks.audit.

It runs the real command against libvirt's test driver, a real ovsdb-server
and a stand-in for Neutron, and exits 1 if a target is missed.
"""

import argparse
import json
import os
import pathlib
import random
import subprocess
import sys
import tempfile
import time
import typing as ty

from tests.audit import standins

NICS = 4
# One domain in this many has a NIC whose port is gone.
ZOMBIE_RATE = 100
# For the first size; they scale with the others.
MAX_SECONDS = 10
MAX_MIB = 200
SIZES = (1000, 10000)

_PORTS_PER_TRANSACTION = 200
_VIFGUARD = 'import sys; from vifguard import cli; sys.exit(cli.main())'


class Result(ty.NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    listings: int
    confirmations: int
    found: set[str]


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
    size: int, folder: pathlib.Path, cloud: ty.Any, ovsdb: ty.Any,
) -> list[str]:
    """Make a healthy host, and return the arguments that audit it."""
    rng = random.Random(size)
    domains = []
    for number in range(size):
        server = standins.make_id(rng)
        ports = [standins.make_port(rng, server) for _ in range(NICS)]
        cloud.ports.update((port['id'], port) for port in ports)
        domains.append(standins.domain_xml(
            server, f'server-{number}', map(standins.nic_xml, ports),
            [port['id'] for port in ports]))
    fill_ovsdb(ovsdb.address, list(cloud.ports.values()))
    (folder / 'node.xml').write_text(f'<node>{"".join(domains)}</node>')
    (folder / 'nova.conf').write_text(cloud.nova_conf())
    return [
        f'--config-file={folder}/nova.conf', f'--ovsdb={ovsdb.address}',
        f'--connect=test://{folder}/node.xml']


def measure(arguments: list[str], cloud: ty.Any) -> Result:
    cloud.freeze()
    cloud.requests.clear()
    started = time.monotonic()
    with subprocess.Popen(
        [sys.executable, '-c', _VIFGUARD, '-q', 'audit', '-f', 'json',
         '--timeout=600', *arguments], stdout=subprocess.PIPE,
    ) as process:
        findings = json.load(ty.cast(ty.IO[bytes], process.stdout))
        usage = os.wait4(process.pid, 0)[2]
    listings = sum('?' in request for request in cloud.requests)
    return Result(
        time.monotonic() - started, usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1024, listings, len(cloud.requests) - listings,
        {finding['port'] for finding in findings})


def run(size: int) -> bool:
    """Print the figures for one size. Return whether they meet the targets."""
    met = True
    scale = size / SIZES[0]
    with tempfile.TemporaryDirectory() as folder, \
            standins.Cloud() as cloud, standins.Ovsdb() as ovsdb:
        arguments = build_host(size, pathlib.Path(folder), cloud, ovsdb)
        for gone in (set(), set(list(cloud.ports)[::NICS * ZOMBIE_RATE])):
            for port_id in gone:
                del cloud.ports[port_id]
            result = measure(arguments, cloud)
            print(
                f'| {size} | {len(gone)} | {result.seconds:.1f} | '
                f'{result.cpu_seconds:.1f} | {result.mib:.0f} | '
                f'{result.listings} | {result.confirmations} |', flush=True)
            met &= (
                result.found == gone and
                result.seconds < MAX_SECONDS * scale and
                result.mib < MAX_MIB * scale and
                result.listings <= size * NICS / 100 and
                result.confirmations <= 2 * len(gone))
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'domains', nargs='*', type=int, default=SIZES,
        help=f'sizes to run, each at least {SIZES[0]} (default: %(default)s)')
    sizes = parser.parse_args().domains
    if min(sizes) < SIZES[0]:
        parser.error(f'the targets start at {SIZES[0]} domains')
    if not standins.Ovsdb.executable():
        parser.error('ovsdb-server is not installed')
    print('| Domains | Zombies | Seconds | CPU seconds | MiB | Listings | '
          'Confirmations |\n' + '|--:' * 7 + '|')
    if all([run(size) for size in sizes]):
        return 0
    print('A target was missed.', file=sys.stderr)
    return 1


if __name__ == '__main__':
    sys.exit(main())
