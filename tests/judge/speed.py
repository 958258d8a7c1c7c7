# SPDX-License-Identifier: Apache-2.0

"""Spare Nova some work that has no bearing on a history."""

import functools

from oslo_versionedobjects import base
import sqlalchemy
import yaml


def _keep_prepared_statements():
    """oslo.db turns SQLite's cache of them off, for native threads."""
    create_engine = sqlalchemy.create_engine

    @functools.wraps(create_engine)
    def tuned(*args, **kwargs):
        kwargs.get('connect_args', {}).pop('cached_statements', None)
        # The default is too small for Nova's queries and Placement's.
        return create_engine(*args, query_cache_size=2000, **kwargs)

    sqlalchemy.create_engine = tuned


def _look_fields_up_directly():
    """The original lists all of an object's fields, to look for one."""
    original = base.VersionedObject.obj_attr_is_set

    def obj_attr_is_set(self, name):
        if name in self.fields:
            return hasattr(self, '_obj_' + name)
        return original(self, name)

    base.VersionedObject.obj_attr_is_set = obj_attr_is_set


def tune():
    _keep_prepared_statements()
    _look_fields_up_directly()
    yaml.SafeLoader = getattr(yaml, 'CSafeLoader', yaml.SafeLoader)
