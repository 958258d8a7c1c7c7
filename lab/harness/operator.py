# SPDX-License-Identifier: Apache-2.0

"""Run the vifguard command on a host, as its operator would."""

from collections import abc
import contextlib
import json
import re
import shlex
import subprocess
import typing as ty

from lab import paths
from lab.runtime import hosts
from lab import settings
from lab import util
from vifguard import errors

# The audit's exit codes.
CLEAN, FOUND, DELETED = 0, 3, 4


def on(
    host: hosts.Host, command: str, *options: object,
) -> subprocess.CompletedProcess[str]:
    """Run a command. "status" is asked about the Nova that the host runs."""
    kind = settings.load().nova[host.name]
    if command == 'status' and kind != 'stock':
        options += ('--nova', paths.CODE / kind)
    return subprocess.run(
        host.command('vifguard', command, *options),
        capture_output=True, text=True)


def rows(done: subprocess.CompletedProcess[str]) -> list[dict[str, ty.Any]]:
    if done.returncode not in (CLEAN, FOUND, DELETED):
        raise errors.Error(f'vifguard failed: {done.stderr}')
    return list(json.loads(done.stdout))


def audit(
    host: hosts.Host, *options: str,
) -> tuple[int, list[tuple[str, str]]]:
    """Return the exit status, and each finding's problem and port."""
    done = on(host, 'audit', '-f', 'json', *options)
    return done.returncode, sorted(
        (row['problem'], row['port']) for row in rows(done))


def findings(host: hosts.Host, *options: str) -> list[dict[str, ty.Any]]:
    """Audit a host on which no operation is running."""
    return rows(on(host, 'audit', '-f', 'json', '--settle', '0.2', *options))


def pending(host: hosts.Host) -> list[dict[str, ty.Any]]:
    return rows(on(host, 'pending', '-f', 'json'))


def ledger(host: hosts.Host) -> list[dict[str, ty.Any]]:
    return rows(on(host, 'ledger', '-f', 'json'))


def waiting(host: hosts.Host) -> dict[str, str]:
    """Return the cause for which each port is pending."""
    return {each['port']: each['cause'] for each in status(host)['pending']}


def approve_unproven(port_ids: abc.Collection[str]) -> set[str]:
    """Approve those of these ports that wait for it on any host."""
    chosen, approved = settings.load(), set()
    for host in chosen.hosts:
        if chosen.nova[host.name] != 'full':
            continue
        ids = [port_id for port_id, cause in waiting(host).items()
               if port_id in port_ids and cause in ('unproven', 'limit')]
        # The command refuses a port that has been cleared meanwhile.
        if ids and not on(host, 'sweep', '--approve', *ids).returncode:
            approved.update(ids)
    return approved


@contextlib.contextmanager
def holding(host: hosts.Host) -> abc.Iterator[None]:
    """Let the host's sweeps only report, until the block ends."""
    on(host, 'sweep', '--hold').check_returncode()
    try:
        yield
    finally:
        on(host, 'sweep', '--resume').check_returncode()


def follow(remedy: str, pattern: str) -> None:
    """Run the commands of a remedy, which the pattern finds in it."""
    commands = re.findall(pattern, remedy)
    if not commands:
        raise errors.Error(f'no {pattern!r} in {remedy!r}')
    for command in commands:
        util.run(*shlex.split(command))


def status(host: hosts.Host) -> ty.Any:
    """Read nova-compute's status file, which is cheap enough to poll."""
    file = paths.NOVA / 'vifs' / host.name / 'status.json'
    return json.loads(host.path(file).read_text())
