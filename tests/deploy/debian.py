# SPDX-License-Identifier: Apache-2.0

"""A Debian root that has python3-nova and promtool.

It is a folder of the tox environment, made once. Nothing is installed on the
machine itself, and no service is started.
"""

import fcntl
import pathlib
import shutil
import subprocess
import sys

FOLDER = pathlib.Path(sys.prefix, 'debian')
#: Inside the root. A test reinstalls Nova from it, with no network.
NOVA_PACKAGE = '/srv/python3-nova.deb'

# Compiling every library would take longer than all the rest.
_SKIP_BYTECODE = '''
    chroot "$1" dpkg-divert --quiet --no-rename /usr/bin/py3compile
    ln -s /bin/true "$1/usr/bin/py3compile"
'''
# promtool comes in the package of the server, which is only unpacked.
_DOWNLOAD = f'''
    set -e
    cd "$1/srv"
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get download python3-nova prometheus
    mv python3-nova_*.deb "$1{NOVA_PACKAGE}"
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -xC "$1" ./usr/bin/promtool
'''


def root():
    """Return the root, making it first if need be. Do not change it."""
    done, draft = FOLDER / 'root', FOLDER / 'draft'
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / 'lock').open('w') as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            # An interrupted run has left no mount in it: see unshare below.
            shutil.rmtree(draft, ignore_errors=True)
            _succeed([
                'unshare', '--mount', 'mmdebstrap', '--variant=apt',
                '--include=python3-nova', '--dpkgopt=force-unsafe-io',
                f'--essential-hook={_SKIP_BYTECODE}',
                f'--customize-hook={_DOWNLOAD}', 'bookworm', draft])
            draft.rename(done)
    return done


def copy(folder):
    """Make a root to change. Its files are hard links: replace, never edit."""
    _succeed(['cp', '--archive', '--link', root(), folder])
    return folder


def run(folder, *command):
    """Run a command in a root, where it sees no other process or network."""
    return _succeed(
        ['unshare', '--fork', '--pid', '--net', '--mount-proc',
         f'--root={folder}', *command],
        env={'PATH': '/usr/sbin:/usr/bin:/sbin:/bin', 'LC_ALL': 'C.UTF-8',
             'DEBIAN_FRONTEND': 'noninteractive'})


def _succeed(command, env=None):
    process = subprocess.run(
        command, env=env, encoding='utf-8', stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if process.returncode:
        raise AssertionError(
            f'{command} exited {process.returncode}:\n{process.stdout}')
    return process.stdout
