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

"""Lay findings out as rows, and show progress."""

from collections.abc import Iterable
import textwrap
import typing as ty

from vifguard.audit import model
from vifguard.audit import text

COLUMNS = (
    'server', 'name', 'port', 'mac', 'device', 'problem', 'detail', 'remedy')
STACKED_COLUMNS = ('Server', 'Port', 'Problem')

_UUID_WIDTH = 36
_PROBLEM_WIDTH = 42


def rows(findings: Iterable[model.Finding], formatter: str) -> list[list[str]]:
    """Return a row of COLUMNS for each finding, safe in this format."""
    def cell(value: str) -> str:
        if formatter in ('json', 'yaml'):
            return value  # These escape it themselves, and reversibly.
        value = text.printable(value)
        return text.inert(value) if formatter == 'csv' else value

    return [
        [cell(value) for value in (
            each.server, each.name, each.port, each.mac, each.device,
            each.problem.value, each.detail, each.remedy)]
        for each in findings]


def stacked_rows(findings: Iterable[model.Finding]) -> list[list[str]]:
    """Return the same as STACKED_COLUMNS, which fit a terminal."""
    def stack(width: int, *values: str) -> str:
        return '\n'.join(textwrap.fill(each, width) for each in values)

    return [
        [stack(_UUID_WIDTH, server, name),
         stack(_UUID_WIDTH, port, mac, device),
         stack(_PROBLEM_WIDTH, *problem)]
        for server, name, port, mac, device, *problem
        in rows(findings, 'table')]


class Progress:
    """One line that rewrites itself, on a terminal only."""

    def __init__(self, stream: ty.TextIO, wanted: bool) -> None:
        self._stream = stream
        self._shown = wanted and stream.isatty()

    def __call__(self, message: str) -> None:
        if self._shown:
            self._stream.write(f'\r\x1b[K{text.printable(message)}')
            self._stream.flush()
