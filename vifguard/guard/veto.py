# SPDX-License-Identifier: Apache-2.0

"""Refuse a port's update or delete before another subscriber acts on it.

Neutron calls every subscriber of a BEFORE event, even after one has raised.
Some of them make changes that are never undone: DNS integration deletes the
port's records, and QoS changes its allocation in Placement. Neutron's loop
catches Exception only. So the guard subscribes first and leaves the loop with
a BaseException, which a wrapper around ML2's method turns into the API error.
"""

from __future__ import annotations

from collections.abc import Callable
import contextvars
import functools
import typing as ty

from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources

# The lowest number runs first. Neutron's own are in the tens of millions.
_FIRST = 0

_wrapped = contextvars.ContextVar('vifguard_wrapped', default=False)


class _Veto(BaseException):
    """Carries the API error past the other subscribers."""


def subscribe(
    callback: Callable[..., None], event: str, plugin: object, method: str,
) -> None:
    """Let a callback refuse() the port event that this method publishes."""
    original = getattr(plugin, method)

    @functools.wraps(original)
    def wrapper(*args: object, **kwargs: object) -> object:
        token = _wrapped.set(True)
        try:
            return original(*args, **kwargs)
        except _Veto as veto:
            raise veto.args[0] from None
        finally:
            _wrapped.reset(token)

    setattr(plugin, method, wrapper)
    registry.subscribe(callback, resources.PORT, event, priority=_FIRST)


def refuse(error: Exception) -> ty.NoReturn:
    """Fail the request with this error."""
    # If other code published the event, nothing would catch a _Veto.
    raise _Veto(error) if _wrapped.get() else error
