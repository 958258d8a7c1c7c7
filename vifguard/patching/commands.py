# SPDX-License-Identifier: Apache-2.0

"""The commands apply, revert, status and export."""

import argparse
import logging
import pathlib
import sys

from cliff import command

from vifguard import errors
from vifguard.monitoring import folder
from vifguard.monitoring import report
from vifguard.monitoring import service as services
from vifguard.patching import carried
from vifguard.patching import export
from vifguard.patching import installer
from vifguard.patching import manifest
from vifguard.patching import plan
from vifguard.patching import tree

LOG = logging.getLogger(__name__)

_NAMES = {manifest.STABLE: 'the fix alone', manifest.FULL: 'a full install'}
_RESTART = (
    'Restart nova-compute, or on a controller every Nova service, for this to '
    'take effect.')


def _find_nova(args: argparse.Namespace) -> tree.Tree:
    root = tree.locate(args.nova)
    if not args.release:
        return tree.identify(root, manifest.release(root))
    likely = tree.release_by_service_version(root)
    if likely and likely != args.release:
        LOG.warning(
            'Taking this for Nova %d, though nova/objects/service.py '
            'suggests %d.', args.release, likely)
    return tree.identify(root, args.release)


class _NovaCommand(command.Command):
    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--nova', metavar='PATH',
            help='a virtualenv, a site-packages folder or a checkout '
                 '(default: the Nova installed beside vifguard)')
        parser.add_argument(
            '--release', metavar='NN', type=int,
            choices=range(tree.OLDEST, tree.NEWEST + 1),
            help="Nova's major version, for a fork that states a wrong one")
        return parser


class _PartCommand(_NovaCommand):
    """A command that works on the fix alone, or on a full install."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        part = parser.add_mutually_exclusive_group()
        part.add_argument(
            '--stable', dest='part', action='store_const',
            const=manifest.STABLE,
            help='the fix alone; the default, unless Nova has a full install')
        part.add_argument(
            '--full', dest='part', action='store_const', const=manifest.FULL,
            help='the fix, the collector and all the rest')
        return parser

    def chosen_plan(self, args: argparse.Namespace) -> plan.Plan:
        nova = _find_nova(args)
        part = args.part or installer.installed_part(nova) or manifest.STABLE
        return plan.make(nova, part)


class Apply(_PartCommand):
    """Patch Nova, or bring an older patch up to date."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument(
            '--dry-run', action='store_true',
            help='print a summary and the diff, and change nothing')
        mode.add_argument(
            '--force', action='store_true',
            help='after Nova was upgraded under the patch: take the files '
                 'that changed as they are, and patch them again')
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        fix = self.chosen_plan(parsed_args).for_services()
        if parsed_args.dry_run:
            # Not app.stdout: a diff is bytes, whatever the locale.
            sys.stdout.buffer.write(installer.preview(fix))
        elif installer.apply(fix, parsed_args.force):
            print(f'Patched {fix.nova} with {_NAMES[fix.part]}.\n{_RESTART}')
        else:
            print(f'{fix.nova} is already patched with {_NAMES[fix.part]}.')


class Revert(_NovaCommand):
    """Take the patch out of Nova, restoring every byte."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--force', action='store_true',
            help='after Nova was upgraded under the patch: leave the files '
                 'that changed as they are, and undo the rest')
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        nova = _find_nova(parsed_args)
        if installer.revert(nova, parsed_args.force):
            print(f'Reverted {nova}.\n{_RESTART}')
        elif carried.has_stable_part(nova.read):
            print(
                f'Nothing to revert: {nova} carries the stable part itself, '
                f'with no manifest.')
        else:
            print(f'{nova} is not patched.')


def _examine_files(args: argparse.Namespace) -> report.Files:
    try:
        nova = _find_nova(args)
        part = installer.installed_part(nova)
        fix = plan.make(nova, part or manifest.STABLE).for_services()
        patched, message = installer.status(fix)
        changed_at = (
            fix.changed_at(copied=not manifest.load(nova)) if part else None)
    except (errors.Error, OSError) as error:
        return report.Files(report.ERROR, str(error))
    if patched:
        state = report.PATCHED
    else:
        state = report.OUTDATED if part else report.UNPATCHED
    return report.Files(
        state, message, part, nova.version, str(nova.root), changed_at)


class Status(_NovaCommand):
    """Show the state of Nova's files and of the running nova-compute.

    Exit 0 only if Nova has this version's patch, stable or full.
    """

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        folder.add_arguments(parser)
        parser.add_argument(
            '--running', action='store_true',
            help='also fail unless nova-compute is alive, runs these files '
                 'and sweeps on time')
        parser.add_argument(
            '-f', '--format', choices=('text', 'json', 'prometheus'),
            default='text', help='the output format (default: %(default)s)')
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        if parsed_args.config_args:
            folder.find(parsed_args, parsed_args.nova)  # Refuses a bad file.
        files = _examine_files(parsed_args)
        service = report.service_beside(files, parsed_args)
        ok = files.state == report.PATCHED and (
            not parsed_args.running or service.state == services.RUNNING)
        if parsed_args.format == 'json':
            output = report.as_json(files, service, ok)
        elif parsed_args.format == 'prometheus':
            # Imported late, so that apply works without prometheus_client.
            from vifguard.monitoring import metrics
            output = metrics.render(files, service)
        elif files.state == report.ERROR:
            raise errors.Error(files.message)
        else:
            output = report.as_text(files, service)
        print(output, end='')
        return 0 if ok else 1


class Export(_PartCommand):
    """Write the fix as patches for git am or patch -p1."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--output', metavar='DIR', type=pathlib.Path, required=True,
            help='the folder for the patches')
        parser.add_argument(
            '--installed-in', metavar='DIR',
            help='write patches for "patch -p0" from /, as Kolla applies '
                 'them, to a Nova installed in this site-packages folder')
        parser.add_argument(
            '--author', metavar='"NAME <ADDRESS>"',
            help="the commits' author (default: your identity in git)")
        parser.add_argument(
            '--signoff', action='store_true',
            help="add the author's Signed-off-by")
        parser.add_argument(
            '--trailer', metavar='"KEY: VALUE"', action='append', default=[],
            help='add a line to every commit message (repeatable)')
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        fix = self.chosen_plan(parsed_args)
        by = export.submitter(
            fix.nova.root, parsed_args.author, parsed_args.signoff,
            parsed_args.trailer)
        patches = export.build(fix, by, parsed_args.installed_in)
        if parsed_args.installed_in:
            others = export.index(patches)
        else:
            others = export.spec() if fix.part == manifest.FULL else {}
        export.write({**patches, **others}, parsed_args.output)
        if not patches:
            LOG.info('No patch to write: %s has them all.', fix.nova)
        # Scripts hand standard output to git am.
        for name in patches:
            print(parsed_args.output / name)
        for name in others:
            LOG.info('Also wrote %s.', parsed_args.output / name)
