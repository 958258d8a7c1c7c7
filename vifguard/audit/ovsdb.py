# SPDX-License-Identifier: Apache-2.0

"""Send one transaction to OVSDB (RFC 7047).

Not through ovsdbapp or the ovs package: without its optional C extension
their JSON parser takes longer than the rest of the audit, and importing
either brings in eventlet, which prints a notice into every report.
"""

from __future__ import annotations

from collections.abc import Sequence
import contextlib
import json
import socket
import ssl
import typing as ty
from urllib import parse

from vifguard.audit import deadline
from vifguard.audit import text
from vifguard import errors

Operation = ty.Dict[str, object]
#: By column. The type of each value depends on OVSDB's schema.
Row = ty.Dict[str, ty.Any]

_DEFAULT_PORT = 6640
_REQUEST_ID = 'vifguard'


class Result(ty.TypedDict, total=False):
    """What one operation gives."""

    rows: list[Row]
    # How many rows it has changed.
    count: int
    error: str


class _Reply(ty.TypedDict, total=False):
    error: object
    result: list[Result]


def tls_context(key: str, certificate: str, ca: str) -> ssl.SSLContext:
    """Load the PEM files that an ssl: address needs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in OVS's own tools: the certificates of ovs-pki name no host.
    context.check_hostname = False
    files = ca
    try:
        context.load_verify_locations(ca)
        files = f'{certificate} with {key}'
        # Without a password, OpenSSL would prompt for one.
        context.load_cert_chain(certificate, key, password='')
    except OSError as exc:
        raise errors.Error(
            f'Cannot load {text.cause(files)} for OVSDB: {text.cause(exc)}')
    return context


def transact(
    address: str, operations: Sequence[Operation], timeout: float,
    tls: ssl.SSLContext | None = None,
) -> list[Result]:
    """Return each operation's result.

    :raises FileNotFoundError, ConnectionRefusedError: if nothing listens
    """
    peer = f'OVSDB at {text.cause(address)}'
    request = json.dumps({
        'id': _REQUEST_ID, 'method': 'transact',
        'params': ['Open_vSwitch', *operations]})

    def exchange() -> _Reply:
        with _connect(address, tls) as connection:
            connection.sendall(request.encode())
            return _receive(connection)

    try:
        reply = deadline.call(exchange, timeout, peer)
    except (FileNotFoundError, ConnectionRefusedError):
        raise
    except EOFError:
        raise errors.Error(f'{peer} hung up without a reply.')
    except OSError as exc:
        raise errors.Error(f'Cannot use {peer}: {text.cause(exc)}')
    if reply.get('error'):
        raise errors.Error(f'{peer} refused: {text.cause(reply["error"])}')
    for result in reply['result']:
        if 'error' in result:
            raise errors.Error(f'{peer} refused: {text.cause(result)}')
    return reply['result']


def _connect(address: str, tls: ssl.SSLContext | None) -> socket.socket:
    kind, _, target = address.partition(':')
    if kind == 'unix' and target:
        with contextlib.ExitStack() as unless_connected:
            connection = unless_connected.enter_context(
                socket.socket(socket.AF_UNIX))
            connection.connect(target)
            unless_connected.pop_all()
            return connection
    endpoint = _endpoint(target)
    if kind == 'tcp' and endpoint:
        return socket.create_connection(endpoint)
    if kind == 'ssl' and endpoint:
        if tls is None:
            raise errors.Error(
                f'OVSDB at {text.cause(address)} needs --ovsdb-key, '
                f'--ovsdb-cert and --ovsdb-ca.')
        return tls.wrap_socket(socket.create_connection(endpoint))
    raise errors.Error(
        f'Cannot use the OVSDB address {text.cause(address)}. Give --ovsdb '
        f'unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT.')


def _endpoint(target: str) -> tuple[str, int] | None:
    with contextlib.suppress(ValueError):
        url = parse.urlsplit(f'//{target}')
        if url.hostname:
            return url.hostname, url.port or _DEFAULT_PORT
    return None


def _receive(connection: socket.socket) -> _Reply:
    received = bytearray()
    while chunk := connection.recv(1 << 20):
        received += chunk
        # Messages have no delimiter, so parse whenever one may have ended.
        if not chunk.rstrip().endswith(b'}'):
            continue
        rest = received.decode(errors='replace')
        with contextlib.suppress(json.JSONDecodeError):
            while rest := rest.lstrip():
                message, end = json.JSONDecoder().raw_decode(rest)
                # Anything else is the server's inactivity probe.
                if isinstance(message, dict) and (
                        message.get('id') == _REQUEST_ID):
                    return ty.cast(_Reply, message)
                rest = rest[end:]
    raise EOFError
