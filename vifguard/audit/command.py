# SPDX-License-Identifier: Apache-2.0

"""vifguard audit."""

from __future__ import annotations

import argparse
import io
import typing as ty

from cliff.formatters import base as formatters
from cliff import lister

from vifguard.audit import output
from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import folder

# As in nova-manage placement audit.
CLEAN, ERROR, FOUND, DELETED = 0, 1, 3, 4

_MAX_SECONDS = 3600
_MAX_PARALLEL = 256


def _seconds(value: str) -> float:
    try:
        if 0 < float(value) <= _MAX_SECONDS:
            return float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f'give more than 0 and at most {_MAX_SECONDS} seconds')


def _parallel(value: str) -> int:
    if value.isdecimal() and 0 < int(value) <= _MAX_PARALLEL:
        return int(value)
    raise argparse.ArgumentTypeError(f'give 1 to {_MAX_PARALLEL} hosts')


def _is_fleet(args: argparse.Namespace) -> bool:
    return bool(args.all_hosts or args.host)


def _mistake(args: argparse.Namespace) -> str:
    """Say what is wrong with a combination of options, if anything."""
    tls_files = (args.ovsdb_key, args.ovsdb_cert, args.ovsdb_ca)
    if any(tls_files) and not all(tls_files):
        return 'give all of --ovsdb-key, --ovsdb-cert and --ovsdb-ca'
    if not _is_fleet(args):
        if args.skip_host or '{host}' in f'{args.connect} {args.ovsdb}':
            return '{host} and --skip-host need --all-hosts or --host'
    elif args.delete or args.server:
        return '--delete and --server work only on the compute host itself'
    elif '{host}' not in (args.connect or ''):
        return (
            "give --connect a URI with {host} in it, such as "
            "'qemu+ssh://{host}/system'")
    elif args.ovsdb not in (None, 'none') and '{host}' not in args.ovsdb:
        return 'give --ovsdb an address with {host} in it, or leave it out'
    return ''


class Audit(lister.Lister):
    """Find zombie NICs and leftover OVS ports, on this host or on many.

    Exit status: 0 clean, 1 error or cannot tell, 3 found, 4 all mended.
    """

    # Lets get_parser() give cliff's --format one more choice.
    conflict_handler = 'resolve'

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = self._parser = super().get_parser(prog_name)
        parser.add_argument(
            '-f', '--format', dest='formatter', default='table',
            choices=sorted([*self._formatter_plugins.names(), 'prometheus']),
            help='the output format (default: %(default)s)')
        folder.add_arguments(parser)
        parser.add_argument(
            '--os-cloud', metavar='NAME',
            help='take admin credentials from this entry of clouds.yaml, '
                 'not from [neutron]')
        parser.add_argument(
            '--connect', metavar='URI',
            help="libvirt's URI (default: as Nova's)")
        parser.add_argument(
            '--ovsdb', metavar='ADDRESS',
            help="unix:PATH, tcp:HOST:PORT, ssl:HOST:PORT, or none to leave "
                 "OVS out (default: as os-vif's; for a fleet, none)")
        for name, content in (
            ('key', 'private key'), ('cert', 'certificate'),
            ('ca', 'CA certificate'),
        ):
            parser.add_argument(
                f'--ovsdb-{name}', metavar='FILE',
                help=f'the {content} for an ssl: address')
        parser.add_argument(
            '--server', action='append', default=[],
            help='audit only the server with this id, name or domain name; '
                 'may be repeated')
        parser.add_argument(
            '--delete', action='store_true',
            help='delete leftover and stale OVS ports, with their devices, '
                 'and cut off untagged ones whose port is missing; never '
                 'touches a guest')
        parser.add_argument(
            '--settle', metavar='SECONDS', type=_seconds, default=5.0,
            help='wait this long before looking at a suspect again '
                 '(default: %(default)g)')
        parser.add_argument(
            '--timeout', metavar='SECONDS', type=_seconds, default=20.0,
            help='wait this long for each answer from libvirt, OVSDB, '
                 'Keystone, Nova or Neutron (default: %(default)g)')
        fleet = parser.add_argument_group(
            'many hosts', 'In --connect and --ovsdb, {host} stands for each.')
        hosts = fleet.add_mutually_exclusive_group()
        hosts.add_argument(
            '--all-hosts', action='store_true',
            help='audit every compute host that Nova lists')
        hosts.add_argument(
            '--host', action='append', default=[],
            help='audit this compute host; may be repeated')
        fleet.add_argument(
            '--skip-host', metavar='HOST', action='append', default=[],
            help='leave this host out; may be repeated')
        fleet.add_argument(
            '--parallel', metavar='N', type=_parallel, default=16,
            help='read this many hosts at once (default: %(default)s)')
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        args = parsed_args
        if mistake := _mistake(args):
            self._parser.error(mistake)
        if _is_fleet(args):
            args.ovsdb = args.ovsdb or 'none'
        if isinstance(self.app.stdout, io.TextIOWrapper):
            # The locale may be unable to encode a server's name.
            self.app.stdout.reconfigure(errors='backslashreplace')

        self._reports: output.Reports = {}
        try:
            columns, rows = self.take_action(args)
        finally:
            if args.formatter == 'prometheus':
                # Write even after an error. Otherwise Prometheus would keep
                # reporting the previous run's figures.
                self.app.stdout.write(output.metrics(self._reports))
        reports = self._reports.values()
        failed = any(report.failures for report in reports)
        if args.formatter != 'prometheus':
            self._print_rows(args, columns, rows, failed)
        self.app.stdout.flush()
        if failed or self.app.options.verbose_level:
            self._print_remarks(args)

        if failed:
            return ERROR
        findings = [each for report in reports for each in report.findings]
        if not findings:
            return CLEAN
        return DELETED if all(each.outcome for each in findings) else FOUND

    def _print_rows(
        self, args: argparse.Namespace, columns: tuple[str, ...],
        rows: list[list[str]], failed: bool,
    ) -> None:
        # After a failure, an empty list would pass for a clean host.
        if not rows and (failed or args.formatter == 'table'):
            return
        # cliff's run() would choose it, but knows no format "prometheus".
        self.formatter = ty.cast(
            formatters.ListFormatter,
            self._formatter_plugins[args.formatter].obj)
        self.produce_output(args, columns, rows)

    def _print_remarks(self, args: argparse.Namespace) -> None:
        lines = output.remarks(self._reports, _is_fleet(args))
        if args.ovsdb == 'none':
            lines.insert(0, 'Audited without OVS.')
        print(*lines, sep='\n', file=self.app.stderr)

    def take_action(
        self, parsed_args: argparse.Namespace,
    ) -> tuple[tuple[str, ...], list[list[str]]]:
        args = parsed_args
        columns = output.FLEET_COLUMNS if _is_fleet(args) else output.COLUMNS
        # Check -c now. cliff would ignore an unknown column, or reject it only
        # after --delete has acted.
        chosen = output.chosen_columns(args, columns)
        progress = output.Progress(
            self.app.stderr, bool(self.app.options.verbose_level))
        try:
            # Imported late, so that the other commands need none of this.
            from vifguard.audit import launch

            audit = launch.many_hosts if _is_fleet(args) else launch.one_host
            self._reports = audit(args, progress)
        except ImportError as exc:
            raise errors.Error(text.missing_library(exc))
        finally:
            progress('')

        if args.formatter == 'table' and not chosen:
            return output.STACKED_COLUMNS, output.stacked_rows(
                self._reports, _is_fleet(args))
        return columns, output.rows(self._reports, columns, args.formatter)
