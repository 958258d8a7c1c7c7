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

"""Take one measurement in the Nova that is on the path.

It reads its orders from a JSON file, and writes its figures over them.
"""

# First, as it chooses between eventlet and threads.
import nova.tests.functional  # noqa: F401

import importlib
import json
import logging
import pathlib
import sys

from tests.explorer import cloud
from tools import workers


class Worker(cloud.Cloud):

    def measure(self) -> None:
        orders = json.loads(self.file.read_text())
        module = importlib.import_module(
            f'tools.benchmarks.fix.{orders.pop("of")}')
        # The test would keep every line in memory.
        logging.disable(logging.CRITICAL)
        self.file.write_text(json.dumps(module.measure(self, **orders)))


def main() -> int:
    worker = Worker('measure')
    worker.file = pathlib.Path(sys.argv.pop())
    return workers.run(worker)


if __name__ == '__main__':
    sys.exit(main())
