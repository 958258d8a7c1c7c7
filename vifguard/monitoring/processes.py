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
    """Return the start time and pid of the one that has run longest."""
    # psutil rounds the time of the boot down to a second, and a restart may
    # follow apply more closely than that.
    rounding = (
        time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) -
        psutil.boot_time())
    return min((
        (process.info['create_time'] + rounding, process.pid)
        for process in psutil.process_iter(['cmdline', 'create_time'])
        if _is_nova_compute(process.info['cmdline'] or ())), default=None)
