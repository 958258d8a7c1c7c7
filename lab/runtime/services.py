# SPDX-License-Identifier: Apache-2.0

"""The table of the lab's daemons."""

from collections import abc
import dataclasses
import pathlib
import socket

from keystoneauth1 import exceptions as ks_exceptions

from lab.install import checkout
from lab import paths
from lab.runtime import config
from lab.runtime import hosts
from lab.runtime import namespace
from lab.runtime import seed
from lab.runtime import service
from lab.runtime import switches
from lab import settings
from lab import util
from vifguard import errors

Check = abc.Callable[[service.Service], bool]

MARIADB = f'--defaults-file={paths.ETC}/mariadb.cnf'
NOVA = ('nova.conf', 'nova-database.conf', 'nova-extra.conf')
_AGENT = ('neutron.conf', 'neutron-backend.conf')
NEUTRON = (*_AGENT, 'neutron-extra.conf')
_JOINED = 'Join ServiceGroup membership'


def _files(names: abc.Iterable[str]) -> list[pathlib.Path]:
    return [paths.ETC / name for name in names]


def config_options(*names: str) -> list[str]:
    return [f'--config-file={file}' for file in _files(names)]


def _listens(port: int, address: str = hosts.FIRST.address()) -> Check:
    def check(_: service.Service) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((address, port)) == 0
    return check


def _logs(text: str) -> Check:
    return lambda daemon: text in daemon.output()


def _answers(*command: str) -> Check:
    def check(_: service.Service) -> bool:
        try:
            util.run(*command)
        except errors.Error:
            return False
        return True
    return check


def _neutron_is_warm(daemon: service.Service) -> bool:
    """Neutron 29 answers 500 for a port until it has run some other query."""
    try:
        return _listens(9696)(daemon) and bool(
            seed.connect().network.get('/networks').ok)
    except ks_exceptions.ClientException:
        return False


def _api(
    name: str, module: str, port: int, files: abc.Sequence[str], *code: str,
) -> service.Service:
    prefix = f'OS_{module.split(".")[0].upper()}_CONFIG'
    listed = list(files)
    if name == 'nova-api':
        listed.insert(0, f'{paths.NOVA_VENV}/etc/nova/api-paste.ini')
    return service.Service(
        name, ['python', '-m', 'lab.runtime.wsgi', module, port],
        _listens(port),
        {f'{prefix}_DIR': str(paths.ETC), f'{prefix}_FILES': ';'.join(listed),
         'ASGI_WORKERS': '1'},
        [*_files(files), *code])


def _daemon(
    name: str, program: str, files: abc.Sequence[str], ready: Check,
    *code: str,
) -> service.Service:
    return service.Service(
        name, [program, *config_options(*files)], ready,
        inputs=[*_files(files), *code])


def _infrastructure() -> list[service.Service]:
    rabbit = {
        'RABBITMQ_NODENAME': 'rabbit@localhost',
        'RABBITMQ_CONFIG_FILE': f'{paths.ETC}/rabbitmq.conf',
        'RABBITMQ_ENABLED_PLUGINS_FILE': f'{paths.RUN}/rabbitmq-plugins',
        'RABBITMQ_MNESIA_BASE': f'{paths.RUN}/rabbitmq',
        'RABBITMQ_LOG_BASE': str(paths.LOG),
        'RABBITMQ_LOGS': '-',
        # One scheduler, and no spinning while it is idle.
        'RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS':
            '+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none',
    }
    return [
        service.Service(
            'epmd', ['epmd', '-address', '127.0.0.1'],
            _listens(4369, '127.0.0.1')),
        service.Service(
            'rabbitmq', ['/usr/lib/rabbitmq/bin/rabbitmq-server'],
            _listens(5672), rabbit),
        service.Service(
            'mariadb', ['mariadbd', MARIADB], _logs('ready for connections')),
    ]


def _with_nova(kind: str, daemon: service.Service) -> service.Service:
    path = namespace.environment()['PATH']
    daemon.env['PATH'] = f'{paths.NOVA_VENV}/bin:{path}'
    if kind != 'stock':
        tree = paths.CODE / kind
        daemon.env['PYTHONPATH'] = f'{tree}:{paths.CHECKOUT}'
        daemon.inputs = [*daemon.inputs, util.stamp_of(tree)]
    return daemon


def _ovn_central(guard: str) -> list[service.Service]:
    sockets = {
        name: f'unix:{switches.ovn_socket(name)}' for name in ('nb', 'sb')}
    return [
        *(service.Service(
            f'ovn-{name}',
            ['ovsdb-server', file, f'--remote=p{sockets[name]}',
             f'--unixctl=/run/ovn/{name}.ctl'],
            _answers('ovsdb-client', 'list-dbs', sockets[name]))
          for name, file in switches.OVN_DATABASES.items()),
        service.Service(
            'ovn-northd',
            ['ovn-northd', *(
                f'--ovn{name}-db={path}' for name, path in sockets.items())],
            _answers(
                'ovn-nbctl', f'--db={sockets["nb"]}', '--timeout=10',
                '--wait=sb', 'sync')),
        _daemon(
            'neutron-ovn', 'neutron-ovn-maintenance-worker', NEUTRON,
            _logs('Maintenance task thread has started'), guard),
    ]


def _ovs_central(guard: str) -> list[service.Service]:
    return [
        _daemon(
            'neutron-rpc', 'neutron-rpc-server', NEUTRON,
            _logs('Selected multiprocessing start method'), guard),
        _daemon(
            'neutron-l3', 'neutron-l3-agent', [*_AGENT, 'neutron-l3.conf'],
            _logs('L3 agent started')),
    ]


def of_host(
    host: hosts.Host, chosen: settings.Settings,
) -> list[service.Service]:
    def answers(*command: str) -> Check:
        return _answers(*host.command(*command))

    if chosen.backend == 'ovn':
        agent = service.Service(
            'ovn-controller',
            ['ovn-controller', '--pidfile', 'unix:/run/openvswitch/db.sock'],
            _logs('ovn-sb.sock: connected'))
    else:
        agent = _daemon(
            'neutron-ovs', 'neutron-openvswitch-agent',
            [*_AGENT, 'neutron-ovs-extra.conf'],
            _logs('iteration:0 completed'))
    daemons = [
        service.Service(
            'ovsdb',
            ['ovsdb-server', switches.OVS_DATABASE, '--pidfile',
             '--remote=punix:/run/openvswitch/db.sock'],
            answers('ovs-vsctl', '--no-wait', 'init')),
        service.Service(
            'vswitchd',
            ['/usr/bin/python3', '-m', 'lab.runtime.vswitchd', '--pidfile'],
            answers('ovs-appctl', 'version')),
        service.Service(
            'virtlogd', ['virtlogd', '--pid-file=/run/libvirt/virtlogd.pid'],
            lambda _: host.path('/run/libvirt/virtlogd-sock').exists()),
        service.Service(
            'libvirtd',
            ['libvirtd', '--listen', '--pid-file=/run/libvirt/libvirtd.pid'],
            answers('virsh', 'version')),
        agent,
        _with_nova(chosen.nova[host.name], _daemon(
            'nova-compute', 'nova-compute', config.compute_files(host),
            _logs(_JOINED))),
    ]
    for daemon in daemons:
        daemon.name = host.service(daemon.name)
        daemon.command = host.command(*daemon.command)
    return daemons


def table(chosen: settings.Settings) -> dict[str, service.Service]:
    # Neutron runs code from the checkout only if it is told to load it.
    guarded = 'vifguard' in ' '.join(chosen.options.get('neutron', []))
    guard = checkout.installed('guard') if guarded else ''
    central = _ovn_central if chosen.backend == 'ovn' else _ovs_central
    controllers = [
        _api('nova-api', 'nova.wsgi.osapi_compute', 8774, NOVA),
        _daemon('nova-conductor', 'nova-conductor', NOVA, _logs(_JOINED)),
        _daemon('nova-scheduler', 'nova-scheduler', NOVA, _logs(_JOINED))]
    return {daemon.name: daemon for daemon in (
        *_infrastructure(),
        _api('keystone', 'keystone.wsgi.api', 5000, ['keystone.conf']),
        _api('glance', 'glance.wsgi.api', 9292, ['glance-api.conf']),
        _api('placement', 'placement.wsgi.api', 8778, ['placement.conf']),
        dataclasses.replace(
            _api('neutron-api', 'neutron.wsgi.api', 9696, NEUTRON, guard),
            ready=_neutron_is_warm),
        *central(guard),
        service.Service(
            'proxy', ['python', '-m', 'lab.runtime.proxy'], _listens(9697),
            inputs=[paths.SOURCE / 'runtime/proxy.py']),
        *(_with_nova(chosen.nova['controllers'], one) for one in controllers),
        *(one for host in chosen.hosts for one in of_host(host, chosen)),
    )}


def named(*names: str) -> list[service.Service]:
    known = table(settings.load())
    for name in names:
        if name not in known:
            raise errors.Error(
                f'no service is called {name!r}; there are {", ".join(known)}')
    return [known[name] for name in names]


def restart(*names: str) -> None:
    daemons = named(*names)
    for daemon in daemons:
        daemon.stop()
        daemon.start()
    for daemon in daemons:
        daemon.wait()
