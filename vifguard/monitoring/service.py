# SPDX-License-Identifier: Apache-2.0

"""Judge from its status file whether nova-compute runs the collector."""

import dataclasses
import os
import pathlib
import shutil
import time
import typing as ty

from vifguard.monitoring import folder as state_folder
from vifguard.monitoring import status_file

RUNNING = 'running'
NEEDS_RESTART = 'needs-restart'
SWEEP_OVERDUE = 'sweep-overdue'
STOPPED = 'stopped'
DEAD = 'dead'
ABSENT = 'absent'
UNKNOWN = 'unknown'

#: nova-compute writes the file at least every 60 seconds.
MAX_SILENCE = 180
#: Seconds beyond two intervals, for periodic_fuzzy_delay and a slow Neutron.
SWEEP_GRACE = 120


@dataclasses.dataclass(frozen=True)
class Service:
    state: str
    message: str
    status: ty.Optional[status_file.Status] = None
    document: ty.Optional[status_file.Document] = None
    #: The service may be running, but unable to write its status file.
    disk_is_full: bool = False

    @property
    def alive(self) -> bool:
        return self.state in (RUNNING, NEEDS_RESTART, SWEEP_OVERDUE)

    @property
    def refusal(self) -> str:
        """The message, for a command that cannot tell which install this is.

        After a change to the default install, the last status file stays.
        """
        if self.disk_is_full:
            return self.message
        return f'{self.message} {state_folder.NEEDS_COLLECTOR}'


def age(moment: float) -> int:
    """Return the seconds since a moment, and 0 if the clock was set back."""
    return max(0, int(time.time() - moment))


def spell(seconds: float) -> str:
    """Format a duration for people, such as "90 s" or "3 h"."""
    for unit, length in (('d', 86400), ('h', 3600), ('min', 60)):
        if seconds >= 2 * length:
            return f'{seconds // length:.0f} {unit}'
    return f'{seconds:.0f} s'


def ago(moment: float) -> str:
    return f'{spell(age(moment))} ago'


def is_overdue(status: status_file.Status) -> bool:
    sweep = status.sweep
    since = sweep.last.finished_at if sweep.last else status.started_at
    return (
        sweep.interval is not None and
        age(since) > 2 * sweep.interval + SWEEP_GRACE)


def _has_exited(status: status_file.Status) -> bool:
    try:
        # In another container, the same number is another process.
        if os.stat('/proc/self/ns/pid').st_ino == status.pid_namespace:
            os.kill(status.pid, 0)  # Signal 0 tests that it exists.
    except ProcessLookupError:
        return True
    except (OSError, OverflowError):
        pass  # Another user's process, or no way to tell.
    return False


def examine(folder: pathlib.Path) -> Service:
    loaded = status_file.load(folder)
    if loaded is None:
        return Service(ABSENT, (
            f'nova-compute has not started with the collector: there is no '
            f'{status_file.path(folder)}. Restart it after "vifguard apply '
            f'--full", or name its configuration with --config-file.'))
    status, document = loaded
    last_written = ago(status.written_at)
    exited = _has_exited(status)
    silent = age(status.written_at) > MAX_SILENCE
    disk_is_full = False

    if status.stopped:
        state, message = STOPPED, (
            f'nova-compute stopped {last_written}, and has not started with '
            f'the collector since. Restart it.')
    elif silent and not exited and shutil.disk_usage(folder).free == 0:
        disk_is_full = True
        state, message = DEAD, (
            f'The disk of {folder} is full, and nova-compute last wrote its '
            f'status {last_written}. Free some space.')
    elif exited or silent:
        state, message = DEAD, (
            f'nova-compute has died or hangs: it last wrote its status '
            f'{last_written}. Read its log, and restart it.')
    elif is_overdue(status):
        state, message = SWEEP_OVERDUE, (
            'nova-compute is running, but its sweep is overdue. Read its log.')
    else:
        state, message = RUNNING, (
            f'nova-compute is running the fix and the collector (pid '
            f'{status.pid}, started {ago(status.started_at)}).')
    return Service(state, message, status, document, disk_is_full)
