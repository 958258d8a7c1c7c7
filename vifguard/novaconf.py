# SPDX-License-Identifier: Apache-2.0

"""Read the configuration as nova-compute would."""

from __future__ import annotations

import argparse
import os
import socket
import typing as ty

from vifguard import errors

if ty.TYPE_CHECKING:
    from oslo_config import cfg as cfg_types


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # One list for both, because their order decides which value wins.
    parser.add_argument(
        '--config-file', metavar='FILE', dest='config_args', default=[],
        action='append', type=lambda path: f'--config-file={path}',
        help="a file that nova-compute reads; may be repeated (default: "
             "Nova's usual files)")
    parser.add_argument(
        '--config-dir', metavar='DIR', dest='config_args',
        action='append', type=lambda path: f'--config-dir={path}',
        help='a directory of *.conf files; may be repeated')


def read(
    config_args: ty.Sequence[str], optional: bool = False,
) -> cfg_types.ConfigOpts:
    """Return a ConfigOpts that knows host, my_ip and state_path.

    :param optional: pass over the files that this user may not read
    """
    # Imported late, so that apply and revert start quickly.
    from oslo_config import cfg

    from vifguard import config_files

    conf = cfg.ConfigOpts()
    conf.register_opts([
        cfg.StrOpt('host', default=socket.gethostname()),
        cfg.StrOpt('my_ip'),
        cfg.StrOpt('state_path')])
    try:
        files = config_files.find(config_args)
        config_files.parse(conf, [
            each for each in files
            if not optional or os.access(each, os.R_OK)])
    except (cfg.Error, OSError, ValueError) as exc:
        raise errors.Error(f'Cannot use the configuration: {exc}') from None
    return conf
