# SPDX-License-Identifier: Apache-2.0

"""Render templates/ into the services' configuration files."""

import string

from lab import paths
from lab.runtime import hosts
from lab.runtime import namespace
from lab import settings
from lab import util

SERVICE_PLUGINS = {
    'ovs': 'router,qos,placement,trunk',
    'ovn': 'ovn-router,qos,placement,trunk'}


def render(name: str, **values: object) -> str:
    return string.Template((paths.TEMPLATES / name).read_text()).substitute(
        values, data=paths.DATA, etc=paths.ETC, log=paths.LOG, venv=paths.VENV,
        nova_venv=paths.NOVA_VENV,
        auth_url=namespace.CREDENTIALS['OS_AUTH_URL'],
        mysql='mysql+pymysql://lab:lab@127.0.0.1',
        controller=hosts.FIRST.address(),
        rabbit=f'rabbit://guest:guest@{hosts.FIRST.address()}:5672/')


def compute_files(host: hosts.Host) -> list[str]:
    return [
        'nova.conf', 'nova-compute.conf', f'nova-{host.name}.conf',
        'nova-extra.conf', 'nova-compute-extra.conf']


def _write_for(host: hosts.Host) -> None:
    for template in (paths.TEMPLATES / 'libvirt').iterdir():
        util.write(
            host.path(f'/etc/libvirt/{template.name}'),
            render(f'libvirt/{template.name}', number=host.number))
    util.write(paths.ETC / f'nova-{host.name}.conf', render(
        'nova-host.conf', address=host.address(),
        migration_address=host.address('migration'),
        reserved=0 if host == hosts.FIRST else 2048))
    # No service reads this copy. It is where vifguard looks by default.
    util.write(host.path('/etc/nova/nova.conf'), '\n'.join(
        (paths.ETC / name).read_text() for name in compute_files(host)))


def write(chosen: settings.Settings) -> None:
    accounts = {
        f'as_{user}': render('account.part', user=user).strip()
        for user in ('glance', 'neutron', 'nova', 'placement')}
    for folder in ('etc', chosen.backend):
        for template in (paths.TEMPLATES / folder).iterdir():
            util.write(paths.ETC / template.name, render(
                f'{folder}/{template.name}', **accounts,
                service_plugins=SERVICE_PLUGINS[chosen.backend],
                two_hosts=chosen.host_count == 2))
    for target in settings.TARGETS:
        options = [*chosen.options.get(target, []),
                   *chosen.test_options.get(target, [])]
        if target == 'nova-compute' and chosen.sweep_interval is not None:
            options = [
                *options, 'compute.orphaned_interface_action=reap',
                f'compute.orphaned_interface_interval={chosen.sweep_interval}']
        util.write(
            paths.ETC / f'{target}-extra.conf', settings.as_ini(options))
    for host in chosen.hosts:
        _write_for(host)
