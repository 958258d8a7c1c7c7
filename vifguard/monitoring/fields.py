# SPDX-License-Identifier: Apache-2.0

"""Take checked values out of the JSON that nova-compute writes.

Each function raises ValueError for a value that does not fit.
"""

import typing as ty

NULL = type(None)


def typed(data: ty.Any, key: str, *types: type) -> ty.Any:
    value = data.get(key)
    if not isinstance(value, types):
        raise ValueError(f'{key} is missing or of the wrong type')
    return value


def seconds(data: ty.Any, key: str, *other_types: type) -> ty.Any:
    value = typed(data, key, int, float, *other_types)
    if value is not None and not 0 <= value < 1e11:
        raise ValueError(f'{key} is out of range')
    return value


def optional_text(data: ty.Any, key: str) -> str:
    return typed(data, key, str, NULL) or ''


def optional_list(data: ty.Any, key: str) -> ty.List[str]:
    values = typed(data, key, list, NULL) or []
    if not all(isinstance(value, str) for value in values):
        raise ValueError(f'{key} is not a list of strings')
    return values
