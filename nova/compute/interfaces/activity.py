# SPDX-License-Identifier: Apache-2.0

"""Run beside Nova's own work without getting in its way."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
import contextlib
import threading

from oslo_log import log as logging

from nova.compute.interfaces import plan

LOG = logging.getLogger(__name__)


@contextlib.contextmanager
def guard(
    on_error: Callable[[Exception], None] | None = None,
) -> Iterator[None]:
    """Swallow whatever our code raises. This is the only place that does.

    :param on_error: reports the error, for work that may fail again and again
    """
    try:
        yield
    except Exception as exc:
        LOG.log(logging.DEBUG if on_error else logging.WARNING,
                'The collector of deleted ports met %r', exc,
                exc_info=not isinstance(exc, plan.Wait))
        if on_error:
            on_error(exc)


class Operations:
    """The compute manager's operations in progress, by instance.

    Unlike a task state, this covers attaches and detaches. An operation never
    waits for the collector: the collector notices it, and stops.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: collections.Counter[str] = collections.Counter()
        self._watched: str | None = None

    def begin(self, instance_uuid: str) -> None:
        with self._lock:
            self._running[instance_uuid] += 1
            if self._watched == instance_uuid:
                self._watched = None

    def end(self, instance_uuid: str) -> None:
        with self._lock:
            self._running -= collections.Counter([instance_uuid])

    def watch(self, instance_uuid: str) -> None:
        with self._lock:
            busy = instance_uuid in self._running
            self._watched = None if busy else instance_uuid

    def is_quiet(self, instance_uuid: str) -> bool:
        """Tell whether no operation has run since watch()."""
        return self._watched == instance_uuid


class Loop:
    """Run a job on demand, in at most one thread.

    It is a daemon thread, since a pool's workers are joined at exit.

    :param job: returns in how many seconds to run it again, or None
    """

    def __init__(self, name: str, job: Callable[[], float | None]) -> None:
        self._name = name
        self._job = job
        self._lock = threading.Lock()
        self._woken = threading.Event()
        self.is_started = self._has_thread = False

    def start(self) -> None:
        self.is_started = True
        self.wake()

    def stop(self) -> bool:
        """Return at once, and tell whether it had been started."""
        was_started, self.is_started = self.is_started, False
        self._woken.set()
        return was_started

    def wake(self) -> None:
        with self._lock:
            self._woken.set()
            if self.is_started and not self._has_thread:
                threading.Thread(
                    target=self._run, name=self._name, daemon=True).start()
                self._has_thread = True

    def _run(self) -> None:
        while self._is_wanted():
            with guard():
                delay = self._job()
                if delay:
                    self._wait(delay)
                elif delay is not None:
                    self._woken.set()

    def _is_wanted(self) -> bool:
        with self._lock:
            self._has_thread = self.is_started and self._woken.is_set()
            self._woken.clear()
            return self._has_thread

    def _wait(self, seconds: float) -> None:
        self._woken.wait(seconds)
        self._woken.set()
