# SPDX-License-Identifier: Apache-2.0

"""The proxy between nova-compute and Neutron: a slow Neutron on demand.

It changes no request and no answer. A gate connects to its control
socket and names one message; the proxy holds that message back until the gate
disconnects, so a test that dies leaves nothing held.
"""

import contextlib
import http.client
import http.server
import json
import re
import socketserver
import threading
import typing as ty

from lab import paths

CONTROL = paths.RUN / 'proxy.sock'
# Below Nova's RPC timeout of 60 s.
_HOLD_SECONDS = 50
_HOP_HEADERS = ('connection', 'content-length', 'transfer-encoding')

_lock = threading.Lock()
_gates: list['_Control'] = []


class _Control(socketserver.StreamRequestHandler):
    """One gate: patterns to see in order, of which the last is held.

    A pattern that starts with "its " matches only in the same request of
    Nova's as the pattern before it.
    """

    request_id = ''

    def handle(self) -> None:
        self.patterns: list[str] = json.loads(self.rfile.readline())
        self.opened = threading.Event()
        with _lock:
            _gates.append(self)
        try:
            self.wfile.write(b'armed\n')
            with contextlib.suppress(OSError):
                self.rfile.read()
        finally:
            with _lock:
                _gates.remove(self)
            self.opened.set()

    def catches(self, message: str, request_id: str) -> bool:
        its = 'its ' * (request_id == self.request_id)
        if self.patterns and any(re.match(self.patterns[0], text)
                                 for text in (message, its + message)):
            self.request_id = request_id
            del self.patterns[0]
            return not self.patterns
        return False


def _pass_gates(message: str, request_id: str) -> None:
    with _lock:
        closed = [gate for gate in _gates if gate.catches(message, request_id)]
    for gate in closed:
        with contextlib.suppress(OSError, ValueError):
            gate.wfile.write(b'held\n')
        gate.opened.wait(_HOLD_SECONDS)


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    disable_nagle_algorithm = True

    def _ask_neutron(self, body: bytes) -> tuple[int, ty.Any, bytes]:
        neutron = http.client.HTTPConnection('127.0.0.1', 9696, timeout=120)
        with contextlib.closing(neutron):
            neutron.request(self.command, self.path, body, dict(self.headers))
            answer = neutron.getresponse()
            return answer.status, answer.getheaders(), answer.read()

    def _relay(self) -> None:
        body = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        request_id = self.headers.get('X-OpenStack-Request-ID', '-')
        _pass_gates(f'request {self.command} {self.path}', request_id)
        try:
            status, headers, body = self._ask_neutron(body)
        except (OSError, http.client.HTTPException):
            self.send_error(503, 'Neutron is not answering')
            return
        _pass_gates(f'answer {self.command} {self.path}', request_id)
        self.log_message(
            '%s %s %s %s', request_id, self.command, self.path, status)
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
        self.send_header('Content-Length', str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_GET = do_POST = do_PUT = _relay


def main() -> None:
    CONTROL.unlink(missing_ok=True)
    control = socketserver.ThreadingUnixStreamServer(str(CONTROL), _Control)
    threading.Thread(target=control.serve_forever, daemon=True).start()
    relay = http.server.ThreadingHTTPServer(('', 9697), _Relay)
    relay.serve_forever()


if __name__ == '__main__':
    main()
