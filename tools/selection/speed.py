# SPDX-License-Identifier: Apache-2.0

"""Spare Nova's tests some work that has no bearing on their results."""

import functools
import gc
import typing as ty

import sqlalchemy
from sqlalchemy import util
import yaml


class _Cache:
    """SQLAlchemy's keys start with the dialect, of which each engine has one.

    SQLite's are all alike, so that part is dropped.
    """

    def __init__(self) -> None:
        self._entries: ty.Any = util.LRUCache(2000)

    def get(self, key: tuple) -> ty.Any:
        return self._entries.get(key[1:])

    def __setitem__(self, key: tuple, compiled: ty.Any) -> None:
        self._entries[key[1:]] = compiled


def _share_compiled_sql() -> None:
    """Each test makes its own engines, which would compile it all again."""
    cache, create_engine = _Cache(), sqlalchemy.create_engine

    @functools.wraps(create_engine)
    def sharing(*args: ty.Any, **kwargs: ty.Any) -> ty.Any:
        engine = create_engine(*args, **kwargs)
        if engine.name == 'sqlite':
            engine.update_execution_options(compiled_cache=cache)
        return engine

    sqlalchemy.create_engine = sharing


def tune() -> None:
    _share_compiled_sql()
    # Each test parses Nova's policy twice.
    setattr(yaml, 'SafeLoader', getattr(yaml, 'CSafeLoader', yaml.SafeLoader))
    # Collecting Nova's large heap again and again takes a quarter of the time.
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
