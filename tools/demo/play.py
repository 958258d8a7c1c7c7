# SPDX-License-Identifier: Apache-2.0

"""Play the race in the Nova that is on the path, and write down what is left.

    python -m tools.demo.play RESULT_FILE
"""

# First, as it chooses between eventlet and threads.
import nova.tests.functional.interfaces  # noqa: F401

import json
import os
import pathlib
import sys
import typing as ty

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import base
from tools import workers

# Keep standard output for the progress. Nova's log goes with the errors.
_PROGRESS = os.fdopen(os.dup(1), 'w', buffering=1)
os.dup2(2, 1)

PORTS = {
    'boot': {'id': 'b0070000-0000-4000-8000-000000000001',
             'mac_address': 'fa:16:3e:00:00:01'},
    'myport': {'id': 'dead0000-0000-4000-8000-000000000002',
               'mac_address': 'fa:16:3e:00:00:02'},
}
OTHER_TRACES = (traces.PERSISTENT_XML, traces.HOST_PLUG, traces.INFO_CACHE)


class Race(base.InterfaceTestBase):

    seen: ty.Dict[str, ty.Any] = {}

    def play(self) -> None:
        boot, port = (self.neutron.add_port(**PORTS[name]) for name in PORTS)
        print('  openstack server create --port boot', file=_PROGRESS)
        self.boot(boot)
        print('  openstack server add port myport', file=_PROGRESS)
        finish = self.hold_attach(port, self.threads.gate(
            self.manager.driver, 'attach_interface'))
        print('  openstack port delete myport  (just before the hot-plug)',
              file=_PROGRESS)
        self.delete_port(port)
        status = finish()

        listed = self.api.get_port_interfaces(self.server['id'])
        left = self.traces(port)
        self.seen.update(
            status=status,
            ports=[entry['mac_addr'] for entry in listed],
            nics=[nic.find('mac').get('address')
                  for nic in self.domain().live.nics],
            traces={name: name in left for name in OTHER_TRACES})


def main(result_file: str) -> int:
    status = workers.run(Race('play'), _PROGRESS)
    pathlib.Path(result_file).write_text(json.dumps(Race.seen))
    return status


if __name__ == '__main__':
    sys.exit(main(sys.argv.pop()))
