# SPDX-License-Identifier: Apache-2.0

"""Move a server to the other host, as the cloud's admin."""

from collections import abc
import contextlib
import typing as ty

import libvirt

from lab.harness import cloud as lab_cloud
from lab.harness import database
from lab.harness import traces
from lab.runtime import hosts
from lab.runtime import services
from lab import util
from vifguard import errors

_ENDED = (
    'cancelled', 'completed', 'confirmed', 'done', 'error', 'failed',
    'finished', 'reverted')


class Move:
    """One move of a server. The methods that begin it return at once."""

    def __init__(self, cloud: lab_cloud.Cloud, server: str) -> None:
        self._cloud, self._server = cloud, server
        self.source = traces.host_of(server) or hosts.FIRST
        self.destination, = set(hosts.ALL) - {self.source}
        self._earlier = len(self._statuses())

    def _statuses(self) -> list[str]:
        return database.query(
            'SELECT status FROM migrations WHERE instance_uuid = %s '
            'ORDER BY id', self._server)

    def status(self) -> str:
        return [*self._statuses()[self._earlier:], 'not begun'][0]

    def _begin(self, action: str, **body: object) -> 'Move':
        self._cloud.admin.compute.post(
            f'/servers/{self._server}/action', json={action: body},
            microversion='2.91', raise_exc=True)
        return self

    def live(self) -> 'Move':
        return self._begin('os-migrateLive', host=None, block_migration='auto')

    def cold(self) -> 'Move':
        return self._begin('migrate', host=None)

    def evacuate(self) -> 'Move':
        return self._begin('evacuate')

    def unshelve(self) -> 'Move':
        return self._begin('unshelve', host=self.destination.name)

    def _memory_sent(self) -> int:
        with contextlib.suppress(libvirt.libvirtError), traces.domain(
            self._server, self.source,
        ) as domain:
            return int(domain.jobStats().get('memory_processed', 0))
        return 0

    def wait_for_copying(self) -> None:
        """Use it under gates.migration(), or the copy may be missed."""
        util.wait(
            "the copy of the guest's memory",
            lambda: self.status() in _ENDED or self._memory_sent(), pause=0.5)
        if self.status() in _ENDED:
            raise errors.Error(f'the migration is already {self.status()}')

    def wait(self, seconds: float = 180) -> str:
        """Return the migration's status once it and its task are over."""
        util.poll(
            lambda: self.status() in _ENDED and not any(database.query(
                'SELECT task_state FROM instances WHERE uuid = %s',
                self._server)), seconds)
        return self.status()


@contextlib.contextmanager
def host_down(cloud: lab_cloud.Cloud, host: hosts.Host) -> abc.Iterator[None]:
    """Kill a host's nova-compute, and tell Nova so. Its guests run on."""
    compute, = services.named(host.service('nova-compute'))
    row, = cloud.admin.compute.services(host=host.name, binary='nova-compute')

    def force(down: bool) -> ty.Any:
        return cloud.admin.compute.put(
            f'/os-services/{row.id}', json={'forced_down': down},
            microversion='2.53', raise_exc=True)

    compute.kill()
    force(True)
    try:
        yield
    finally:
        compute.start()
        compute.wait()
        force(False)
