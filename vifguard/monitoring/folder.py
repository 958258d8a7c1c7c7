# SPDX-License-Identifier: Apache-2.0

"""The folder that nova-compute and these commands share."""

import argparse
import dataclasses
import errno
import json
import os
import pathlib
import stat
import tempfile
import typing as ty

from vifguard import errors
from vifguard import novaconf
from vifguard.patching import tree

HOLD = 'hold'
SWEEP_NOW = 'sweep-now'
APPROVAL = 'approve.json'
LEDGER = 'ledger.jsonl'
REQUEST_VERSION = 1

#: For a command that needs a collector and finds none.
NEEDS_COLLECTOR = (
    'Only a full install ("vifguard apply --full") has a collector. On the '
    'default install, use "vifguard audit".')


@dataclasses.dataclass(frozen=True)
class Versioned:
    """What every file in the folder has."""

    version: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    novaconf.add_arguments(parser)
    parser.add_argument(
        '--state-dir', metavar='DIR', type=pathlib.Path,
        help='the folder $state_path/vifs/$host, in place of reading the '
             'configuration')


def find(
    args: argparse.Namespace, nova: ty.Optional[str] = None,
) -> pathlib.Path:
    """Return the folder that the command line names or implies.

    :param nova: the value of --nova, for a command that has it.
    """
    if args.state_dir:
        return pathlib.Path(args.state_dir)
    conf = novaconf.read(args.config_args)
    if not conf.config_file and not conf.config_dirs:
        raise errors.Error(
            "Found no nova.conf. Name nova-compute's files with "
            "--config-file, or give --state-dir.")
    try:
        state_path, host = conf.state_path, conf.host
    except AttributeError:  # oslo.config's NoSuchOptError is one.
        raise errors.Error(
            'state_path or host refers to an option that vifguard does not '
            'know. Give --state-dir.') from None
    # By default Nova keeps its state beside its code.
    return pathlib.Path(state_path or tree.locate(nova), 'vifs', host)


def create(folder: pathlib.Path) -> None:
    """Make vifs/<host>, if need be, so that nova-compute can write there.

    New folders get the owner, group and mode of state_path, to which Nova can
    already write.
    """
    if folder.is_dir():
        return
    state_path = folder.parent.parent
    if folder.parent.name != 'vifs' or not state_path.is_dir():
        raise errors.Error(
            f"{folder} is not vifs/<host> in an existing state_path. Name "
            f"nova-compute's configuration with --config-file.")
    model = state_path.stat()
    for path in (folder.parent, folder):
        if path.is_dir():
            continue
        path.mkdir()
        # Between root's mkdir and its chown, Nova's user could replace the
        # folder with a link to any other path. So do not follow links.
        descriptor = os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.geteuid() == 0:
                os.fchown(descriptor, model.st_uid, model.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(model.st_mode))
        except OSError:
            path.rmdir()
            raise
        finally:
            os.close(descriptor)


def read(file: pathlib.Path, limit: int) -> ty.Optional[bytes]:
    """Return a file's content, or None if it is absent."""
    try:
        with file.open('rb') as stream:
            content = stream.read(limit + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise errors.Error(f'Cannot read {file}: {error.strerror}.')
    if len(content) > limit:
        raise errors.Error(f'{file} is over the limit of {limit >> 20} MiB.')
    return content


def encode(**fields: object) -> str:
    return json.dumps({'version': REQUEST_VERSION, **fields}) + '\n'


def signal(folder: pathlib.Path, name: str) -> None:
    """Create a request file whose existence is all that nova-compute reads."""
    try:
        request(folder, name)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # An empty file still fits on a full disk.
        os.close(os.open(folder / name, os.O_CREAT | os.O_NOFOLLOW, 0o644))


def request(folder: pathlib.Path, name: str, **fields: object) -> None:
    """Write a request file atomically, so nova-compute never reads a part."""
    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=f'.{name}.')
    try:
        with open(descriptor, 'w', encoding='utf-8') as stream:
            os.fchmod(descriptor, 0o644)  # Root writes it, and nova reads it.
            stream.write(encode(**fields))
            stream.flush()
            os.fsync(descriptor)
        os.replace(draft, folder / name)
    except BaseException:
        os.unlink(draft)
        raise
