# SPDX-License-Identifier: Apache-2.0

"""The virtualenv with OpenStack in it. Its Nova is never patched."""

import pathlib
import shutil
import sys

from lab import paths
from lab import util
from tools import pins
from vifguard import errors

_LOCK = paths.CACHE / 'locks/lab.txt'
_LIBVIRT = ('libvirt.py', 'libvirtmod.cpython-311-x86_64-linux-gnu.so')


def _python() -> str:
    if sys.version_info[:2] == (3, 11):
        return sys.executable
    found = shutil.which('python3.11')
    if not found:
        raise errors.Error('the lab needs python3.11 on the PATH')
    return found


def ensure() -> pathlib.Path:
    with util.locked(paths.CACHE / 'venv.lock'):
        pins.unpack(_LOCK.parent)
        folder = paths.CACHE / f'venv-{util.digest(_LOCK)}'
        if not util.stamp_of(folder):
            util.say('installing OpenStack from PyPI')
            with util.building(folder, folder.name):
                util.run(_python(), '-m', 'venv', folder)
                util.run(
                    folder / 'bin/python', '-m', 'pip', 'install', '--no-deps',
                    '--no-compile', '--requirement', _LOCK)
                # Debian's bindings need no compiler. The links lead
                # somewhere once the lab has mounted its /usr.
                for name in _LIBVIRT:
                    (folder / paths.SITE_PACKAGES / name).symlink_to(
                        f'/usr/lib/python3/dist-packages/{name}')
            util.say('OpenStack is installed')
    return folder
