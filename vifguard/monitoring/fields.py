# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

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
