# SPDX-License-Identifier: Apache-2.0

"""Bring the running lab into line with its settings and with the checkout."""

from collections import abc
from concurrent import futures
import typing as ty

from lab.install import checkout
from lab import paths
from lab.runtime import config
from lab.runtime import hosts
from lab.runtime import schemas
from lab.runtime import seed
from lab.runtime import service
from lab.runtime import services
from lab.runtime import switches
from lab import settings
from lab import util
from vifguard import errors

Table = dict[str, service.Service]

_LOCK = paths.STATE / 'bringup.lock'
_DONE = paths.DATA / 'done'


def _once(step: abc.Callable[..., None], *arguments: str) -> None:
    """Run a step unless it has been finished on this lab's data before."""
    words = [step.__module__.rpartition('.')[2], step.__name__, *arguments]
    done = _DONE / '.'.join(words)
    if not done.exists():
        util.say(f'first start: {", ".join(words)}')
        step(*arguments)
        util.write(done, '')


def _start(table: Table, *names: str) -> None:
    if new := [name for name in names if not table[name].pid()]:
        util.say(f'starting {", ".join(new)}')
    for name in names:
        table[name].start()


def _run(table: Table, *names: str) -> None:
    _start(table, *names)
    for name in names:
        table[name].wait()


def _on_each(chosen: settings.Settings, *names: str) -> list[str]:
    return [host.service(name) for host in chosen.hosts for name in names]


def _switches(table: Table, chosen: settings.Settings) -> None:
    for host in chosen.hosts:
        switches.create_database(host)
        _run(table, host.service('ovsdb'))
        _run(table, host.service('vswitchd'))
        switches.create_bridges(host)
    if chosen.backend == 'ovn':
        _once(switches.create_ovn_databases)
        _run(table, 'ovn-nb', 'ovn-sb')
        # ovn-controller crashes on a database that northd has yet to fill.
        _run(table, 'ovn-northd')
        for host in chosen.hosts:
            switches.join_ovn(host)
        _run(table, *_on_each(chosen, 'ovn-controller'))


def _infrastructure(table: Table, chosen: settings.Settings) -> None:
    # RabbitMQ would otherwise start an epmd that listens everywhere.
    _run(table, 'epmd')
    slow = ('rabbitmq', *_on_each(chosen, 'virtlogd', 'libvirtd'))
    _start(table, *slow)
    _once(schemas.mariadb)
    _run(table, 'mariadb')
    _switches(table, chosen)
    with futures.ThreadPoolExecutor() as pool:
        list(pool.map(_once, (
            schemas.neutron, schemas.nova, schemas.keystone, schemas.glance,
            schemas.placement)))
    _run(table, *slow)


def _control_plane(table: Table, chosen: settings.Settings) -> None:
    _start(table, 'keystone', 'placement', 'glance', 'proxy')
    table['keystone'].wait()
    _once(seed.identity)
    _run(
        table, 'placement', 'glance', 'proxy', 'neutron-api',
        'neutron-ovn' if chosen.backend == 'ovn' else 'neutron-rpc',
        'nova-api', 'nova-conductor', 'nova-scheduler')


def _compute_hosts(table: Table, chosen: settings.Settings) -> None:
    daemons = _on_each(chosen, 'nova-compute')
    if chosen.backend == 'ovs':
        daemons += ['neutron-l3', *_on_each(chosen, 'neutron-ovs')]
    _start(table, *daemons)
    for step in (seed.image, seed.flavors, seed.networks):
        _once(step)
    _run(table, *daemons)
    for host in chosen.hosts:
        _once(schemas.host, host.name)
        if chosen.backend == 'ovn':
            switches.offer_to_ovn(host)
    seed.uplinks()
    # After a long stop, the scheduler waits for a new heartbeat.
    nova, names = seed.connect().compute, {host.name for host in chosen.hosts}
    util.wait("nova-compute's heartbeat", lambda: names <= {
        row.host for row in nova.services(binary='nova-compute')
        if row.state == 'up'}, pause=1)


def choose_shape(
    backend: ty.Optional[str], host_count: ty.Optional[int],
) -> None:
    """Note the back end and the number of hosts, where they are given."""
    with util.locked(_LOCK):
        chosen = settings.load()
        if backend not in (None, chosen.backend) and _DONE.exists():
            raise errors.Error(
                f'the networks of this lab belong to {chosen.backend}: run '
                f'"./run lab down --wipe", or set VIFGUARD_LAB to a new '
                f'folder')
        chosen.backend = backend or chosen.backend
        chosen.host_count = host_count or chosen.host_count
        chosen.save()


def converge(**changes: object) -> None:
    """Change settings; start what is stopped, and restart what is outdated.

    This does not read the checkout, so an edit cannot reach a test run.
    """
    with util.locked(_LOCK):
        chosen = settings.load()
        vars(chosen).update(changes)
        config.write(chosen)
        for kind in set(chosen.nova.values()) - {'stock'}:
            checkout.patch(kind)
        chosen.save()
        for unused in hosts.ALL[chosen.host_count:]:
            for daemon in reversed(services.of_host(unused, chosen)):
                daemon.stop()
        table = services.table(chosen)
        for stage in (_infrastructure, _control_plane, _compute_hosts):
            stage(table, chosen)


def refresh(**changes: ty.Any) -> None:
    """Converge on the checkout's current files."""
    with util.locked(_LOCK):
        checkout.install()
    converge(test_options={}, **changes)
