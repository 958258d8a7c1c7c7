# SPDX-License-Identifier: Apache-2.0

"""The commands pending, ledger and sweep."""

import argparse
import dataclasses
import datetime
import logging
import typing as ty

from cliff import command

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import causes
from vifguard.monitoring import folder as state_folder
from vifguard.monitoring import ledger
from vifguard.monitoring import listing
from vifguard.monitoring import service as services
from vifguard.monitoring import status_file
from vifguard.monitoring import sweep

LOG = logging.getLogger(__name__)


class _Waiting(ty.NamedTuple):
    port: status_file.Pending
    #: When nova-compute wrote this of it.
    reported_at: float


class Pending(listing.Listing[_Waiting]):
    """List the ports that wait for a full install's collector, and why."""

    COLUMNS = (
        'server', 'port', 'age', 'attempts', 'cause', 'detail', 'remedy',
        'server_name', 'project', 'mac', 'addresses', 'network', 'proof',
        'holds', 'report_age', 'wiring')
    HEADINGS = ('Waiting', 'Cause and remedy')

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--cause', action='append', choices=causes.NAMES,
            metavar='CAUSE', help='list only this cause; may be repeated')
        return parser

    def entries(self, args: argparse.Namespace) -> ty.List[_Waiting]:
        service = services.examine(state_folder.find(args))
        status = service.status
        if not status or not (service.alive or service.disk_is_full):
            raise errors.Error(service.refusal)
        if not service.alive:
            LOG.warning('%s', service.message)
        ports = [
            port for port in status.pending
            if not args.cause or port.cause in args.cause]
        ports.sort(key=lambda port: port.since)
        LOG.info(
            '%s waiting, as nova-compute reported %s. %s',
            text.count(len(ports), 'port'), services.ago(status.written_at),
            _last_sweep(status))
        return [_Waiting(port, status.written_at) for port in ports]

    def fields(self, entry: _Waiting) -> listing.Fields:
        port = entry.port
        return {
            **dataclasses.asdict(port),
            'age': services.age(port.since),
            'remedy': causes.remedy(port),
            'report_age': services.age(entry.reported_at)}

    def table_cells(self, entry: _Waiting) -> ty.List[ty.List[str]]:
        port = entry.port
        waiting = [services.spell(services.age(port.since))]
        if port.attempts:
            waiting.append(text.count(port.attempts, 'attempt'))
        why = [port.cause, port.detail]
        if port.holds:
            why.append(f'It holds: {", ".join(port.holds)}.')
        if port.wiring:
            why.append(f'Its OVS port: {port.wiring}.')
        why.append(causes.remedy(port))
        return [waiting, why]


def _last_sweep(status: status_file.Status) -> str:
    last = status.sweep.last
    if last is None:
        return 'It has not swept yet.'
    return (
        f'Its last sweep ended {services.ago(last.finished_at)} '
        f'({text.printable(last.outcome)}).')


class Ledger(listing.Listing[ledger.Removal]):
    """List the ports that the collector removed, why, and what they lost."""

    COLUMNS = (
        'time', 'server', 'server_name', 'project', 'port', 'mac', 'addresses',
        'network', 'vnic_type', 'tag', 'proof', 'released')
    HEADINGS = ('Time and proof', 'Released')

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'ids', metavar='ID', nargs='*',
            help='list only these ports, servers or projects')
        return parser

    def entries(self, args: argparse.Namespace) -> ty.List[ledger.Removal]:
        removals = ledger.load(state_folder.find(args))
        if not removals:
            LOG.info('The ledger is empty.')
        elif args.ids:
            wanted = set(args.ids)
            removals = [
                each for each in removals
                if wanted & {each.port, each.server, each.project}]
            if not removals:
                LOG.info('The ledger has no such line.')
        return removals

    def fields(self, entry: ledger.Removal) -> listing.Fields:
        return {**dataclasses.asdict(entry), 'time': _in_utc(entry.time)}

    def table_cells(self, entry: ledger.Removal) -> ty.List[ty.List[str]]:
        return [[_in_utc(entry.time), entry.proof], entry.released]


def _in_utc(seconds: float) -> str:
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return moment.strftime('%Y-%m-%dT%H:%M:%SZ')


class Sweep(command.Command):
    """Start, hold, resume or approve the sweep of a full install."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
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
            if parsed_args.action:
                outcome = parsed_args.action(folder)
            else:
                outcome = sweep.approve(
                    folder, parsed_args.approve, parsed_args.dry_run)
        except OSError as error:
            raise errors.Error(
                f'Cannot write to {folder}: {error.strerror}. Nothing was '
                f"changed. Run as root or as Nova's user, and check that the "
                f'disk has space.')
        print(outcome)
