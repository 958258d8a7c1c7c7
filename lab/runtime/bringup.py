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

"""Bring the running lab into line with its settings and with the checkout."""

from collections import abc
from concurrent import futures

from lab.install import checkout
from lab import paths
from lab.runtime import config
from lab.runtime import schemas
from lab.runtime import seed
from lab.runtime import service
from lab.runtime import services
from lab import settings
from lab import util

Table = dict[str, service.Service]

_LOCK = paths.STATE / 'bringup.lock'


def _once(step: abc.Callable[[], None]) -> None:
    """Run a step unless it has been finished on this lab's data before."""
    name = f'{step.__module__.rpartition(".")[2]}.{step.__name__}'
    done = paths.DATA / 'done' / name
    if not done.exists():
        util.say(f'first start: {name.replace(".", ", ")}')
        step()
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


def _infrastructure(table: Table) -> None:
    # RabbitMQ would otherwise start an epmd that listens everywhere.
    _run(table, 'epmd')
    _start(table, 'rabbitmq', 'virtlogd', 'libvirtd')
    if not services.OVS_DATABASE.exists():
        util.run('ovsdb-tool', 'create', services.OVS_DATABASE)
    _once(schemas.mariadb)
    _run(table, 'ovsdb', 'vswitchd', 'mariadb')
    util.run(
        'ovs-vsctl', '--timeout=60', '--may-exist', 'add-br', 'br-int', '--',
        'set', 'bridge', 'br-int', 'datapath_type=netdev', 'fail_mode=secure')
    with futures.ThreadPoolExecutor() as pool:
        list(pool.map(_once, (
            schemas.neutron, schemas.nova, schemas.keystone, schemas.glance,
            schemas.placement)))
    _run(table, 'rabbitmq', 'virtlogd', 'libvirtd')


def _control_plane(table: Table) -> None:
    _start(table, 'keystone', 'placement', 'glance', 'proxy')
    table['keystone'].wait()
    _once(seed.identity)
    _run(
        table, 'placement', 'glance', 'proxy', 'neutron-api', 'neutron-rpc',
        'nova-api', 'nova-conductor', 'nova-scheduler')


def _compute_host(table: Table) -> None:
    (paths.DATA / 'nova/instances').mkdir(parents=True, exist_ok=True)
    agents = ('neutron-ovs', 'neutron-l3', 'nova-compute')
    _start(table, *agents)
    for step in (seed.image, seed.flavors, seed.networks):
        _once(step)
    _run(table, *agents)
    _once(schemas.hosts)
    seed.uplinks()
    # After a long stop, the scheduler waits for a new heartbeat.
    nova = seed.connect().compute
    util.wait("nova-compute's heartbeat", lambda: any(
        row.state == 'up' for row in nova.services(binary='nova-compute')))


def converge(**changes: object) -> None:
    """Change settings; start what is stopped, and restart what is outdated.

    This does not read the checkout, so an edit cannot reach a test run.
    """
    with util.locked(_LOCK):
        chosen = settings.load()
        vars(chosen).update(changes)
        config.write(chosen)
        if chosen.patched:
            checkout.patch()
        chosen.save()
        table = services.table(chosen)
        _infrastructure(table)
        _control_plane(table)
        _compute_host(table)


def refresh(**changes: object) -> None:
    """Converge on the checkout's current files."""
    with util.locked(_LOCK):
        checkout.install()
    converge(**changes)
