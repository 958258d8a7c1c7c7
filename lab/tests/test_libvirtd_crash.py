# SPDX-License-Identifier: Apache-2.0

"""libvirtd dies while a thread of nova-compute waits for its answer."""

import signal

from lab.experiments import chaos
from lab.harness import traces
from lab.runtime import services
from lab.tests import base
from lab import util


@base.full
class LibvirtdCrashTest(base.ServerTestCase):

    def test_service_reconnects_and_cleans_up(self):
        port = self.attached_port()
        host = traces.host_of(self.server)
        libvirtd, = services.named(host.service('libvirtd'))

        def has_unread_request():
            sockets = host.run('ss', '-xH', 'src', '*libvirt-sock')
            return any(line.split()[2] != '0' for line in sockets.splitlines())

        libvirtd.send(signal.SIGSTOP)
        self.addCleanup(libvirtd.send, signal.SIGCONT)
        self.cloud.delete_port(port)
        util.wait('a request to libvirtd', has_unread_request, 60, 0.2)
        chaos.crash(libvirtd.name)

        self.attached_port()
        self.assert_gone(port)
