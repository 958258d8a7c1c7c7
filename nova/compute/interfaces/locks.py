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

"""The lock for what an instance's ports have in common."""

from __future__ import annotations

import collections
from collections.abc import Iterator
import contextlib
import threading


class AccountingLock:
    """A reader/writer lock per instance, for its rows, claims and metadata.

    Attach and detach hold it shared, as a mutex would queue parallel attaches
    against the RPC timeout. Teardown holds it alone, or it would take the VF
    of an attach in flight for unused, and have its changes to the instance
    overwritten by that attach's older copy.

    The writer never waits. lockutils.ReaderWriterLock holds new readers back
    behind a waiting writer, so one slow detach would stall every attach.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._readers: collections.Counter[str] = collections.Counter()
        self._overlapped: set[str] = set()
        self._writers: set[str] = set()

    @contextlib.contextmanager
    def shared(self, instance_uuid: str) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: instance_uuid not in self._writers)
            if instance_uuid in self._readers:
                self._overlapped.add(instance_uuid)
            self._readers[instance_uuid] += 1
        try:
            yield
        finally:
            with self._changed:
                self._readers -= collections.Counter([instance_uuid])
                if instance_uuid not in self._readers:
                    self._overlapped.discard(instance_uuid)

    def has_readers(self, instance_uuid: str) -> bool:
        with self._changed:
            return instance_uuid in self._readers

    def has_overlapped(self, instance_uuid: str) -> bool:
        """Tell whether two readers have met since the lock was last free."""
        return instance_uuid in self._overlapped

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
