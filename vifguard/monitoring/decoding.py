# SPDX-License-Identifier: Apache-2.0

"""Turn the JSON that nova-compute writes into the dataclass that declares it.

Unknown keys are ignored. A field that has a default may be absent or null.
"""

import dataclasses
import functools
import typing as ty

T = ty.TypeVar('T')

#: What parsing and decoding a damaged file can raise.
DAMAGE = (ValueError, RecursionError)
# Every float in these files is a Unix time or a duration.
_MAX_SECONDS = 1e11


def decode(declaration: ty.Type[T], data: object) -> T:
    """Return an instance, or raise ValueError naming the key at fault."""
    return ty.cast(T, _decode(declaration, data, 'the content'))


def _decode(kind: ty.Any, value: object, key: str) -> object:
    origin, arguments = ty.get_origin(kind), ty.get_args(kind)
    if origin is ty.Union:  # Optional[X] is Union[X, None].
        return None if value is None else _decode(arguments[0], value, key)
    if origin is list and isinstance(value, list):
        return [_decode(arguments[0], each, key) for each in value]
    if origin is dict and isinstance(value, dict):
        return {
            name: _decode(arguments[1], each, name)
            for name, each in value.items()}
    if kind is float and isinstance(value, (int, float)):
        if not 0 <= value < _MAX_SECONDS:
            raise ValueError(f'{key} is out of range')
        return value
    if kind in (str, int, bool) and isinstance(value, kind):
        return value
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _decode_fields(kind, value)
    raise ValueError(f'{key} is missing or of the wrong type')


def _decode_fields(kind: ty.Any, data: ty.Dict[str, object]) -> object:
    values = {}
    for field in dataclasses.fields(kind):
        value = data.get(field.name)
        if value is not None or not _has_default(field):
            values[field.name] = _decode(
                _annotations(kind)[field.name], value, field.name)
    return kind(**values)


def _has_default(field: dataclasses.Field) -> bool:
    return (
        field.default is not dataclasses.MISSING or
        field.default_factory is not dataclasses.MISSING)


_annotations = functools.lru_cache(maxsize=None)(ty.get_type_hints)
