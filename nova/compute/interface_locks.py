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

"""The locks around an instance's interfaces.

They are taken in this order: port, accounting, MAC, and last the network
API's refresh_cache lock. The instance's own lock is never taken with them: a
build holds it while it waits for events, and some drivers take it to detach.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
import contextlib
import threading
import typing as ty

from oslo_concurrency import lockutils


def port(instance_uuid: str, port_id: str | None) -> ty.ContextManager:
    """The lock that attach_interface and detach_interface hold.

    An attach by network has no port yet, and holds the one for None.
    """
    return lockutils.lock('interface-%s-%s' % (instance_uuid, port_id))


def mac(instance_uuid: str, address: str | None) -> ty.ContextManager:
    """The lock for adding or removing a NIC with this MAC.

    Libvirt detaches by MAC, and a new port may have a dead port's. Without
    this, a removal aimed at the one could hit the other.
    """
    if address is None:
        return contextlib.nullcontext()
    return lockutils.lock('interface-mac-%s-%s' % (instance_uuid, address))


class AccountingLock:
    """A reader/writer lock per instance, for what its ports have in common.

    Attach and detach hold it shared, as a mutex would queue parallel attaches
    against the RPC timeout. Teardown holds it alone, or it would take the
    bandwidth of an attach in flight for surplus, and have its changes to the
    instance overwritten by that attach's older copy.

    The writer never waits. lockutils.ReaderWriterLock holds new readers back
    behind a waiting writer, so one slow detach would stall every attach.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._readers: collections.Counter[str] = collections.Counter()
        self._writers: set[str] = set()

    @contextlib.contextmanager
    def shared(self, instance_uuid: str) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: instance_uuid not in self._writers)
            self._readers[instance_uuid] += 1
        try:
            yield
        finally:
            with self._changed:
                self._readers -= collections.Counter([instance_uuid])

    def has_other_readers(self, instance_uuid: str) -> bool:
        return self._readers[instance_uuid] > 1

    @contextlib.contextmanager
    def exclusive_if_free(self, instance_uuid: str) -> Iterator[bool]:
        """Take the lock if nobody has it, and tell whether that was so."""
        with self._changed:
            free = (instance_uuid not in self._readers and
                    instance_uuid not in self._writers)
            if free:
                self._writers.add(instance_uuid)
        try:
            yield free
        finally:
            if free:
                with self._changed:
                    self._writers.remove(instance_uuid)
                    self._changed.notify_all()
