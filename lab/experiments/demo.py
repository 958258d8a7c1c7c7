# SPDX-License-Identifier: Apache-2.0

"""Play the bug report with the openstack client, on stock and patched Nova."""

from concurrent import futures
import os

from lab.harness import cloud
from lab.harness import gates
from lab.harness import traces
from lab.runtime import bringup
from lab import settings
from lab import util
from vifguard import errors

_PATIENCE_SECONDS = 20
_TITLES = {
    'stock': 'Stock Nova', 'stable': 'Nova with the fix',
    'full': 'Nova with a full install'}


def _shell(line: str, user: str = 'demo') -> str:
    """Show a command, run it, and return what it printed."""
    print(f'{user}$ {line}', flush=True)
    account = dict(os.environ, OS_USERNAME=user, OS_PROJECT_NAME=user)
    return util.run(*line.split(), env=account).strip()


def _race(server: str, port: str) -> None:
    with futures.ThreadPoolExecutor() as pool:
        with gates.neutron(gates.PORTS_LISTED) as wait_until_held:
            attach = pool.submit(
                _shell, f'openstack server add port {server} {port}')
            wait_until_held()
            print('  (Neutron is slow to answer Nova, and meanwhile:)')
            _shell(f'openstack port delete {port}', 'admin')
            cloud.wait_for_event(port)
    if refusal := attach.exception():
        print(f'  (the attach fails: {util.tail(str(refusal), 1)})')
    else:
        print('  (the attach reports success)')


def _play(kind: str) -> dict[str, bool]:
    """Return the traces of the deleted port."""
    bringup.refresh(nova=settings.on_hosts(kind), sweep_interval=None)
    print(f'\n=== {_TITLES[kind]} ===')
    lab = cloud.Cloud()
    server = _shell(
        'openstack server create --flavor tiny --image guest '
        '--network private -f value -c id myserver')
    try:
        port = lab.member.network.get_port(_shell(
            'openstack port create --network private -f value -c id myport'))
        lab.wait_for_guest(server)
        _race(server, port.id)
        print(f'  (Nova gets {_PATIENCE_SECONDS} s to clean up)', flush=True)
        traces.left(server, port, _PATIENCE_SECONDS)
        print(_shell(f'openstack port list --server {server}'))
        print(_shell(f'virsh domiflist {server}', 'root'), end='\n\n')
        return traces.read(server, port)
    finally:
        lab.delete_server(server)


def play(install: str) -> None:
    stock, patched = _play('stock'), _play(install)
    print(f'{"Trace of the deleted port":28}{"stock":8}patched')
    for name in stock:
        before, after = (
            'LEFT' if found[name] else '-' for found in (stock, patched))
        print(f'{name:28}{before:8}{after}')
    if not stock['live XML']:
        raise errors.Error('stock Nova left no zombie: the race was missed')
    left = {name for name, seen in patched.items() if seen}
    if left - (traces.LEFT_BY_ANY_DELETE if install == 'stable' else set()):
        raise errors.Error('patched Nova left traces of the port')
    print('\nStock Nova left a zombie NIC. Patched Nova removed it.')
    if left:
        print('Stock Nova leaves those database entries after any delete of '
              'an attached port. A full install clears them too.')
    print('The lab is still up: "./run lab down" stops it.')
