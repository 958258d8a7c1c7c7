# SPDX-License-Identifier: Apache-2.0

"""Make other people's text safe to show."""

import re

_URL_CREDENTIALS = re.compile(r'(?<=://)[^/\s]*@')
_MAX_CAUSE = 300


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey rather than print."""
    return ''.join(
        char if char.isprintable() else ascii(char)[1:-1] for char in text)


def inert(cell: str) -> str:
    """Keep a spreadsheet from taking a cell for a formula."""
    if cell.lstrip().startswith(('=', '+', '-', '@')):
        return "'" + cell
    return cell


def cell(value: str, formatter: str) -> str:
    """Return a value that is safe in one of cliff's formats."""
    if formatter in ('json', 'yaml'):
        return value  # These escape it themselves, and reversibly.
    value = printable(value)
    return inert(value) if formatter == 'csv' else value


def cause(error: object) -> str:
    """Return an error's text as one short line, with no URL's password."""
    line = ' '.join(str(error).split()) or type(error).__name__
    line = printable(_URL_CREDENTIALS.sub('***@', line))
    return line if len(line) <= _MAX_CAUSE else line[:_MAX_CAUSE] + '...'


def missing_library(error: ImportError) -> str:
    return (
        f"{cause(error)}. Run the audit in the Python environment of "
        f"nova-compute, or install its libraries from vifguard's checkout: "
        f"pip install '.[audit]'")


def count(number: int, noun: str) -> str:
    return f'{number} {noun}' + ('' if number == 1 else 's')
