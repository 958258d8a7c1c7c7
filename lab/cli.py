# SPDX-License-Identifier: Apache-2.0

"""The lab's command line. It needs only Python, since it installs the rest."""

import argparse
from collections import abc
import os
import re
import sys

from lab import paths
from lab.runtime import lifecycle
from lab.runtime import namespace
from lab import settings
from lab import util
from vifguard import errors

# These start the lab if it is down.
STARTING = ('up', 'demo', 'test', 'tempest', 'soak', 'bench')


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f'{text!r}: {error}')
    return text


def _count(text: str) -> int:
    if not re.fullmatch(r'[0-9]{1,5}', text):
        raise argparse.ArgumentTypeError(f'{text!r} is not 0 to 99999')
    return int(text)


def _placed(text: str) -> tuple[str, str]:
    place, _, word = text.partition('=')
    kind = settings.kind_named(word)
    if place not in settings.PLACES or kind not in settings.KINDS:
        raise argparse.ArgumentTypeError(
            f'{text!r} is not one of {", ".join(settings.PLACES)}, then "=", '
            f'then one of {", ".join(settings.KINDS)}')
    return place, kind


def _add_choice_of_kind(command: argparse.ArgumentParser, *kinds: str) -> None:
    purposes = {
        'stock': 'leave nova-compute stock',
        'stable': 'give nova-compute the fix alone (the default)',
        'full': 'give nova-compute a full install'}
    command.set_defaults(kind='stable')
    either = command.add_mutually_exclusive_group()
    for kind in kinds:
        either.add_argument(
            f'--{kind}', dest='kind', action='store_const', const=kind,
            help=purposes[kind])


def _add_choice_of_nova(command: argparse.ArgumentParser) -> None:
    _add_choice_of_kind(command, *settings.KINDS)
    command.add_argument(
        '--nova', type=_placed, action='append', default=[],
        metavar='PLACE=KIND',
        help='such as lab2=stock, lab=full or controllers=stable')


def _add_choice_of_shape(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        '--release', type=int, choices=settings.RELEASES,
        help="Nova's release (default: as before, or the newest)")
    command.add_argument(
        '--backend', choices=settings.BACKENDS,
        help="Neutron's back end (default: as before, or ovs)")
    command.add_argument(
        '--hosts', type=int, choices=(1, 2),
        help='the number of compute hosts (default: as before, or 1)')


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog='./run lab',
        description='An OpenStack cloud in private namespaces.',
        epilog=f'This lab is in {paths.STATE}. VIFGUARD_LAB names another.')
    commands = top.add_subparsers(
        dest='command', required=True, metavar='COMMAND')

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose)
        if name in STARTING:
            _add_choice_of_shape(command)
        return command

    up = add('up', 'start the cloud, or bring it up to date with the checkout')
    add('down', 'stop the cloud and its guests').add_argument(
        '--wipe', action='store_true', help='delete its data and settings too')
    add('status', 'list the services; exit 1 unless all are running')
    add('shell', 'run a shell or a command in the lab, as admin').add_argument(
        'argv', nargs=argparse.REMAINDER, metavar='-- COMMAND')
    logs = add('logs', "show the end of a service's log")
    logs.add_argument('service', nargs='?', default='nova-compute')
    logs.add_argument('-n', '--lines', type=int, default=50)
    logs.add_argument('-f', '--follow', action='store_true')
    demo = add('demo', 'play the bug on stock Nova, then on patched Nova')
    _add_choice_of_kind(demo, *settings.INSTALLS)
    test = add('test', 'run the real-cloud tests that fit the install')
    test.add_argument('--short', action='store_true', help='only a few')
    tempest = add('tempest', "run tempest's attach tests and our plugin's")
    tempest.add_argument(
        '--wide', action='store_true',
        help="add tempest's tests that reboot, rebuild, rescue, resize, "
        'shelve or migrate a server, and compare the outcome of each with '
        'the last such run on the other kinds of Nova')
    for command in (up, test, tempest):
        _add_choice_of_nova(command)
    for command in (test, tempest):
        command.add_argument(
            'regex', nargs='?', type=_regex, help='only the tests that match')
    soak = add('soak', 'race deletes against attaches, then kill services')
    soak.add_argument(
        '--races', type=_count, default=200,
        help='on each kind of Nova (default: 200)')
    soak.add_argument(
        '--race-on', type=settings.kind_named, choices=settings.KINDS,
        action='append',
        help='race only on this kind of Nova; may be repeated (default: all)')
    soak.add_argument(
        '--kills', type=_count, default=2,
        help='of each of four services, on a full install (default: 2)')
    soak.add_argument(
        '--moves', type=_count, default=30,
        help='live migrations among kills, on stock Nova and on a full '
        'install, each; only with two hosts (default: 30)')
    bench = add('bench', 'time stock Nova and both installs, in turns')
    bench.add_argument(
        '--rounds', type=int, choices=range(1, 51), default=4, metavar='1-50',
        help='turns for each Nova (default: 4)')
    bench.add_argument(
        '--only', choices=('one-nic', 'many-nics', 'many-ports'),
        help='one of its parts')
    for name, purpose in (
        ('restart', 'start services, stopping them first if they run'),
        ('stop', 'stop services'),
        ('kill', 'end services with SIGKILL'),
    ):
        add(name, purpose).add_argument(
            'services', nargs='+', metavar='SERVICE')
    configure = add(
        'configure', 'replace the options added to Nova or Neutron, and '
        'restart the services that read them')
    configure.add_argument('target', choices=settings.TARGETS)
    configure.add_argument(
        'options', nargs='*', default=[], metavar='SECTION.OPTION=VALUE')
    return top


def _logs(args: argparse.Namespace) -> None:
    logs = {log.stem: log for log in sorted(paths.LOG.glob('*.log'))}
    if args.service not in logs:
        raise errors.Error(
            f'{args.service} has no log; {paths.LOG} has '
            f'{", ".join(logs) or "none"}')
    follow = ['-F'] if args.follow else []
    os.execvp('env', [
        'env', '--default-signal=PIPE', 'tail', f'--lines={args.lines}',
        *follow, str(logs[args.service])])


def _dispatch(args: argparse.Namespace) -> int:
    paths.check()
    if args.command == 'logs':
        _logs(args)
    if os.geteuid() != 0:
        raise errors.Error(
            'the lab needs root, for its namespaces and network devices')
    if args.command == 'down':
        lifecycle.stop(args.wipe)
        print('The lab is down.')
        return 0
    if args.command == 'shell':
        argv = args.argv[1:] if args.argv[:1] == ['--'] else args.argv
        namespace.enter(argv or ['bash', '--norc'], PS1=r'lab:\w\$ ')
    if args.command in STARTING:
        lifecycle.start(args.release)
    namespace.enter(
        ['python', '-Pu', '-m', 'lab.commands', *sys.argv[1:]],
        VIFGUARD_LAB_STARTED=str(util.STARTED))


def main(
    dispatch: abc.Callable[[argparse.Namespace], int] = _dispatch,
) -> int:
    try:
        return dispatch(parser().parse_args())
    except (errors.Error, OSError) as error:
        print(f'lab: {error}', file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print('lab: interrupted; "./run lab down" stops whatever has started',
              file=sys.stderr)
        return 130
