# SPDX-License-Identifier: Apache-2.0

"""Time stock nova-compute and both installs on the real cloud, in turns."""

from collections import abc

from lab.experiments import suites
from lab.experiments.timing import fleet
from lab.experiments.timing import report
from lab.experiments.timing import scale
from lab.experiments.timing import turn
from lab.harness import cloud as lab_cloud
from lab.runtime import bringup
from lab import settings
from lab import util


def _turns(rounds: int, results: report.Results) -> abc.Iterator[turn.Turn]:
    """Switch between the kinds of Nova. A round is one turn of each."""
    for number in range(rounds):
        # There and back, so that a drift hits all alike.
        for nova in settings.KINDS[::-1] if number % 2 else settings.KINDS:
            util.say(f'round {number + 1} of {rounds}: {nova}')
            # With the sweep on, its requests would be counted too.
            bringup.converge(
                nova=settings.on_hosts(nova), sweep_interval=suites.NO_SWEEP)
            yield turn.Turn(nova, results)


def _one_nic(rounds: int, results: report.Results) -> None:
    with lab_cloud.Cloud().servers(1) as (server,):
        for current in _turns(rounds, results):
            current.start_up()
            current.one_port(server, pairs=3, deletes=2)
            current.parallel(server)
            current.boot()
            current.hard_reboot(server)
            if settings.load().host_count > 1:
                current.there_and_back(server)


def _many_nics(rounds: int, results: report.Results) -> None:
    with fleet.booted(lab_cloud.Cloud()) as servers:
        for current in _turns(rounds, results):
            current.warm_up(servers[0].id, servers[0].spare_port)
            for server in servers:
                current.many_nics(server)


def run(rounds: int, only: str | None = None) -> bool:
    """Print the comparison, and tell whether every goal is met."""
    results = report.Results()
    try:
        # Apart, because idle guests with many NICs would blur small effects.
        if only in (None, 'one-nic'):
            _one_nic(rounds, results)
        if only in (None, 'many-nics'):
            _many_nics(rounds, results)
        if only in (None, 'many-ports'):
            results.counts = scale.run()
    finally:
        # A late failure does not lose the half hour before it.
        is_met = results.show()
    return is_met
