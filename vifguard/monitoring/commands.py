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

"""The commands pending and sweep."""

import argparse
import logging
import pathlib
import textwrap
import typing as ty

from cliff import command
from cliff import lister

from vifguard.audit import output
from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import causes
from vifguard.monitoring import folder as state_folder
from vifguard.monitoring import service as services
from vifguard.monitoring import status_file

LOG = logging.getLogger(__name__)

COLUMNS = ('server', 'port', 'age', 'attempts', 'cause', 'detail', 'remedy')
_STACKED_COLUMNS = ('Server and port', 'Waiting', 'Cause and remedy')
_SOON = 'within about 10 s'


def _live_status(folder: pathlib.Path) -> status_file.Status:
    service = services.examine(folder)
    if not (service.alive and service.status):
        raise errors.Error(service.message)
    return service.status


def _row(port: status_file.Pending, formatter: str) -> ty.List[object]:
    return [
        text.cell(port.server, formatter), text.cell(port.port, formatter),
        services.age(port.since), port.attempts,
        text.cell(port.cause, formatter), text.cell(port.detail, formatter),
        causes.remedy(port.cause)]


def _stacked_row(port: status_file.Pending) -> ty.List[object]:
    def stack(*values: str) -> str:
        return '\n'.join(
            textwrap.fill(text.printable(value), 42, break_on_hyphens=False)
            for value in values if value)

    return [
        stack(port.server, port.port),
        stack(services.spell(services.age(port.since)),
              text.count(port.attempts, 'attempt') if port.attempts else ''),
        stack(port.cause, port.detail, causes.remedy(port.cause))]


class Pending(lister.Lister):
    """List the ports that wait for a clean-up, why, and the remedy."""

    def get_parser(self, prog_name: str) -> ty.Any:
        parser = super().get_parser(prog_name)
        state_folder.add_arguments(parser)
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace,
    ) -> ty.Tuple[ty.Sequence[str], ty.List[ty.List[object]]]:
        chosen = output.chosen_columns(parsed_args, COLUMNS)
        status = _live_status(state_folder.find(parsed_args))
        ports = sorted(status.pending, key=lambda port: port.since)
        if not ports:
            LOG.info('No port is waiting.')
        if parsed_args.formatter == 'table' and not chosen:
            return _STACKED_COLUMNS, list(map(_stacked_row, ports))
        return COLUMNS, [_row(port, parsed_args.formatter) for port in ports]


def _sweeping_status(folder: pathlib.Path) -> status_file.Status:
    status = _live_status(folder)
    if status.sweep.interval is None:
        raise errors.Error(
            'No sweep runs on this host. It needs the libvirt driver, and '
            'neither [compute] orphaned_interface_action nor '
            'orphaned_interface_interval may turn it off.')
    return status


def _check_used(folder: pathlib.Path) -> None:
    """Refuse a folder in which a hold would silently do nothing.

    A stopped service or an unreadable status is no reason to refuse a hold.
    """
    try:
        service = services.examine(folder)
    except errors.Error as error:
        LOG.warning('%s', error)
        return
    if service.state == services.ABSENT:
        raise errors.Error(service.message)
    if not service.alive:
        LOG.warning('%s', service.message)


def _now(folder: pathlib.Path) -> str:
    _sweeping_status(folder)
    state_folder.request(folder, state_folder.SWEEP_NOW)
    held = (folder / state_folder.HOLD).exists()
    return f'A sweep starts {_SOON}.' + (
        ' It is held, so it will only look.' if held else '')


def _hold(folder: pathlib.Path) -> str:
    _check_used(folder)
    state_folder.request(folder, state_folder.HOLD)
    return (
        'The sweep is held until "vifguard sweep --resume", even across a '
        'restart.')


def _resume(folder: pathlib.Path) -> str:
    try:
        (folder / state_folder.HOLD).unlink()
    except FileNotFoundError:
        _check_used(folder)
        return 'The sweep was not held.'
    return 'The sweep is no longer held.'


def _approve(folder: pathlib.Path) -> str:
    status = _sweeping_status(folder)
    if (folder / state_folder.HOLD).exists():
        raise errors.Error(
            'The sweep is held, so an approval would have no effect. Run '
            '"vifguard sweep --resume" first.')
    ports = [port for port in status.pending if port.cause == causes.LIMIT]
    if not ports:
        return 'No port awaits approval.'
    state_folder.request(
        folder, state_folder.APPROVAL, ports=[port.port for port in ports])
    return '\n'.join([
        f'Approved the clean-up of {text.count(len(ports), "port")}. A sweep '
        f'starts {_SOON}.',
        *(text.printable(f'  {port.port} of server {port.server}')
          for port in ports)])


class Sweep(command.Command):
    """Start, hold, resume or approve the sweep of a running nova-compute."""

    def get_parser(self, prog_name: str) -> ty.Any:
        parser = super().get_parser(prog_name)
        state_folder.add_arguments(parser)
        actions = parser.add_mutually_exclusive_group(required=True)
        for flag, action, meaning in (
            ('--now', _now, 'start a sweep'),
            ('--hold', _hold, 'let the sweep look but remove nothing'),
            ('--resume', _resume, 'end the hold'),
            ('--approve', _approve,
             'let the sweep remove the NICs that "vifguard pending" now '
             'lists with the cause "limit"'),
        ):
            actions.add_argument(
                flag, dest='action', action='store_const', const=action,
                help=meaning)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        folder = state_folder.find(parsed_args)
        try:
            print(parsed_args.action(folder))
        except OSError as error:
            raise errors.Error(
                f'Cannot write to {folder}: {error.strerror}. Nothing was '
                f"changed. Run as root or as Nova's user, and check that the "
                f'disk has space.')
