# SPDX-License-Identifier: Apache-2.0

"""The measurements that one nova-compute process goes through."""

from collections import abc
from concurrent import futures
import contextlib
import json
import os
import re
import time
import typing as ty

from lab.experiments.timing import fleet
from lab.experiments.timing import report
from lab.harness import cloud as lab_cloud
from lab.harness import traces
from lab.runtime import services
from lab import util
from vifguard import errors

_DETACHED = r'"released" by "\S+do_detach_interface"'
_POLL = 0.01


@contextlib.contextmanager
def _logged(pattern: str, count: int = 1) -> abc.Iterator[None]:
    """Leave the block once nova-compute has logged this, so many times."""
    compute, = services.named('nova-compute')
    with compute.log.open(errors='replace') as log:
        log.seek(0, os.SEEK_END)
        yield
        text, found = '', 0

        def seen() -> bool:
            nonlocal text, found
            lines, _, text = (text + log.read()).rpartition('\n')
            found += len(re.findall(pattern, lines))
            return found >= count

        util.wait(repr(pattern), seen, pause=_POLL)


def _count_requests(log: str) -> int:
    """Leave out those of the events that came meanwhile, which only read."""
    requests = re.findall(r'(\S+) (GET|PUT|POST|DELETE) /', log)
    work = {origin for origin, method in requests if method != 'GET'}
    return sum(origin in work or not work for origin, _ in requests)


class Turn:
    def __init__(self, nova: str, results: report.Results) -> None:
        self._cloud = lab_cloud.Cloud()
        self._nova = nova
        self._results = results
        self._proxy, = services.named('proxy')

    @contextlib.contextmanager
    def _timed(self, *case: ty.Any) -> abc.Iterator[None]:
        # Let Neutron and its agent finish with the last change.
        time.sleep(1)
        with self._proxy.log.open() as requests:
            requests.seek(0, os.SEEK_END)
            started = time.monotonic()
            yield
            seconds = time.monotonic() - started
            self._results.tries.setdefault(report.Case(*case), []).append(
                report.Try(
                    self._nova, seconds, _count_requests(requests.read())))

    def _attach(self, server: str, port: ty.Any) -> None:
        if (status := self._cloud.attach(server, port)) != 200:
            raise errors.Error(f'an attach gave HTTP {status}')

    def _detach(self, server: str, *ports: ty.Any) -> None:
        with _logged(_DETACHED, len(ports)):
            for port in ports:
                self._cloud.detach(server, port)
        # The lock is released after a failure too.
        if any(map(traces.has_tap, ports)):
            raise errors.Error('a detach left its NIC in the guest')

    def warm_up(self, server: str, port: ty.Any) -> None:
        """Make nova-compute log in and start its privileged helper."""
        self._attach(server, port)
        self._detach(server, port)

    def start_up(self) -> None:
        compute, = services.named('nova-compute')
        compute.stop()
        with self._timed('start-up'), _logged('Join ServiceGroup membership'):
            compute.start()

    def many_nics(self, server: fleet.Server) -> None:
        for work, act, nics in (('attach', self._attach, server.nics + 1),
                                ('detach', self._detach, server.nics)):
            case = report.Case(work, server.nics, server.layout)
            with self._timed(*case):
                act(server.id, server.spare_port)
            cache = traces.info_cache(server.id)
            if len(cache) != nics:
                raise errors.Error(f'{case}: {len(cache)} VIFs are cached')
            for vif in cache[server.nics:]:
                # Neutron's agent may or may not have wired the new port yet.
                del vif['active']
            self._results.caches.setdefault(case, []).append(json.dumps(cache))

    def one_port(self, server: str, pairs: int, deletes: int) -> None:
        port = self._cloud.create_port()
        self.warm_up(server, port)
        for _ in range(pairs):
            with self._timed('attach'):
                self._attach(server, port)
            with self._timed('detach'):
                self._detach(server, port)
        self._cloud.delete_port(port)

        for _ in range(deletes):
            port = self._cloud.create_port()
            # Neutron would hold our event back behind this one.
            with _logged(f'Received event network-vif-plugged-{port.id}'), (
                    self._timed('attach')):
                self._attach(server, port)
            time.sleep(1.5)
            with self._timed('delete until the NIC is gone'):
                self._cloud.delete_port(port)
                util.wait('the tap to go', lambda: not traces.has_tap(port),
                          pause=_POLL)

    def parallel(self, server: str) -> None:
        ports = [self._cloud.create_port() for _ in range(8)]
        with self._timed('8 parallel attaches'), (
                futures.ThreadPoolExecutor(len(ports))) as pool:
            list(pool.map(self._attach, [server] * len(ports), ports))
        self._detach(server, *ports)
        for port in ports:
            self._cloud.delete_port(port)

    def boot(self) -> None:
        with self._timed('boot'), _logged('seconds to build instance'):
            server = self._cloud.create_server('timed')
        self._cloud.delete_server(server)
