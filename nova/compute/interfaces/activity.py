# SPDX-License-Identifier: Apache-2.0

"""Keep the collector's errors and threads out of Nova's operations."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
import contextlib
import threading

from oslo_log import log as logging

from nova.compute.interfaces import plan

LOG = logging.getLogger(__name__)


@contextlib.contextmanager
def swallow_errors(
    on_error: Callable[[Exception], None] | None = None,
) -> Iterator[None]:
    """Log and swallow an error of the collector. No other code does so.

    :param on_error: reports it in place of the warning, for repeated work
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
    waits for the collector. Instead, the collector calls watch() before it
    reads an instance, and is_quiet() before each change that it makes.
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

    :param job: returns the seconds until its next run, or None to await wake()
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
        """Stop without waiting for the job. Return whether it was started."""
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
        while self._take_wakeup():
            with swallow_errors():
                delay = self._job()
                if delay:
                    self._wait(delay)
                elif delay is not None:
                    self._woken.set()

    def _take_wakeup(self) -> bool:
        with self._lock:
            self._has_thread = self.is_started and self._woken.is_set()
            self._woken.clear()
            return self._has_thread

    def _wait(self, seconds: float) -> None:
        self._woken.wait(seconds)
        self._woken.set()
