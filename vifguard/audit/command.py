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

"""vifguard audit."""

from __future__ import annotations

import argparse
import io
import logging
import typing as ty

from cliff import lister

from vifguard.audit import output
from vifguard.audit import text
from vifguard import errors

if ty.TYPE_CHECKING:
    from vifguard.audit import auditor

# As in nova-manage placement audit.
CLEAN, ERROR, FOUND, DELETED = 0, 1, 3, 4

_MAX_SECONDS = 3600
# They log the failures that we report, at length and unmasked.
_LIBRARY_LOGGERS = (
    'keystoneauth', 'keystoneauth1', 'neutronclient', 'openstack',
    'oslo_config', 'urllib3')


def _seconds(value: str) -> float:
    try:
        if 0 < float(value) <= _MAX_SECONDS:
            return float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f'give more than 0 and at most {_MAX_SECONDS} seconds')


class Audit(lister.Lister):
    """Find zombie NICs and leftover OVS ports on this compute host.

    Exit status: 0 clean, 1 error or cannot tell, 3 found, 4 all deleted.
    """

    def get_parser(self, prog_name: str) -> ty.Any:
        parser = super().get_parser(prog_name)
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
        parser.add_argument(
            '--os-cloud', metavar='NAME',
            help='take admin credentials from this entry of clouds.yaml, '
                 'not from [neutron]')
        parser.add_argument(
            '--connect', metavar='URI',
            help="libvirt's URI (default: as Nova's)")
        parser.add_argument(
            '--ovsdb', metavar='ADDRESS',
            help="unix:PATH, tcp:HOST:PORT, or none to leave OVS out "
                 "(default: as os-vif's)")
        parser.add_argument(
            '--server', action='append', default=[],
            help='audit only the server with this id, name or domain name; '
                 'may be repeated')
        parser.add_argument(
            '--delete', action='store_true',
            help='delete leftover OVS ports and their hybrid-plug devices; '
                 'never touches a guest')
        parser.add_argument(
            '--settle', metavar='SECONDS', type=_seconds, default=5.0,
            help='wait this long before looking at a suspect again '
                 '(default: %(default)g)')
        parser.add_argument(
            '--timeout', metavar='SECONDS', type=_seconds, default=20.0,
            help='wait this long for each answer from libvirt, OVSDB, '
                 'Keystone or Neutron (default: %(default)g)')
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        plugin: ty.Any = self._formatter_plugins[parsed_args.formatter]
        self.formatter = plugin.obj
        columns, rows = self.take_action(parsed_args)
        report = self._report
        if isinstance(self.app.stdout, io.TextIOWrapper):
            # A server's name need not fit the locale.
            self.app.stdout.reconfigure(errors='backslashreplace')
        # A bare header or [] would read as a clean host.
        if rows or not (report.failures or parsed_args.formatter == 'table'):
            self.produce_output(parsed_args, columns, rows)
            self.app.stdout.flush()

        lines = report.notes + (report.failures or [_summary(report)])
        if report.failures:
            print('\n'.join(lines), file=self.app.stderr)
            return ERROR
        if self.app.options.verbose_level:
            print('\n'.join(lines), file=self.app.stderr)
        if not report.findings:
            return CLEAN
        return DELETED if all(f.deleted for f in report.findings) else FOUND

    def take_action(
        self, parsed_args: argparse.Namespace,
    ) -> tuple[tuple[str, ...], list[list[str]]]:
        # Checked now: cliff would ignore it, or object after --delete.
        chosen = parsed_args.columns + parsed_args.sort_columns
        for column in chosen:
            if column not in output.COLUMNS:
                raise errors.Error(
                    f'No column {text.cause(column)}. Choose from '
                    f'{", ".join(output.COLUMNS)}.')
        progress = output.Progress(
            self.app.stderr, bool(self.app.options.verbose_level))
        try:
            self._report = _audit(parsed_args, progress)
        except ImportError as exc:
            raise errors.Error(
                f'{text.cause(exc)}. Run the audit in the Python environment '
                f'of nova-compute.')
        finally:
            progress('')

        findings = self._report.findings
        if parsed_args.formatter == 'table' and not chosen:
            return output.STACKED_COLUMNS, output.stacked_rows(findings)
        return output.COLUMNS, output.rows(findings, parsed_args.formatter)


def _audit(
    args: argparse.Namespace, progress: output.Progress,
) -> auditor.Report:
    # Imported late, so that the other commands work without Nova's libraries.
    from vifguard.audit import auditor
    from vifguard.audit import hypervisor
    from vifguard.audit import neutron
    from vifguard.audit import settings
    from vifguard.audit import switch

    for name in _LIBRARY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    conf = settings.load(args.config_args, args.os_cloud, args.timeout)
    ovsdb = None
    if args.ovsdb != 'none':
        ovsdb = switch.Switch(
            [args.ovsdb] if args.ovsdb else conf.ovsdb_addresses, args.timeout)
    report = auditor.Auditor(
        host_name=conf.host,
        libvirt=hypervisor.Hypervisor(
            args.connect or conf.libvirt_uri, args.timeout),
        ovsdb=ovsdb,
        ovsdb_required=bool(args.ovsdb),
        api=neutron.Neutron(conf.neutron_client, progress),
        settle=args.settle,
        progress=progress,
    ).run(args.server, args.delete)
    if ovsdb is None:
        report.notes.append('Audited without OVS.')
    return report


def _summary(report: auditor.Report) -> str:
    verdict = 'clean'
    if report.findings:
        verdict = text.count(len(report.findings), 'finding')
    deleted = sum(each.deleted for each in report.findings)
    if deleted:
        verdict += f', {deleted} deleted'
    return (
        f'Checked {text.count(report.servers, "server")}, '
        f'{text.count(report.nics, "NIC")} and '
        f'{text.count(report.plugs, "OVS port")}: {verdict}.')
