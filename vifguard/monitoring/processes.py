# SPDX-License-Identifier: Apache-2.0

"""Find the nova-compute processes of this machine or container."""

import os
import time
import typing as ty

import psutil


def _is_nova_compute(command_line: ty.Sequence[str]) -> bool:
    words = [
        os.path.basename(word) for word in ' '.join(command_line).split()
        if not word.startswith('-')]
    if words and 'python' in words[0]:
        del words[0]
    # A service may rename itself "nova-compute: master process [...]".
    return bool(words) and words[0].rstrip(':') == 'nova-compute'


def oldest() -> ty.Optional[ty.Tuple[float, int]]:
    """Return the start time and pid of the oldest nova-compute."""
    # psutil rounds the boot time down to a second. Uncorrected, a service that
    # restarted just after "vifguard apply" would seem to have started before.
    rounding = (
        time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) -
        psutil.boot_time())
    return min((
        (process.info['create_time'] + rounding, process.pid)
        for process in psutil.process_iter(['cmdline', 'create_time'])
        if _is_nova_compute(process.info['cmdline'] or ())), default=None)
