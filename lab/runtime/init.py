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

"""Process 1 of the lab. Its mounts and devices are private, and die with it.

namespace.start() runs this under unshare.
"""

import os
import pathlib
import signal
import socket

from lab import paths
from lab.runtime import namespace
from lab import util

_SYSCTLS = {
    # The kernel also sees a guest's frames on its tap. It must not answer.
    'net/ipv4/conf/all/arp_ignore': '1',
    'net/ipv6/conf/default/disable_ipv6': '1',
}


def _overlay(target: str, *layers: pathlib.Path) -> None:
    """Make a folder of the machine writable, with the writes in memory."""
    upper, work = (paths.RUN / f'{use}{target}' for use in ('upper', 'work'))
    upper.mkdir(parents=True)
    work.mkdir(parents=True)
    lower = ':'.join([*map(str, layers), target])
    util.run(
        'mount', '-n', '-t', 'overlay', 'lab', target,
        '-o', f'lowerdir={lower},upperdir={upper},workdir={work}')


def _mount() -> None:
    util.run('mount', '-n', '-t', 'proc', 'lab', '/proc')
    util.run('mount', '-n', '-t', 'tmpfs', '-o', 'mode=755', 'lab', '/run')
    # A new /sys has the lab's network devices, and no cgroups for libvirt.
    util.run('umount', '-n', '--lazy', '/sys')
    util.run('mount', '-n', '-t', 'sysfs', 'lab', '/sys')
    root = paths.DEBIAN.resolve() / 'root'
    _overlay('/usr', root / 'usr')
    _overlay('/etc', root / 'etc')
    _overlay('/var')
    for target in ('/etc/libvirt', '/var/lib/libvirt', '/var/log/libvirt'):
        kept = paths.DATA / 'libvirt' / target.lstrip('/')
        kept.mkdir(parents=True, exist_ok=True)
        os.makedirs(target, exist_ok=True)
        util.run('mount', '-n', '--bind', kept, target)
    if os.path.exists('/dev/kvm'):  # the same guests on every machine
        util.run('mount', '-n', '--bind', '/dev/null', '/dev/kvm')


def _finish_packages() -> None:
    """Do the little that the packages' own scripts would have done."""
    for folder in ('/run/lock', '/run/openvswitch', '/var/lib/openvswitch'):
        os.makedirs(folder, exist_ok=True)
    # Debian's libvirtd wants this account even when guests run as root.
    for name, line in (
        ('passwd', 'libvirt-qemu:x:64055:64055::/:/bin/false\n'),
        ('group', 'libvirt-qemu:x:64055:\n'),
    ):
        file = pathlib.Path('/etc', name)
        if 'libvirt-qemu:' not in file.read_text():
            util.write(file, file.read_text() + line)
    programs = paths.RUN / 'bin'
    util.write(programs / 'sudo', (paths.TEMPLATES / 'sudo').read_text())
    (programs / 'sudo').chmod(0o755)
    for family in ('iptables', 'ip6tables'):
        for verb in ('', '-save', '-restore'):
            link = programs / f'{family}{verb}'
            link.symlink_to('/usr/sbin/xtables-nft-multi')


def _network() -> None:
    socket.sethostname('lab')
    util.write(pathlib.Path('/etc/hosts'), '127.0.0.1 localhost lab\n')
    util.write(pathlib.Path('/etc/resolv.conf'), '')
    for name, value in _SYSCTLS.items():
        setting = pathlib.Path('/proc/sys', name)
        if setting.exists():
            setting.write_text(value)
    util.run('ip', 'link', 'set', 'lo', 'up')


def main() -> None:
    # Until /proc is replaced, it knows this process by its outside number.
    util.write(namespace.PID, os.readlink('/proc/self'))
    _mount()
    _finish_packages()
    _network()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps orphans
    namespace.READY.touch()
    while True:
        signal.pause()


if __name__ == '__main__':
    main()
