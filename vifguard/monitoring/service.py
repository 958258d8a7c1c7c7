# SPDX-License-Identifier: Apache-2.0

"""Judge from its status file whether nova-compute is running the fix."""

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
    #: The service may be running, but unable to write its status file.
    disk_is_full: bool = False

    @property
    def alive(self) -> bool:
        return self.state in (RUNNING, NEEDS_RESTART, SWEEP_OVERDUE)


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
    status = status_file.load(folder)
    if status is None:
        return Service(ABSENT, (
            f'nova-compute has not started with the full fix: there is no '
            f'{folder / state_folder.STATUS}. Restart it after "vifguard '
            f'apply", or name its configuration with --config-file.'))
    if status.stopped:
        return Service(STOPPED, (
            f'nova-compute stopped {ago(status.written_at)}, and has not '
            f'started with the full fix since. Restart it.'), status)
    exited = _has_exited(status)
    silent = age(status.written_at) > MAX_SILENCE
    if silent and not exited and shutil.disk_usage(folder).free == 0:
        return Service(DEAD, (
            f'The disk of {folder} is full, and nova-compute last wrote its '
            f'status {ago(status.written_at)}. Free some space.'),
            status, disk_is_full=True)
    if exited or silent:
        return Service(DEAD, (
            f'nova-compute has died or hangs: it last wrote its status '
            f'{ago(status.written_at)}. Read its log, and restart it.'),
            status)
    if is_overdue(status):
        return Service(SWEEP_OVERDUE, (
            'nova-compute is running, but its sweep is overdue. Read its '
            'log.'), status)
    return Service(RUNNING, (
        f'nova-compute is running the fix (pid {status.pid}, started '
        f'{ago(status.started_at)}).'), status)
