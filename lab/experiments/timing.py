# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""Time stock and patched nova-compute on the real cloud, in turns."""

from collections import abc
from concurrent import futures
import contextlib
import os
import random
import re
import statistics
import time
import typing as ty

from lab.experiments import suites
from lab.harness import cloud as lab_cloud
from lab.harness import traces
from lab.runtime import bringup
from lab.runtime import services
from lab import util
from vifguard import errors

# The most that each may take, against stock Nova.
LIMITS = {
    'attach': 1.05, 'detach': 1.05, 'boot': 1.05, 'start-up': 1.05,
    'delete until the NIC is gone': 1.1, '8 parallel attaches': 1.05}
_DETACHED = r'"released" by "\S+do_detach_interface"'
_POLL = 0.01

# By kind of work: the seconds and the Neutron requests of each try.
Samples = dict[str, list[tuple[float, int]]]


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


class _Turn:
    """One of each measurement, or several, on one nova-compute process."""

    def __init__(self, server: str, samples: Samples) -> None:
        self._cloud = lab_cloud.Cloud()
        self._server = server
        self._samples = samples
        self._proxy, = services.named('proxy')

    @contextlib.contextmanager
    def _timed(self, name: str) -> abc.Iterator[None]:
        # Let Neutron and its agent finish with the last change.
        time.sleep(1)
        with self._proxy.log.open() as requests:
            requests.seek(0, os.SEEK_END)
            started = time.monotonic()
            yield
            seconds = time.monotonic() - started
            self._samples.setdefault(name, []).append(
                (seconds, _count_requests(requests.read())))

    def _attach(self, port: ty.Any) -> None:
        if (status := self._cloud.attach(self._server, port)) != 200:
            raise errors.Error(f'an attach gave HTTP {status}')

    def _detach(self, *ports: ty.Any) -> None:
        with _logged(_DETACHED, len(ports)):
            for port in ports:
                self._cloud.detach(self._server, port)

    def start_up(self) -> None:
        compute, = services.named('nova-compute')
        compute.stop()
        with self._timed('start-up'), _logged('Join ServiceGroup membership'):
            compute.start()

    def one_port(self, pairs: int, deletes: int) -> None:
        port = self._cloud.create_port()
        # The first one logs in and starts the privileged helper.
        self._attach(port)
        self._detach(port)
        for _ in range(pairs):
            with self._timed('attach'):
                self._attach(port)
            with self._timed('detach'):
                self._detach(port)
            # The lock is released after a failure too.
            if traces.has_tap(port):
                raise errors.Error('a detach left its NIC in the guest')
        self._cloud.delete_port(port)

        for _ in range(deletes):
            port = self._cloud.create_port()
            # Neutron would hold our event back behind this one.
            with _logged(f'Received event network-vif-plugged-{port.id}'), (
                    self._timed('attach')):
                self._attach(port)
            time.sleep(1.5)
            with self._timed('delete until the NIC is gone'):
                self._cloud.delete_port(port)
                util.wait('the tap to go', lambda: not traces.has_tap(port),
                          pause=_POLL)

    def parallel(self, times: int) -> None:
        ports = [self._cloud.create_port() for _ in range(8)]
        for _ in range(times):
            with self._timed('8 parallel attaches'), (
                    futures.ThreadPoolExecutor(len(ports))) as pool:
                list(pool.map(self._attach, ports))
            self._detach(*ports)
        for port in ports:
            self._cloud.delete_port(port)

    def boot(self) -> None:
        with self._timed('boot'), _logged('seconds to build instance'):
            server = self._cloud.create_server('timed')
        self._cloud.delete_server(server)


def _ratio(stock: list[float], patched: list[float]) -> tuple[float, str]:
    """The ratio of the medians, and its 95% bootstrap interval."""
    dice = random.Random(0)
    ratios = sorted(
        statistics.median(dice.choices(patched, k=len(patched))) /
        statistics.median(dice.choices(stock, k=len(stock)))
        for _ in range(1000))
    ratio = statistics.median(patched) / statistics.median(stock)
    return ratio, f'{ratio:.2f} ({ratios[25]:.2f}-{ratios[-26]:.2f})'


def run(rounds: int) -> bool:
    """Print the comparison, and tell whether it is within the limits."""
    samples: dict[bool, Samples] = {False: {}, True: {}}
    # The sweep has a benchmark of its own, and its requests would be counted.
    bringup.converge(sweep_interval=suites.NO_SWEEP)
    with lab_cloud.Cloud().servers(1) as (server,):
        for number in range(2 * rounds):
            # Stock, patched, patched, stock: a drift then hits both alike.
            patched = number % 4 in (1, 2)
            util.say(f'turn {number + 1} of {2 * rounds}')
            bringup.converge(patched=patched)
            turn = _Turn(server, samples[patched])
            for _ in range(2):
                turn.start_up()
            turn.one_port(pairs=5, deletes=3)
            turn.parallel(times=2)
            for _ in range(2):
                turn.boot()

    row = '{:30}{:>6}{:>9}{:>9}  {:18}{:7}{}'.format
    print(row('', 'tries', 'stock s', 'patched', 'patched / stock', 'limit',
              'Neutron requests'))
    ok = True
    for name, limit in LIMITS.items():
        stock, after = (samples[patched][name] for patched in samples)
        times = [[seconds for seconds, _ in arm] for arm in (stock, after)]
        ratio, text = _ratio(*times)
        # Some tries also refill one of Nova's caches.
        fewest = [min(count for _, count in arm) for arm in (stock, after)]
        print(row(
            name, len(stock), *(f'{statistics.median(t):.2f}' for t in times),
            text, str(limit), '{} -> {}'.format(*fewest)),
            '' if ratio <= limit else 'OVER')
        ok = ok and ratio <= limit
    return ok
