# SPDX-License-Identifier: Apache-2.0

"""Read and damage the services' databases, behind their backs."""

from collections import abc
import contextlib
import typing as ty

import pymysql

from lab.runtime import services
from lab import settings
from lab import util

_LOGIN = ('--no-defaults', '--host=127.0.0.1', '--user=lab', '--password=lab')


@contextlib.contextmanager
def _cursor() -> abc.Iterator[ty.Any]:
    with pymysql.connect(
        host='127.0.0.1', user='lab', password='lab', database='nova',
        ssl_disabled=True,  # or each poll would load the CA certificates
        autocommit=True, init_command='SET foreign_key_checks = 0',
    ) as connection, connection.cursor() as cursor:
        yield cursor


def query(statement: str, *values: object) -> list[ty.Any]:
    """Return the first column of each row. Plain table names are Nova's."""
    with _cursor() as cursor:
        cursor.execute(statement, values)
        return [row[0] for row in cursor.fetchall()]


def blocked_statements() -> list[str]:
    """Return Neutron's statements that have been running for a second."""
    return query(
        'SELECT info FROM information_schema.processlist '
        'WHERE db = %s AND info IS NOT NULL AND time_ms > 1000', 'neutron')


@contextlib.contextmanager
def port_locked(port: ty.Any) -> abc.Iterator[None]:
    """Stop whoever changes a port, in the middle of their transaction."""
    with _cursor() as cursor:
        cursor.execute('BEGIN')
        cursor.execute(
            'SELECT id FROM neutron.ports WHERE id = %s FOR UPDATE', [port.id])
        yield


def dump_neutron() -> str:
    return util.run(
        'mariadb-dump', *_LOGIN, '--single-transaction', '--add-drop-database',
        '--databases', 'neutron')


def restore_neutron(dump: str) -> None:
    """Stop Neutron's servers, load a dump, and start them again."""
    other = 'ovn' if settings.load().backend == 'ovn' else 'rpc'
    servers = services.named('neutron-api', f'neutron-{other}')
    for server in servers:
        server.stop()
    util.run('mariadb', *_LOGIN, input=dump)
    for server in servers:
        server.start()
    for server in servers:
        server.wait()


@contextlib.contextmanager
def neutron_restored(dump: str) -> abc.Iterator[None]:
    """Load an older dump, and bring the present back at the block's end."""
    present = dump_neutron()
    restore_neutron(dump)
    try:
        yield
    finally:
        restore_neutron(present)
