# SPDX-License-Identifier: Apache-2.0

"""Give nova-compute's configuration files to oslo.config.

oslo.config rejects a byte order mark and stray bytes, and its errors quote
the line, which may hold a password. So it gets a checked copy of each file.
"""

from __future__ import annotations

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import glob
import os
import re
import tempfile

from oslo_config import cfg
from oslo_config import iniparser

from vifguard.audit import text
from vifguard import errors

MAX_FILE_SIZE = 4 * 1024 * 1024

_PROGRAM = ('nova', 'nova-compute')
_SWALLOWED_SECRET = re.compile(r'\n\w*(password|secret|token)\s*[=:]', re.I)


def find(config_args: Sequence[str]) -> list[str]:
    """List the files that nova-compute would read, in its order.

    :param config_args: each is --config-file=PATH or --config-dir=PATH
    """
    given = []
    for argument in config_args:
        option, _, path = argument.partition('=')
        given.append((option, path))
    # Each option replaces only its own default.
    options = {option for option, _ in given}
    defaults = []
    if '--config-file' not in options:
        defaults += [
            ('--config-file', path)
            for path in cfg.find_config_files(*_PROGRAM)]
    if '--config-dir' not in options:
        defaults += [
            ('--config-dir', path) for path in cfg.find_config_dirs(*_PROGRAM)]

    files = []
    for option, path in defaults + given:
        path = os.path.expanduser(path)
        if not os.path.exists(path):
            raise errors.Error(f'Cannot find {text.cause(path)}.')
        if option == '--config-dir':
            files += sorted(glob.glob(os.path.join(path, '*.conf')))
        else:
            files.append(path)
    return files


def parse(conf: cfg.ConfigOpts, files: Sequence[str]) -> None:
    """Load the files. A later one overrides an earlier one."""
    with contextlib.ExitStack() as stack:
        copies = [stack.enter_context(_checked_copy(each)) for each in files]
        conf([], default_config_files=copies, default_config_dirs=[])


@contextlib.contextmanager
def _checked_copy(path: str) -> Iterator[str]:
    name = text.cause(path)
    with open(path, encoding='utf-8-sig', errors='replace') as file:
        content = file.read(MAX_FILE_SIZE + 1)
    if len(content) > MAX_FILE_SIZE:
        raise errors.Error(f'{name} is over the limit of 4 MiB.')
    if '\0' in content:
        raise errors.Error(f'{name} is not UTF-8 text.')
    # Only this user can read the copy.
    with tempfile.NamedTemporaryFile('w', errors='replace') as copy:
        copy.write(content)
        copy.flush()
        sections: dict[str, dict[str, list[str]]] = {}
        try:
            cfg.ConfigParser(copy.name, sections).parse()
        except iniparser.ParseError as exc:
            raise errors.Error(
                f'Cannot parse {name}, line {exc.lineno}: {exc.msg}.',
            ) from None
        _check_indentation(name, sections)
        yield copy.name


def _check_indentation(
    name: str, sections: dict[str, dict[str, list[str]]],
) -> None:
    """Refuse a secret that an indent has joined to the option above it.

    Any error about that option would quote its value, secret and all.
    """
    elsewhere = sections.get('neutron', {}).get('auth_section', [])
    for section in ('neutron', *elsewhere):
        for key, values in sections.get(section, {}).items():
            if any(map(_SWALLOWED_SECRET.search, values)):
                raise errors.Error(
                    f'In {name}, the indented lines after [{section}] '
                    f'{text.cause(key)} count as part of its value. Remove '
                    f'their indentation.')
