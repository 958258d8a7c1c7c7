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

"""Have a worker play jobs in a tree of Nova."""

import json
import os
import pathlib
import subprocess
import sys
import tempfile

from tools import workers


def explore(root, jobs, **order):
    """Return the result of each schedule, once all have run."""
    processes = int(os.environ.get('TEST_CONCURRENCY', 0)) or os.cpu_count()
    with tempfile.TemporaryDirectory() as folder:
        results = pathlib.Path(folder, 'results')
        results.touch()
        with results.open() as lines, subprocess.Popen(
            [sys.executable, '-Wignore', '-m', 'tests.explorer.worker'],
            cwd=root, stdin=subprocess.PIPE, text=True,
            env=dict(workers.environment(root), PYTHONHASHSEED='0',
                     TMPDIR=folder),
        ) as worker:
            json.dump(dict(order, jobs=jobs, results=str(results),
                           processes=processes), worker.stdin)
            worker.stdin.close()
            done = 0
            while worker.returncode is None:
                try:
                    worker.wait(60)
                except subprocess.TimeoutExpired:
                    done += lines.read().count('\n')
                    print('%d schedules so far' % done, flush=True)
        if worker.returncode:
            sys.exit('The explorer itself failed.')
        return [json.loads(line) for line in results.read_text().splitlines()]
