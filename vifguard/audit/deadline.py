# SPDX-License-Identifier: Apache-2.0

"""Give up on a library call that has no timeout of its own."""

from __future__ import annotations

from collections.abc import Callable
from concurrent import futures
import threading
import typing as ty

from vifguard import errors

T = ty.TypeVar('T')


class Expired(errors.Error):
    """The peer is stuck."""


def start(function: Callable[[], T]) -> futures.Future[T]:
    """Run the function in a thread that can be abandoned."""
    future: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as exc:
            future.set_exception(exc)

    # Not an executor: Python would wait for its stuck thread at exit.
    threading.Thread(target=run, daemon=True).start()
    return future


def call(function: Callable[[], T], seconds: float, peer: str) -> T:
    """Return the function's result, or raise Expired naming the peer."""
    future = start(function)
    if not futures.wait([future], seconds).done:
        raise Expired(f'{peer} did not answer within {seconds:g} s.')
    return future.result()
