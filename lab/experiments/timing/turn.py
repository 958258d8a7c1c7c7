# SPDX-License-Identifier: Apache-2.0

"""The measurements that one nova-compute process goes through."""

from collections import abc
from concurrent import futures
import contextlib
import json
import time
import typing as ty

from lab.experiments.timing import fleet
from lab.experiments.timing import logs
from lab.experiments.timing import report
from lab.harness import cloud as lab_cloud
from lab.harness import moves
from lab.harness import traces
from lab.runtime import hosts
from lab.runtime import services
from lab import util

# The end of a detach.
_DETACHED = r'Lock "interface-\S+ "released"'


class Turn:
    def __init__(self, nova: str, results: report.Results) -> None:
        self._cloud = lab_cloud.Cloud()
        self._nova = nova
        self._results = results

    @contextlib.contextmanager
    def _timed(self, *case: ty.Any) -> abc.Iterator[None]:
        # Let Neutron and its agent finish with the last change.
        time.sleep(1)
        with logs.following('proxy') as requests:
            started = time.monotonic()
            yield
            self._note(
                report.Case(*case), started,
                logs.count_requests(requests.read()))

    def _note(self, case: report.Case, started: float, requests: int) -> None:
        self._results.tries.setdefault(case, []).append(
            report.Try(self._nova, time.monotonic() - started, requests))

    def _attach(self, server: str, port: ty.Any) -> None:
        status = self._cloud.attach(server, port)
        util.require(status == 200, f'an attach gave HTTP {status}')

    def _detach(self, server: str, *ports: ty.Any) -> None:
        with logs.until(_DETACHED, len(ports)):
            for port in ports:
                self._cloud.detach(server, port)
        # The lock is released after a failure too.
        util.require(not any(map(traces.has_tap, ports)), 'a detach failed')

    def warm_up(self, server: str, port: ty.Any) -> None:
        """Make nova-compute log in and start its privileged helper."""
        self._attach(server, port)
        self._detach(server, port)

    def start_up(self) -> None:
        compute, = services.named('nova-compute')
        compute.stop()
        with self._timed('start-up'), logs.until('Join ServiceGroup'):
            compute.start()

    def many_nics(self, server: fleet.Server) -> None:
        for work, act, nics in (('attach', self._attach, server.nics + 1),
                                ('detach', self._detach, server.nics)):
            case = report.Case(work, server.nics, server.layout)
            with self._timed(*case):
                act(server.id, server.spare_port)
            cache = traces.info_cache(server.id)
            util.require(len(cache) == nics, f'{case}: {len(cache)} VIFs')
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
            with logs.until(f'event network-vif-plugged-{port.id}'), (
                    self._timed('attach')):
                self._attach(server, port)
            # Neutron holds an event back for up to 2 s after any other.
            lab_cloud.wait_for_quiet(server)
            self._delete(server, port)

    def _delete(self, server: str, port: ty.Any) -> None:
        """Time the whole, and apart from it the share that is Nova's."""
        with traces.domain(server, hosts.FIRST) as domain, (
                self._timed('delete until the NIC is gone')):
            with logs.until(f'event network-vif-deleted-{port.id}'):
                self._cloud.delete_port(port)
            heard = time.monotonic()
            # Not the tap, which a full install removes before the NIC.
            util.wait('the NIC to go', lambda: (
                traces.tap(port) not in domain.XMLDesc()), pause=logs.POLL)
            self._note(report.Case('delete, from the event on'), heard, 0)

    def parallel(self, server: str) -> None:
        ports = [self._cloud.create_port() for _ in range(8)]
        with self._timed('8 parallel attaches'), (
                futures.ThreadPoolExecutor(len(ports))) as pool:
            list(pool.map(self._attach, [server] * len(ports), ports))
        self._detach(server, *ports)
        for port in ports:
            self._cloud.delete_port(port)

    def boot(self) -> None:
        with self._timed('boot'), logs.until('seconds to build instance'):
            server = self._cloud.create_server('timed')
        self._cloud.delete_server(server)

    def hard_reboot(self, server: str) -> None:
        with self._timed('hard reboot'), logs.until('rebooted successfully'):
            self._cloud.begin(server, 'reboot', {'type': 'HARD'})
        self._cloud.wait_for_guest(server)

    def there_and_back(self, server: str) -> None:
        for _ in range(2):
            move = moves.Move(self._cloud, server)
            with self._timed('live migration'):
                end = move.live().wait()
            util.require(end == 'completed', f'a live migration is {end}')
            self._cloud.wait_for_guest(server)
