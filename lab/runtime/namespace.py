# SPDX-License-Identifier: Apache-2.0

"""Create, enter and end the namespaces that hold the lab."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import typing as ty

from lab import paths
from lab.runtime import hosts
from lab import util
from vifguard import errors

PID = paths.STATE / 'init.pid'
READY = paths.STATE / 'init.ready'
# Held for as long as the namespaces live, so a stale PID is never trusted.
_ALIVE = paths.STATE / 'init.lock'
_KINDS = ('--net', '--mount', '--uts', '--ipc', '--pid')
_SYSTEM_PATH = '/usr/sbin:/usr/bin:/sbin:/bin'

CREDENTIALS = {
    'OS_AUTH_URL': f'http://{hosts.FIRST.address()}:5000/v3',
    'OS_USERNAME': 'admin',
    'OS_PASSWORD': 'lab',
    'OS_PROJECT_NAME': 'admin',
    'OS_USER_DOMAIN_NAME': 'Default',
    'OS_PROJECT_DOMAIN_NAME': 'Default',
    'OS_REGION_NAME': 'RegionOne',
}


def environment() -> dict[str, str]:
    """Return all that a service sees: no proxy, and no other cloud."""
    return {
        **CREDENTIALS,
        'HOME': str(paths.DATA / 'home'),
        'LANG': 'C.UTF-8',
        'LIBVIRT_DEFAULT_URI': 'qemu:///system',
        'PATH': f'{paths.RUN}/bin:{paths.SITE}/bin:{paths.VENV}/bin:'
                f'{_SYSTEM_PATH}',
        'PYTHONPATH': f'{paths.SITE}:{paths.CHECKOUT}',
        'VIFGUARD_LAB': str(paths.STATE),
        'VIFGUARD_LAB_CACHE': str(paths.CACHE),
        'VIFGUARD_LAB_INSIDE': str(paths.STATE),
    }


def inside() -> bool:
    return os.environ.get('VIFGUARD_LAB_INSIDE') == str(paths.STATE)


def exists() -> bool:
    try:
        with _ALIVE.open() as handle:
            fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def is_up() -> bool:
    return exists() and READY.exists()


def start() -> None:
    PID.unlink(missing_ok=True)
    READY.unlink(missing_ok=True)
    log = paths.LOG / 'init.log'
    with _ALIVE.open('w') as alive, log.open('w') as output:
        fcntl.flock(alive, fcntl.LOCK_EX)
        subprocess.Popen(
            ['unshare', *_KINDS, '--fork', '--kill-child',
             sys.executable, '-m', 'lab.runtime.init'],
            env=dict(environment(), PATH=_SYSTEM_PATH,
                     PYTHONPATH=str(paths.CHECKOUT)),
            cwd='/', stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            pass_fds=[alive.fileno()], start_new_session=True)
    util.wait('the namespaces', lambda: READY.exists() or not exists(), 240)
    if not is_up():
        raise errors.Error(
            'the lab needs namespaces and overlay mounts (in a container: '
            f'--privileged), and got:\n{util.tail(log.read_text(), 3)}')


def stop() -> None:
    """End process 1. The kernel ends the others, and drops what they held."""
    def ended() -> bool:
        if not exists():
            return True
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(PID.read_text()), signal.SIGKILL)
        return False

    util.wait('the lab to end', ended, 60)
    PID.unlink(missing_ok=True)
    READY.unlink(missing_ok=True)


def enter(argv: list[str], **variables: str) -> ty.NoReturn:
    """Replace this process with a command that runs in the lab."""
    if not is_up():
        raise errors.Error('the lab is down: start it with "./run lab up"')
    kept = {
        name: value for name, value in os.environ.items()
        if not name.startswith(('OS_', 'PYTHON', 'XDG_')) and
        not name.lower().endswith('_proxy')}
    argv = ['env', '--default-signal=INT,PIPE', '--', *argv]
    if not inside():
        # Ctrl-C is for the command. nsenter must stay, to wait for it.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        argv = [
            'nsenter', '--target', PID.read_text(), *_KINDS,
            f'--wdns={os.getcwd()}', '--', *argv]
    sys.stdout.flush()
    os.execvpe(argv[0], argv, {**kept, **environment(), **variables})
