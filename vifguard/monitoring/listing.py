# SPDX-License-Identifier: Apache-2.0

"""Print a list of ports, too wide for a table with a column for each field."""

import argparse
import textwrap
import typing as ty

from cliff import lister

from vifguard.audit import output
from vifguard.audit import text
from vifguard.monitoring import folder as state_folder

Entry = ty.TypeVar('Entry')
Value = ty.Union[str, int, ty.List[str], None]
#: An entry's values, by column.
Fields = ty.Dict[str, Value]

_CELL_WIDTH = 42
# The label and the column of each line of the table's first cell.
_IDENTITY = (
    ('port', 'port'), ('server', 'server'), ('name', 'server_name'),
    ('project', 'project'), ('network', 'network'), ('MAC', 'mac'),
    ('IP', 'addresses'))


class Listing(lister.Lister, ty.Generic[Entry]):
    COLUMNS: ty.Tuple[str, ...]
    #: The headings of the default table, after its first column, "Port".
    HEADINGS: ty.Tuple[str, ...]

    def entries(self, args: argparse.Namespace) -> ty.List[Entry]:
        raise NotImplementedError

    def fields(self, entry: Entry) -> Fields:
        raise NotImplementedError

    def table_cells(self, entry: Entry) -> ty.List[ty.List[str]]:
        """Return the lines of the entry's cell under each of HEADINGS."""
        raise NotImplementedError

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        state_folder.add_arguments(parser)
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace,
    ) -> ty.Tuple[ty.Sequence[str], ty.List[ty.List[Value]]]:
        formatter = parsed_args.formatter
        chosen = output.chosen_columns(parsed_args, self.COLUMNS)
        entries = self.entries(parsed_args)
        if formatter == 'table' and not chosen:
            return ('Port', *self.HEADINGS), [
                self._table_row(entry) for entry in entries]
        return self.COLUMNS, [
            [_cell(fields[column], formatter) for column in self.COLUMNS]
            for fields in map(self.fields, entries)]

    def _table_row(self, entry: Entry) -> ty.List[Value]:
        return [
            _identity_cell(self.fields(entry)),
            *map(_multiline_cell, self.table_cells(entry))]


def _cell(value: Value, formatter: str) -> Value:
    if value is None:
        return ''
    if isinstance(value, list) and formatter not in ('json', 'yaml'):
        value = ' '.join(value)
    return text.cell(value, formatter) if isinstance(value, str) else value


def _identity_cell(fields: Fields) -> str:
    cell = ''
    for label, column in _IDENTITY:
        value = fields[column]
        for each in value if isinstance(value, list) else [value]:
            if each:
                cell += text.printable(f'{label:7} {each}') + '\n'
    return cell


def _multiline_cell(values: ty.Iterable[str]) -> str:
    """Make one table cell, in which each value starts a new line."""
    return '\n'.join(
        textwrap.fill(
            text.printable(value), _CELL_WIDTH, break_on_hyphens=False)
        for value in values if value)
