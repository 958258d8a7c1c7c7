# SPDX-License-Identifier: Apache-2.0

"""The commands that run inside the lab, in its virtualenv."""

import argparse
import functools
import os
import sys

from lab import cli
from lab.experiments import chaos
from lab.experiments import demo as demonstration
from lab.experiments import migrations
from lab.experiments import races
from lab.experiments import suites
from lab.experiments import tempest as tempest_suite
from lab.experiments import timing
from lab.install import checkout
from lab import paths
from lab.runtime import bringup
from lab.runtime import hosts
from lab.runtime import services
from lab import settings
from lab import util

# Two runs in one lab would switch nova-compute under each other.
_BUSY = paths.STATE / 'run.lock'


def _nova(args: argparse.Namespace) -> dict[str, str]:
    return settings.on_hosts(args.kind, **dict(args.nova))


def _patched_by_hand() -> list[str]:
    return [
        host.name for host in hosts.ALL if checkout.is_patched_by_hand(host)]


def _describe_nova(chosen: settings.Settings) -> str:
    places = [*(host.name for host in chosen.hosts), 'controllers']
    by_hand = [f'patched by hand on {name}' for name in _patched_by_hand()]
    return ', '.join([
        str(chosen.release),
        *(f'{chosen.nova[place]} on {place}' for place in places), *by_hand])


def up(args: argparse.Namespace) -> int:
    bringup.refresh(nova=_nova(args), sweep_interval=None)
    util.say(
        f'the lab is up, and Nova is {_describe_nova(settings.load())}; try '
        f'"./run lab shell -- openstack network list"')
    return 0


def status(args: argparse.Namespace) -> int:
    chosen = settings.load()
    table = services.table(chosen)
    print(f'{"folder":16}{paths.STATE}')
    print(f'{"back end":16}{chosen.backend}')
    print(f'{"nova":16}{_describe_nova(chosen)}')
    if chosen.sweep_interval is not None:
        print(f'{"sweep":16}every {chosen.sweep_interval} s, for the tests')
    for target, options in (
        *chosen.options.items(), *chosen.test_options.items(),
    ):
        for option in options:
            print(f'{"option":16}{target} {option.partition("=")[0]}')
    for name, daemon in table.items():
        print(f'{name:16}{"running" if daemon.pid() else "STOPPED"}')
    return 0 if all(daemon.pid() for daemon in table.values()) else 1


def stop(args: argparse.Namespace) -> int:
    for daemon in services.named(*args.services):
        daemon.stop()
    return 0


def kill(args: argparse.Namespace) -> int:
    for daemon in services.named(*args.services):
        daemon.kill()
    return 0


def restart(args: argparse.Namespace) -> int:
    services.restart(*args.services)
    return 0


def configure(args: argparse.Namespace) -> int:
    settings.as_ini(args.options)  # refuse a bad one before anything changes
    bringup.refresh(
        options={**settings.load().options, args.target: args.options},
        sweep_interval=None)
    return 0


def demo(args: argparse.Namespace) -> int:
    with util.locked(_BUSY):
        demonstration.play(args.kind)
    return 0


def test(args: argparse.Namespace) -> int:
    with util.locked(_BUSY):
        return suites.real_cloud(_nova(args), args.short, args.regex)


def tempest(args: argparse.Namespace) -> int:
    with util.locked(_BUSY):
        return tempest_suite.run(_nova(args), args.wide, args.regex)


def soak(args: argparse.Namespace) -> int:
    with util.locked(_BUSY):
        bringup.refresh()
        moves = args.moves if settings.load().host_count > 1 else 0
        race = functools.partial(
            races.run, kinds=args.race_on or settings.KINDS)
        passed = [run(count) for run, count in (
            (race, args.races), (chaos.run, args.kills),
            (migrations.run, moves)) if count]
    return 0 if all(passed) else 1


def bench(args: argparse.Namespace) -> int:
    with util.locked(_BUSY):
        bringup.refresh()
        return 0 if timing.run(args.rounds, args.only) else 1


_COMMANDS = {command.__name__: command for command in (
    up, status, stop, kill, restart, configure, demo, test, tempest, soak,
    bench)}


def _dispatch(args: argparse.Namespace) -> int:
    if args.command in cli.STARTING:
        by_hand = ' and '.join(_patched_by_hand())
        util.require(
            not by_hand,
            f'Nova is patched by hand on {by_hand}, so the lab has no stock '
            f'Nova: run "vifguard revert" there, or "./run lab down"')
        bringup.choose_shape(args.backend, args.hosts)
    return _COMMANDS[args.command](args)


if __name__ == '__main__':
    del os.environ['VIFGUARD_LAB_STARTED']
    sys.exit(cli.main(_dispatch))
