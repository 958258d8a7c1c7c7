# SPDX-License-Identifier: Apache-2.0

"""The virtualenvs with OpenStack in them. Their Nova is never patched."""

import pathlib
import shutil
import sys

from lab import paths
from lab import settings
from lab import util
from tools import pins
from vifguard import errors

_LOCK = paths.CACHE / 'locks/lab.txt'
_WEB_SERVER = ('cheroot==', 'jaraco-functools==', 'more-itertools==')
_LIBVIRT = ('libvirt.py', 'libvirtmod.cpython-311-x86_64-linux-gnu.so')


def _python() -> str:
    if sys.version_info[:2] == (3, 11):
        return sys.executable
    found = shutil.which('python3.11')
    if not found:
        raise errors.Error('the lab needs python3.11 on the PATH')
    return found


def _pins(release: int) -> list[str]:
    """The newest Nova comes with all of OpenStack, an older one alone."""
    locks = pins.locks()
    if release == settings.RELEASES[-1]:
        return locks['lab']
    return locks[f'nova-{release}'] + [
        pin for pin in locks['lab'] if pin.startswith(_WEB_SERVER)]


def ensure(release: int) -> pathlib.Path:
    with util.locked(paths.CACHE / 'venv.lock'):
        util.write(_LOCK, '\n'.join(_pins(release)) + '\n')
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
