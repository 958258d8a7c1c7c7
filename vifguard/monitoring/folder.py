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

"""The folder that nova-compute and these commands share."""

import argparse
import json
import os
import pathlib
import tempfile
import typing as ty

from vifguard import errors
from vifguard import novaconf
from vifguard.patching import tree

STATUS = 'status.json'
HOLD = 'hold'
SWEEP_NOW = 'sweep-now'
APPROVAL = 'approve.json'
REQUEST_VERSION = 1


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
        return args.state_dir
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


def request(folder: pathlib.Path, name: str, **fields: object) -> None:
    """Leave a file for nova-compute, which sees all of it or none."""
    content = json.dumps({'version': REQUEST_VERSION, **fields}) + '\n'
    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=f'.{name}.')
    try:
        with open(descriptor, 'w', encoding='utf-8') as stream:
            os.fchmod(descriptor, 0o644)  # Root writes it, and nova reads it.
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        os.replace(draft, folder / name)
    except BaseException:
        os.unlink(draft)
        raise
