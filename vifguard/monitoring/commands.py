# SPDX-License-Identifier: Apache-2.0

"""The commands pending, ledger and sweep."""

import argparse
import dataclasses
import logging
import textwrap
import typing as ty

from cliff import command
from cliff import lister

from vifguard.audit import output
from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import causes
from vifguard.monitoring import folder as state_folder
from vifguard.monitoring import ledger
from vifguard.monitoring import service as services
from vifguard.monitoring import sweep

LOG = logging.getLogger(__name__)

Row = ty.Dict[str, ty.Any]


def _cell(value: ty.Any, formatter: str) -> object:
    if isinstance(value, list) and formatter not in ('json', 'yaml'):
        value = ' '.join(value)
    return text.cell(value, formatter) if isinstance(value, str) else value


def _multiline_cell(values: ty.Iterable[str]) -> str:
    """Make one table cell, in which each value starts a new line."""
    return '\n'.join(
        textwrap.fill(text.printable(value), 42, break_on_hyphens=False)
        for value in values if value)


def _identity_lines(row: Row) -> ty.List[str]:
    return [
        f'{label:7} {value}' for label, value in (
            ('port', row['port']), ('server', row['server']),
            ('name', row['server_name']), ('project', row['project']),
            ('network', row['network']), ('MAC', row['mac']),
            *(('IP', address) for address in row['addresses']))
        if value]


class _Listing(lister.Lister):
    """A list of ports, too wide for a table with a column for each field."""

    COLUMNS: ty.Tuple[str, ...]
    #: The headings of the default table, after its first column, "Port".
    HEADINGS: ty.Tuple[str, ...]

    def rows(self, args: argparse.Namespace) -> ty.List[Row]:
        raise NotImplementedError

    def under_headings(self, row: Row) -> ty.List[ty.List[str]]:
        """Return the lines of the row's cell under each of HEADINGS."""
        raise NotImplementedError

    def get_parser(self, prog_name: str) -> ty.Any:
        parser = super().get_parser(prog_name)
        state_folder.add_arguments(parser)
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace,
    ) -> ty.Tuple[ty.Sequence[str], ty.List[ty.List[object]]]:
        chosen = output.chosen_columns(parsed_args, self.COLUMNS)
        rows = self.rows(parsed_args)
        if parsed_args.formatter == 'table' and not chosen:
            return ('Port', *self.HEADINGS), [
                ['\n'.join(map(text.printable, _identity_lines(row))) + '\n',
                 *map(_multiline_cell, self.under_headings(row))]
                for row in rows]
        return self.COLUMNS, [
            [_cell(row[column], parsed_args.formatter)
             for column in self.COLUMNS] for row in rows]


class Pending(_Listing):
    """List the ports that wait for a clean-up, why, and the remedy."""

    COLUMNS = (
        'server', 'port', 'age', 'attempts', 'cause', 'detail', 'remedy',
        'server_name', 'project', 'mac', 'addresses', 'network', 'proof',
        'holds', 'report_age')
    HEADINGS = ('Waiting', 'Cause and remedy')

    def get_parser(self, prog_name: str) -> ty.Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--cause', action='append', choices=causes.REMEDIES,
            metavar='CAUSE', help='list only this cause; may be repeated')
        return parser

    def rows(self, args: argparse.Namespace) -> ty.List[Row]:
        service = services.examine(state_folder.find(args))
        status = service.status
        if not status or not (service.alive or service.disk_is_full):
            raise errors.Error(service.message)
        if not service.alive:
            LOG.warning('%s', service.message)
        ports = [
            port for port in status.pending
            if not args.cause or port.cause in args.cause]
        last = status.sweep.last
        LOG.info(
            '%s waiting, as nova-compute reported %s. %s',
            text.count(len(ports), 'port'), services.ago(status.written_at),
            f'Its last sweep ended {services.ago(last.finished_at)} '
            f'({text.printable(last.outcome)}).' if last else
            'It has not swept yet.')
        return [
            {**dataclasses.asdict(port), 'age': services.age(port.since),
             'remedy': causes.remedy(port.cause),
             'report_age': services.age(status.written_at)}
            for port in sorted(ports, key=lambda port: port.since)]

    def under_headings(self, row: Row) -> ty.List[ty.List[str]]:
        attempts, holds = row['attempts'], ', '.join(row['holds'])
        return [
            [services.spell(row['age']),
             text.count(attempts, 'attempt') if attempts else ''],
            [row['cause'], row['detail'], holds and f'It holds: {holds}.',
             row['remedy']]]


class Ledger(_Listing):
    """List the ports that were removed, on what proof, and what they lost."""

    COLUMNS = tuple(field.name for field in dataclasses.fields(ledger.Removal))
    HEADINGS = ('Time and proof', 'Released')

    def get_parser(self, prog_name: str) -> ty.Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'ids', metavar='ID', nargs='*',
            help='list only these ports, servers or projects')
        return parser

    def rows(self, args: argparse.Namespace) -> ty.List[Row]:
        ids = set(args.ids)
        rows = [
            dataclasses.asdict(each)
            for each in ledger.load(state_folder.find(args))
            if not ids or ids & {each.port, each.server, each.project}]
        if not rows:
            LOG.info('The ledger has no such line.' if ids else
                     'The ledger is empty.')
        return rows

    def under_headings(self, row: Row) -> ty.List[ty.List[str]]:
        return [[row['time'], row['proof']], row['released']]


class Sweep(command.Command):
    """Start, hold, resume or approve the sweep of a running nova-compute."""

    def get_parser(self, prog_name: str) -> ty.Any:
        parser = super().get_parser(prog_name)
        state_folder.add_arguments(parser)
        actions = parser.add_mutually_exclusive_group(required=True)
        for flag, action, meaning in (
            ('--now', sweep.now, 'start a sweep'),
            ('--hold', sweep.hold, 'let the sweep look but remove nothing'),
            ('--resume', sweep.resume, 'end the hold'),
        ):
            actions.add_argument(
                flag, dest='action', action='store_const', const=action,
                help=meaning)
        actions.add_argument(
            '--approve', metavar='PORT', nargs='*', action='extend',
            help='declare that these pending ports were deleted, so that '
                 'their NICs may go; "-" reads ids from standard input. With '
                 'no PORT, only lift the limit, for the ports that now have '
                 'the cause "limit"')
        parser.add_argument(
            '--dry-run', action='store_true',
            help='with --approve: only say what each port would lose')
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        if parsed_args.action and parsed_args.dry_run:
            raise errors.Error('--dry-run goes with --approve only.')
        folder = state_folder.find(parsed_args)
        try:
            outcome = (
                parsed_args.action(folder) if parsed_args.action else
                sweep.approve(
                    folder, parsed_args.approve, parsed_args.dry_run))
        except OSError as error:
            raise errors.Error(
                f'Cannot write to {folder}: {error.strerror}. Nothing was '
                f"changed. Run as root or as Nova's user, and check that the "
                f'disk has space.')
        print(outcome)
