# SPDX-License-Identifier: Apache-2.0

"""Count what the collector costs with many ports. Stock Nova has none."""

import contextlib
import json
import shutil
import typing as ty

import psutil

from lab.experiments import suites
from lab.experiments.timing import fleet
from lab.experiments.timing import logs
from lab.harness import cloud as lab_cloud
from lab.harness import database
from lab.harness import operator
from lab.harness import traces
from lab import paths
from lab.runtime import bringup
from lab.runtime import hosts
from lab import settings
from lab import util

PORTS, SWEEPS = 1000, 100
# The first sweeps fill caches, so growth is measured from after them.
_WARM_UP = 10
# However short its interval, the collector sweeps only every 10 seconds or so.
_SECONDS_PER_SWEEP = 15
_KBPS = 100


class Count(ty.NamedTuple):
    name: str
    value: float
    goal: float


def _add_idle_ports(
    cloud: lab_cloud.Cloud, server: str, undo: contextlib.ExitStack,
) -> None:
    """Give the host real ports, each with a record, but with no NIC."""
    neutron = cloud.admin.network
    network = neutron.create_network(is_port_security_enabled=False)
    undo.callback(neutron.delete_network, network)
    # Through the API this would take minutes.
    undo.callback(
        database.query, 'SET STATEMENT foreign_key_checks = 1 FOR DELETE FROM '
        'neutron.ports WHERE network_id = %s', network.id)
    folder = hosts.FIRST.path(paths.NOVA / 'vifs' / hosts.FIRST.name / server)
    undo.callback(shutil.rmtree, folder)
    vif, = traces.info_cache(server)
    for port in neutron.create_ports(
            [{'network_id': network.id, 'device_id': server}] * (PORTS - 1)):
        util.write(folder / f'{port.id}.json', json.dumps(
            {'version': 1, 'vif': dict(vif, id=port.id)}))


def _after_sweep(number: int) -> tuple[int, int, int]:
    """Return the sweeps so far, and nova-compute's threads and bytes."""
    def sweeps() -> int:
        return int(operator.status(hosts.FIRST)['counters']['sweeps'])

    util.wait('the sweeps', lambda: sweeps() >= number,
              number * _SECONDS_PER_SWEEP, 0.05)
    status = operator.status(hosts.FIRST)
    swept = status['sweep']['last']['ports']
    util.require(swept == PORTS, f'the sweep saw {swept} ports')
    process = psutil.Process(status['pid'])
    return sweeps(), process.num_threads(), process.memory_info().rss


def idle_host(cloud: lab_cloud.Cloud) -> list[Count]:
    with cloud.servers(1) as (server,), contextlib.ExitStack() as undo:
        _add_idle_ports(cloud, server, undo)
        bringup.converge(sweep_interval=1)
        undo.callback(bringup.converge, sweep_interval=suites.NO_SWEEP)
        before = _after_sweep(_WARM_UP)
        with logs.following('proxy') as log:
            after = _after_sweep(before[0] + SWEEPS)
            requests = logs.count_requests(log.read())
    sweeps, threads, size = (new - old for old, new in zip(before, after))
    return [
        Count(f'requests a sweep, {PORTS} ports', requests // sweeps, 10),
        Count(f'threads gained in {SWEEPS} sweeps', threads, 0),
        Count(f'MiB gained in {SWEEPS} sweeps', round(size / 2 ** 20), 0)]


def qos_deletes(cloud: lab_cloud.Cloud) -> list[Count]:
    ports = [cloud.create_bandwidth_port(_KBPS) for _ in range(fleet.NICS)]
    doomed = ports[::2]
    with contextlib.ExitStack() as undo:
        for port in ports:
            undo.callback(cloud.delete_port, port)
        server = cloud.create_server('timed', *ports)
        undo.callback(cloud.delete_server, server)
        cloud.wait_for_guest(server)
        lab_cloud.wait_for_quiet(server)
        held = (server, hosts.FIRST.name, _KBPS * (len(ports) - len(doomed)))
        with logs.following('proxy') as log:
            for port in doomed:
                cloud.delete_port(port)
            util.wait('the clean-up', lambda: (
                held in traces.bandwidth() and traces.recorded_ports(
                    server).isdisjoint(port.id for port in doomed)), 300, 1)
            requests = logs.count_requests(log.read())
    return [Count('requests to delete 8 of 16 QoS ports', requests, 100)]


def run() -> list[Count]:
    util.say('counting with many ports')
    bringup.converge(
        nova=settings.on_hosts('full'), sweep_interval=suites.NO_SWEEP)
    return [*qos_deletes(lab_cloud.Cloud()), *idle_host(lab_cloud.Cloud())]
