# SPDX-License-Identifier: Apache-2.0

"""Spare Nova's tests some work that has no bearing on their results."""

import functools
import gc
import os
import typing as ty

from oslo_versionedobjects import base
import sqlalchemy
from sqlalchemy import pool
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


def _tune_sqlite() -> None:
    """Each test makes its own engines, which would compile all SQL again."""
    cache, create_engine = _Cache(), sqlalchemy.create_engine

    @functools.wraps(create_engine)
    def tuned(*args: ty.Any, **kwargs: ty.Any) -> ty.Any:
        # oslo.db opens a database file anew for each transaction.
        if kwargs.get('poolclass') is pool.NullPool:
            kwargs.update(poolclass=pool.QueuePool, max_overflow=-1)
        # It turns off SQLite's statement cache, which native threads break.
        if os.environ.get('OS_NOVA_DISABLE_EVENTLET_PATCHING') == 'False':
            kwargs.get('connect_args', {}).pop('cached_statements', None)
        engine = create_engine(*args, **kwargs)
        if engine.name == 'sqlite':
            engine.update_execution_options(compiled_cache=cache)
        return engine

    sqlalchemy.create_engine = tuned


def _tune_objects() -> None:
    """The original lists all of an object's fields, to look for one."""
    original = base.VersionedObject.obj_attr_is_set
    setattr(base.VersionedObject, 'obj_attr_is_set', lambda self, name: (
        hasattr(self, '_obj_' + name) if name in self.fields
        else original(self, name)))


def tune() -> None:
    _tune_sqlite()
    _tune_objects()
    # Each test parses Nova's policy twice.
    setattr(yaml, 'SafeLoader', getattr(yaml, 'CSafeLoader', yaml.SafeLoader))
    # Collecting Nova's large heap again and again takes a quarter of the time.
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
