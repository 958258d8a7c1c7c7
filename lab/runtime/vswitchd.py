# SPDX-License-Identifier: Apache-2.0

"""Run ovs-vswitchd, and make its writes of a device's flags do nothing.

The userspace datapath opens a new tap, reads its flags, and later writes them
back with "promiscuous" added. If libvirt or os-vif brings the tap up in
between, that write takes it down again. Taps and veths pass every frame
anyway, so the write is not needed.

Debian's Python runs this, since it has the bindings for seccomp.
"""

import os
import sys

import seccomp

_PROGRAM = '/usr/lib/openvswitch-switch/ovs-vswitchd'
_SIOCSIFFLAGS = 0x8914

if __name__ == '__main__':
    calls = seccomp.SyscallFilter(seccomp.ALLOW)
    calls.add_rule(
        seccomp.ERRNO(0), 'ioctl', seccomp.Arg(1, seccomp.EQ, _SIOCSIFFLAGS))
    calls.load()
    os.execv(_PROGRAM, [_PROGRAM, *sys.argv[1:]])
