# SPDX-License-Identifier: Apache-2.0

"""Hold an attach or a move at a chosen stage, without editing Nova."""

from collections import abc
import contextlib
import json
import signal
import socket
import typing as ty

from lab.runtime import hosts
from lab.runtime import proxy
from lab.runtime import services
from vifguard import errors

# The stages of an attach, as the messages between nova-compute and Neutron
# that lead up to them.
PORT_CREATED = ('answer POST /v2.0/ports$',)
BEFORE_BINDING = ('request PUT /v2.0/ports/',)
AFTER_BINDING = ('answer PUT /v2.0/ports/',)
# Nova is about to cache a list of ports that it has already been given. The
# bind's event makes Nova list them too, and that listing may come first.
PORTS_LISTED = (*AFTER_BINDING, r'its answer GET /v2.0/ports\?.*device_id=')


def listing(server: str) -> str:
    """Name the answer that tells a host which ports a server has."""
    return rf'answer GET /v2.0/ports\?.*device_id={server}'


def update(port: ty.Any) -> str:
    """Name the call that binds or unbinds a port."""
    return f'PUT /v2.0/ports/{port.id}$'


def activation(port: ty.Any) -> str:
    """Name the call that hands a port to a move's destination."""
    return f'PUT /v2.0/ports/{port.id}/bindings/.*/activate'


@contextlib.contextmanager
def neutron(stage: abc.Sequence[str]) -> abc.Iterator[abc.Callable[[], None]]:
    """Hold a message until the block ends. Yield a way to wait for it."""
    with socket.socket(socket.AF_UNIX) as control:
        control.settimeout(120)
        control.connect(str(proxy.CONTROL))
        with control.makefile('rb') as replies:

            def expect(word: bytes) -> None:
                with contextlib.suppress(TimeoutError):
                    if replies.readline().strip() == word:
                        return
                raise errors.Error(f'the proxy never saw {stage[-1]!r}')

            control.sendall(json.dumps(stage).encode() + b'\n')
            expect(b'armed')
            yield lambda: expect(b'held')


@contextlib.contextmanager
def frozen(service: str) -> abc.Iterator[None]:
    """Freeze a service. libvirtd stops an attach just before the hot-plug."""
    daemon, = services.named(service)
    daemon.send(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.send(signal.SIGCONT)


@contextlib.contextmanager
def migration() -> abc.Iterator[None]:
    """Slow the migrations' cable, so that a guest takes minutes to copy."""
    for host in hosts.ALL:
        host.run(
            'tc', 'qdisc', 'replace', 'dev', 'migration', 'root', 'tbf',
            'rate', '4mbit', 'burst', '256k', 'limit', '4m')
    try:
        yield
    finally:
        for host in hosts.ALL:
            host.run('tc', 'qdisc', 'delete', 'dev', 'migration', 'root')
