# SPDX-License-Identifier: Apache-2.0

"""The batched rebuild, applied alone, against Nova's unpatched module.

Nova's tree has only the patched module, so the commit's own tests compare it
with itself, batching turned off. Here they get the real thing.
"""

import os
import subprocess
import sys

from tests.patching import base
from tools import tree as trees
from vifguard.patching import render
from vifguard.patching import series
from vifguard.patching import transaction

AGAINST_STOCK = b"""
from nova.network import stock_neutron
from nova.tests.unit.network import test_batching


class AgainstStockTest(test_batching.BatchingTest):
    def play_unbatched(self, cloud, work):
        return self._play(stock_neutron, cloud, work)
"""


class RebuildTest(base.TestCase):
    def test_same_cache_and_errors_as_stock(self):
        nova = trees.copy(self.folder())
        steps = [step for step in series.steps(nova.release)
                 if step.name == 'rebuild']
        files = {
            **{path: render.render_file(path, steps, nova.read)
               for path in render.paths(steps) if path.startswith('nova/')},
            'nova/network/stock_neutron.py':
                nova.read('nova/network/neutron.py'),
            'nova/tests/unit/against_stock.py': AGAINST_STOCK}
        transaction.commit(nova.root, [
            transaction.Change(path, content)
            for path, content in files.items()])
        process = subprocess.run(
            [sys.executable, '-m', 'testtools.run',
             'nova.tests.unit.against_stock'],
            cwd=nova.root, env=dict(os.environ, PYTHONPATH=str(nova.root)),
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding='utf-8')
        self.assertEqual(0, process.returncode, process.stdout[-5000:])
        self.assertRegex(process.stdout, r'Ran [1-9]\d* tests')
