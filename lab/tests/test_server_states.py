# SPDX-License-Identifier: Apache-2.0

from lab.harness import cloud
from lab.harness import gates
from lab.harness import traces
from lab.tests import base
from lab import util


class ServerStatesTest(base.ServerTestCase):
    """A port is deleted while its server is not simply running."""

    def _stop(self):
        self.cloud.act(self.server, 'os-stop', 'SHUTOFF')
        self.addCleanup(self.cloud.act, self.server, 'os-start', 'ACTIVE')

    def _delete_between(self, enter, status, leave):
        port = self.attached_port()
        self.cloud.act(self.server, enter, status)
        try:
            self.delete_and_notify(port)
            if status != 'PAUSED':
                # Nova's own handler would unplug the port under the start.
                util.wait('the handler to end', lambda: (
                    port.id not in traces.cached_ports(self.server)), 60)
        finally:
            self.cloud.act(self.server, leave, 'ACTIVE')
            cloud.reopen_tap(self.first_port)
        self.assert_gone(port, base.DEFERRED_SECONDS)

    def test_stopped(self):
        port = self.attached_port()
        self._stop()
        self.cloud.delete_port(port)
        self.assert_cleaned_up(port)

    def test_stopped_during_attach(self):
        self._stop()
        self.assert_refused_and_gone(*self.delete_during_attach(
            gates.PORTS_LISTED, self.create_port()))

    @base.full
    def test_paused(self):
        self._delete_between('pause', 'PAUSED', 'unpause')

    @base.full
    def test_suspended(self):
        self._delete_between('suspend', 'SUSPENDED', 'resume')

    @base.full
    def test_rescued(self):
        self._delete_between('rescue', 'RESCUE', 'unrescue')

    @base.full
    def test_during_hard_reboot(self):
        """The reboot defines the guest from a list that is out of date."""
        port = self.attached_port()
        with gates.neutron([gates.listing(self.server)]) as wait_until_held:
            self.cloud.begin(self.server, 'reboot', {'type': 'HARD'})
            wait_until_held()
            self.delete_and_notify(port)
        self.cloud.wait_for_status(self.server, 'ACTIVE')
        self.assert_gone(port, base.DEFERRED_SECONDS)

    @base.full
    def test_just_before_hard_reboot(self):
        port = self.attached_port()
        self.cloud.delete_port(port)
        self.cloud.begin(self.server, 'reboot', {'type': 'HARD'})
        self.cloud.wait_for_status(self.server, 'ACTIVE')
        self.assert_gone(port, base.DEFERRED_SECONDS)
