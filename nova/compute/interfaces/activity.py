# SPDX-License-Identifier: Apache-2.0

"""Keep the collector's errors and threads out of Nova's operations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
import contextlib
import threading

from oslo_log import log as logging

from nova.compute.interfaces import plan
import nova.conf

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

# The longest rest of a Loop, in seconds.
TICK = 10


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


class Outage:
    """Warn when a repeated job begins to fail, and not at each failure."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._is_reported = False

    def report(self, exc: Exception) -> None:
        if not self._is_reported:
            LOG.warning('Could not %s, and will keep trying: %r',
                        self._what, exc)
        self._is_reported = True

    def end(self) -> None:
        self._is_reported = False


class Loop:
    """Run a job in one thread: when it asks, when woken, and at each TICK.

    It is no periodic task, since those run one after another and a long one
    would hold it up. Like them, it keeps no time if periodic_enable is off:
    the thread then ends when it has nothing to do. It is a daemon thread,
    since a pool's workers are joined at exit.

    :param job: returns the seconds until it has more to do, if it knows
    """

    def __init__(self, name: str, job: Callable[[], float | None]) -> None:
        self._name = name
        self._job = job
        self._lock = threading.Lock()
        self._woken = threading.Event()
        self._has_thread = False
        self.is_started = False

    def start(self) -> None:
        self.is_started = True
        self.wake()

    def stop(self) -> None:
        """Stop, without waiting for the job."""
        self.is_started = False
        self._woken.set()

    def wake(self) -> None:
        with self._lock:
            self._woken.set()
            if self.is_started and not self._has_thread:
                threading.Thread(
                    target=self._run, name=self._name, daemon=True).start()
                self._has_thread = True

    def _run(self) -> None:
        while self._take_wakeup():
            rest = None
            with swallow_errors():
                rest = self._job()

            if rest is not None and rest <= 0:
                self._woken.set()
            elif rest is not None and rest <= TICK:
                self._wait(rest)
            elif CONF.periodic_enable:
                self._wait(TICK)

    def _take_wakeup(self) -> bool:
        with self._lock:
            self._has_thread = self.is_started and self._woken.is_set()
            self._woken.clear()
            return self._has_thread

    def _wait(self, seconds: float) -> None:
        self._woken.wait(seconds)
        self._woken.set()
