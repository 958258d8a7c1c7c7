# SPDX-License-Identifier: Apache-2.0

"""Process 1 of the lab. Its mounts and devices are private, and die with it.

namespace.start() runs this under unshare. It is the first host, and starts
itself again under a second unshare to be the other.
"""

import os
import pathlib
import signal
import socket
import subprocess
import sys
import tempfile

from lab import paths
from lab.runtime import hosts
from lab.runtime import namespace
from lab import util

# The folders of which each host has its own: on disk, and in memory.
_KEPT = (
    '/etc/libvirt', '/var/cache/libvirt', '/var/lib/libvirt',
    '/var/log/libvirt', str(paths.NOVA), str(paths.DATA / 'neutron'))
_PASSING = (
    '/etc/nova', '/run/libvirt', '/run/lock', '/run/openvswitch', '/run/ovn')
_SYSCTLS = {
    # The kernel also sees a guest's frames on its tap. It must not answer.
    'net/ipv4/conf/all/arp_ignore': '1',
    'net/ipv6/conf/default/disable_ipv6': '1',
}


def _overlay(target: str, *layers: pathlib.Path) -> None:
    """Make a folder of the machine writable, with the writes in memory."""
    scratch = pathlib.Path(tempfile.mkdtemp(prefix='overlay-', dir=paths.RUN))
    upper, work = scratch / 'upper', scratch / 'work'
    upper.mkdir()
    work.mkdir()
    lower = ':'.join([*map(str, layers), target])
    util.run(
        'mount', '-n', '-t', 'overlay', 'lab', target,
        '-o', f'lowerdir={lower},upperdir={upper},workdir={work}')


def _take_own_nova() -> None:
    """Keep a "vifguard apply" on this host from the Nova that labs share."""
    for venv in {paths.VENV.resolve(), paths.NOVA_VENV.resolve()}:
        _overlay(str(venv / paths.SITE_PACKAGES / 'nova'))


def _mount() -> None:
    util.run('mount', '-n', '-t', 'proc', 'lab', '/proc')
    util.run('mount', '-n', '-t', 'tmpfs', '-o', 'mode=755', 'lab', '/run')
    paths.RUN.mkdir()
    root = paths.DEBIAN.resolve() / 'root'
    _overlay('/usr', root / 'usr')
    _overlay('/etc', root / 'etc')
    _overlay('/var')
    if os.path.exists('/dev/kvm'):  # the same guests on every machine
        util.run('mount', '-n', '--bind', '/dev/null', '/dev/kvm')


def _finish_packages() -> None:
    """Do the little that the packages' own scripts would have done."""
    os.makedirs('/var/lib/openvswitch', exist_ok=True)
    # Debian's libvirtd wants this account even when guests run as root.
    for name, line in (
        ('passwd', 'libvirt-qemu:x:64055:64055::/:/bin/false\n'),
        ('group', 'libvirt-qemu:x:64055:\n'),
    ):
        file = pathlib.Path('/etc', name)
        if 'libvirt-qemu:' not in file.read_text():
            util.write(file, file.read_text() + line)
    programs = paths.RUN / 'bin'
    for name in ('ssh', 'sudo'):
        util.write(programs / name, (paths.TEMPLATES / name).read_text())
        (programs / name).chmod(0o755)
    for family in ('iptables', 'ip6tables'):
        for verb in ('', '-save', '-restore'):
            link = programs / f'{family}{verb}'
            link.symlink_to('/usr/sbin/xtables-nft-multi')


def _name_hosts() -> None:
    util.write(pathlib.Path('/etc/hosts'), '127.0.0.1 localhost\n' + ''.join(
        f'{host.address()} {host.name}\n' for host in hosts.ALL))
    util.write(pathlib.Path('/etc/resolv.conf'), '')


def _become(host: hosts.Host) -> None:
    # A new /sys has the host's network devices, and no cgroups for libvirt.
    util.run('umount', '-n', '--lazy', '/sys')
    util.run('mount', '-n', '-t', 'sysfs', 'lab', '/sys')
    for target in _KEPT:
        own = paths.DATA / 'hosts' / host.name / target.removeprefix(
            str(paths.DATA)).lstrip('/')
        own.mkdir(parents=True, exist_ok=True)
        util.run('mount', '-n', '--mkdir', '--bind', own, target)
    for target in _PASSING:
        util.run('mount', '-n', '--mkdir', '-t', 'tmpfs', 'lab', target)
    (paths.NOVA / 'instances').mkdir(exist_ok=True)
    socket.sethostname(host.name)
    for name, value in _SYSCTLS.items():
        setting = pathlib.Path('/proc/sys', name)
        if setting.exists():
            setting.write_text(value)
    util.run('ip', 'link', 'set', 'lo', 'up')
    util.write(host.pid_file, str(os.getpid()))
    # For templates/ssh, as Nova names a host by any of its addresses.
    for link in hosts.LINKS:
        host.pid_file.with_name(host.address(link)).symlink_to(host.name)


def _add_second_host() -> None:
    second = subprocess.Popen([
        'unshare', '--net', '--mount', '--uts', sys.executable, '-m',
        'lab.runtime.init', hosts.SECOND.name])
    util.wait('the second host', hosts.SECOND.pid_file.exists)
    for link in hosts.LINKS:
        util.run(
            'ip', 'link', 'add', link, 'mtu', 9000, 'type', 'veth', 'peer',
            'name', link, 'mtu', 9000, 'netns', second.pid)
        for host in hosts.ALL:
            host.run('ip', 'link', 'set', link, 'up')
            if link != 'data':  # which belongs to Open vSwitch
                host.run(
                    'ip', 'address', 'add', f'{host.address(link)}/24', 'dev',
                    link)


def main() -> None:
    if sys.argv[1:] == [hosts.SECOND.name]:
        _take_own_nova()
        _become(hosts.SECOND)
    else:
        # Until /proc is replaced, it knows this process by its outside number.
        util.write(namespace.PID, os.readlink('/proc/self'))
        _mount()
        _finish_packages()
        _name_hosts()
        _become(hosts.FIRST)
        _add_second_host()
        # Only now, or the second host would see this one's changes.
        _take_own_nova()
        # The kernel then reaps orphans.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        namespace.READY.touch()
    while True:
        signal.pause()


if __name__ == '__main__':
    main()
