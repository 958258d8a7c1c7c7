# SPDX-License-Identifier: Apache-2.0

"""Send storms of network-vif-deleted events, and take the CPU time.

    python -m tools.scale.storm RESULT_FILE EVENTS

The time is that of nova-api, nova-compute and their database together, which
run in this process. The collector's clock stands still while the events are
handled, so the clean-up of what stock Nova leaves can be timed by itself.
"""

# First, as it chooses between eventlet and threads.
import nova.tests.functional.interfaces  # noqa: F401

import json
import logging
import pathlib
import sys
import time
import typing as ty
import uuid

import fixtures

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base
from tools import workers

PORTS_PER_SERVER = 10
#: Neutron sends what has gathered in two seconds as one request.
BATCH = 50
WITH_CLEAN_UP = ', with the clean-up'


class Storm(base.InterfaceTestBase):

    events = 0
    figures: ty.Dict[str, float] = {}

    def setUp(self) -> None:
        # The monitors wrap the collector's methods, and would be timed too.
        self.useFixture(fixtures.MockPatch(
            'nova.tests.fixtures.interface_rules.RulesFixture._setUp'))
        # The clean-up of a whole storm takes longer than a test may wait.
        self.stub_out('nova.tests.fixtures.gates.TIMEOUT', 1800)
        self.flags(cpu_allocation_ratio=1000, ram_allocation_ratio=1000,
                   disk_allocation_ratio=1000)
        super().setUp()
        self.flags(instances=-1, cores=-1, ram=-1, group='quota')
        # As on a real host, the fix then looks for an uncached port's NIC.
        self.stub_out('nova.privsep.linux_net.device_exists',
                      lambda name: name == 'br-int')
        # The test framework formats every debug message, as no service does.
        logging.disable(logging.DEBUG)

    def _time(self, name: str, events: ty.List[dict]) -> None:
        began = time.process_time()
        for start in range(0, len(events), BATCH):
            self.post_events(events[start:start + BATCH])
        self.figures[name] = time.process_time() - began
        self.retry()
        self.figures[name + WITH_CLEAN_UP] = time.process_time() - began

    def _delete(self, ports: ty.List[dict]) -> ty.List[dict]:
        """Delete the ports, and return the events that Neutron would send."""
        for port in ports:
            self.neutron.delete_port(port['id'])
        events, self.neutron.events = self.neutron.events, []
        return events

    def play(self) -> None:
        ports = [self.neutron.add_port() for _ in range(self.events)]
        for start in range(0, len(ports), PORTS_PER_SERVER):
            self.boot(*ports[start:start + PORTS_PER_SERVER])
        self._time('Deleted ports', self._delete(ports))
        self.assertNotIn(traces.LIVE_XML, self.traces(ports[-1]))

        port = self.neutron.add_port()
        self.boot(self.neutron.add_port(), port)
        event, = self._delete([port])
        self._time('One port, repeated', [event] * self.events)
        self.assertNotIn(traces.LIVE_XML, self.traces(port))

        self._time('Unknown ports', [
            dict(event, tag=str(uuid.uuid4())) for _ in range(self.events)])

        if hasattr(self.manager, 'interfaces'):
            counters = self.status()['counters']
            self.assertEqual(self.events + 1, counters['teardowns_finished'])


def main(result_file: str, events: str) -> int:
    Storm.events = int(events)
    status = workers.run(Storm('play'))
    pathlib.Path(result_file).write_text(json.dumps(Storm.figures))
    return status


if __name__ == '__main__':
    arguments, sys.argv[1:] = sys.argv[1:], []
    sys.exit(main(*arguments))
