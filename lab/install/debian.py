# SPDX-License-Identifier: Apache-2.0

"""Fetch the Debian packages that this machine lacks, and unpack them.

Installing them would start MariaDB, RabbitMQ and Open vSwitch for the whole
machine, and enable them at boot. So they go into a folder that only the lab
mounts over /usr and /etc, and none of their maintainer scripts is run.
"""

import pathlib
import platform
import re
import shutil

from lab import paths
from lab import util
from vifguard import errors

PACKAGES = (
    'busybox-static', 'conntrack', 'cpio', 'dmidecode', 'dropbear-bin',
    'genisoimage', 'iproute2', 'iptables', 'iputils-arping', 'iputils-ping',
    'libvirt-clients', 'libvirt-daemon', 'libvirt-daemon-driver-qemu',
    'mariadb-server', 'openvswitch-switch', 'ovn-central', 'ovn-host',
    'procps', 'python3-libvirt', 'python3-seccomp', 'qemu-system-x86',
    'qemu-utils', 'rabbitmq-server', 'rsync',
)
_KERNEL = 'linux-image-cloud-amd64'
_APT = paths.CACHE / 'apt'
_INSTALL = ('install', '--yes', '--no-install-recommends', *PACKAGES)


def _apt(program: str, *arguments: str, cwd: pathlib.Path = _APT) -> str:
    return util.run(
        program, '-o', f'Dir::State::Lists={_APT}/lists',
        '-o', f'Dir::Cache={_APT}', '-o', f'Dir::Cache::Archives={cwd}',
        '-o', 'Debug::NoLocking=true', '-o', 'APT::Sandbox::User=root',
        *arguments, cwd=cwd)


def _folder() -> pathlib.Path:
    """Name the folder after what the machine lacks today."""
    plan = _apt('apt-get', '--simulate', *_INSTALL)
    missing = sorted(re.findall(r'^Inst (\S+)', plan, re.MULTILINE))
    return paths.CACHE / f'debian-{util.digest(missing)}'


def _unpack(downloads: pathlib.Path, root: pathlib.Path) -> None:
    for name in ('bin', 'lib', 'lib64', 'sbin'):
        (root / 'usr' / name).mkdir(parents=True)
        (root / name).symlink_to(f'usr/{name}')
    (root / 'etc').mkdir()
    for package in sorted(downloads.glob('*.deb')):
        util.run(
            'bash', '-o', 'pipefail', '-c',
            'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink',
            package, cwd=root)
    shutil.rmtree(downloads)


def _fetch(folder: pathlib.Path) -> None:
    downloads = folder / 'downloads'
    (downloads / 'partial').mkdir(parents=True)
    _apt('apt-get', '--download-only', *_INSTALL, cwd=downloads)
    _unpack(downloads, folder / 'root')

    downloads.mkdir()
    kernel = re.findall(r'linux-image-\d\S+', _apt(
        'apt-cache', 'depends', _KERNEL))[0]
    _apt('apt-get', 'download', kernel, cwd=downloads)
    _unpack(downloads, folder / 'kernel')


def check() -> None:
    release = pathlib.Path('/etc/os-release')
    if not (
        release.exists() and 'bookworm' in release.read_text() and
        platform.machine() == 'x86_64'
    ):
        raise errors.Error(
            'the lab is made of packages for Debian 12 on x86-64: run it on '
            'such a machine, or in a privileged container')


def ensure() -> pathlib.Path:
    """Return a folder with root/, to lay over /, and the guest's kernel/."""
    with util.locked(paths.CACHE / 'debian.lock'):
        if not (util.stamp_of(_APT) and util.stamp_of(folder := _folder())):
            util.say('fetching Debian packages')
            with util.building(_APT, 'updated'):
                (_APT / 'lists/partial').mkdir(parents=True)
                _apt('apt-get', 'update')
                folder = _folder()
            if not util.stamp_of(folder):
                with util.building(folder, folder.name):
                    _fetch(folder)
            util.say('Debian packages are unpacked')
    return folder
