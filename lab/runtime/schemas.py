# SPDX-License-Identifier: Apache-2.0

"""Create each service's database, from nothing."""

import shutil

from lab import paths
from lab.runtime import namespace
from lab.runtime import services
from lab import util


def _recreate(*databases: str) -> None:
    for name in databases:
        util.run(
            'mariadb', services.MARIADB, '-e',
            f'CREATE OR REPLACE DATABASE {name}; GRANT ALL ON {name}.* '
            f"TO lab@'127.0.0.1' IDENTIFIED BY 'lab'")


def mariadb() -> None:
    shutil.rmtree(paths.DATA / 'mariadb', ignore_errors=True)
    util.run('mariadb-install-db', services.MARIADB, '--skip-test-db')


def keystone() -> None:
    _recreate('keystone')
    manage = ['keystone-manage', *services.config_options('keystone.conf')]
    owner = ['--keystone-user=root', '--keystone-group=root']
    url = namespace.CREDENTIALS['OS_AUTH_URL']
    util.run(*manage, 'db_sync')
    util.run(*manage, 'fernet_setup', *owner)
    util.run(*manage, 'credential_setup', *owner)
    util.run(
        *manage, 'bootstrap', '--bootstrap-password=lab',
        '--bootstrap-region-id=RegionOne', f'--bootstrap-public-url={url}',
        f'--bootstrap-internal-url={url}')


def glance() -> None:
    _recreate('glance')
    util.run(
        'glance-manage', *services.config_options('glance-api.conf'),
        'db_sync')


def placement() -> None:
    _recreate('placement')
    util.run(
        'placement-manage', *services.config_options('placement.conf'),
        'db', 'sync')


def neutron() -> None:
    _recreate('neutron')
    util.run(
        'neutron-db-manage', *services.config_options(*services.NEUTRON),
        'upgrade', 'heads')


def _nova_manage(*arguments: str) -> None:
    util.run(
        paths.NOVA_VENV / 'bin/nova-manage',
        *services.config_options(*services.NOVA), *arguments)


def nova() -> None:
    _recreate('nova', 'nova_api', 'nova_cell0')
    _nova_manage('api_db', 'sync')
    _nova_manage('cell_v2', 'map_cell0')
    _nova_manage('db', 'sync')
    _nova_manage('cell_v2', 'create_cell', '--name=cell1')


def host(name: str) -> None:
    """Let the scheduler use a host whose nova-compute has started."""
    _nova_manage('cell_v2', 'discover_hosts')
