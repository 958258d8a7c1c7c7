# SPDX-License-Identifier: Apache-2.0

"""Services that refuse every call, or answer none, for a while."""

import time

from keystoneauth1 import exceptions as keystone_exc
from neutronclient.common import exceptions as neutron_exc
import oslo_messaging

from tests.judge import simulation

ERRORS = {'neutron': neutron_exc.ServiceUnavailable,
          'placement': keystone_exc.ConnectFailure,
          'database': lambda: oslo_messaging.MessagingTimeout('conductor')}


class Outage:
    """The present or the last outage of one service."""

    def __init__(self, service):
        self._error = ERRORS[service]
        self._how, self._until = None, 0

    def begin(self, how, seconds):
        """:param how: 'fail' or 'hang'"""
        # Not round, so that it never ends on one of Nova's retries.
        self._how, self._until = how, simulation.now() + seconds + 0.07

    def is_on(self):
        return simulation.now() < self._until

    def meet(self):
        """Fail or hold up a call, if the service is out."""
        if not self.is_on():
            return
        if self._how == 'fail':
            raise self._error()
        # Those who came first are answered first.
        time.sleep(self._until - simulation.now() * (1 - 1e-6))
