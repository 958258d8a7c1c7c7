# SPDX-License-Identifier: Apache-2.0

from unittest import mock

import fixtures

from nova import test
from nova.tests import fixtures as nova_fixtures
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.virt.libvirt import host as libvirt_host


class ReconnectTest(test.NoDBTestCase):

    def test_daemon_dies_during_the_check_of_the_connection(self):
        self.useFixture(nova_fixtures.LibvirtFixture())
        host = libvirt_host.Host('qemu:///system')
        host._event_handler = libvirt_host._ThreadingLibvirtEventHandler(
            host._connection_closed)
        old = host.get_connection()

        def die():
            # Libvirt runs the callback in the thread that awaits the answer.
            host._close_callback(old, 1, None)
            raise fakelibvirt.make_libvirtError(
                fakelibvirt.libvirtError, 'End of file while reading data',
                error_code=fakelibvirt.VIR_ERR_SYSTEM_ERROR,
                error_domain=fakelibvirt.VIR_FROM_RPC)

        with mock.patch.object(old, 'getLibVersion', die):
            with fixtures.Timeout(20, gentle=True):
                self.assertIsNot(old, host.get_connection())
