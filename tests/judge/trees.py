# SPDX-License-Identifier: Apache-2.0

"""Build the Novas of a checkout, and have a worker in each play histories."""

import contextlib
import gzip
import hashlib
import json
import os
import pathlib
import subprocess
import sys
import tempfile

from tools import suites
from tools import workers

FOLDER = suites.TREES / 'judge'
# The parts of the judge that have no bearing on a record.
_READERS = (
    '__main__', 'equality', 'harms', 'histories', 'price', 'trees', 'verdict')


def _digest(paths):
    digest = hashlib.sha256()
    for path in sorted(paths):
        if path.is_file() and path.suffix != '.pyc':
            digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def _build(checkout, kind):
    """Have the checkout's own code make the tree, unless it is up to date."""
    root = FOLDER / hashlib.sha256(bytes(checkout)).hexdigest()[:8] / kind
    stamp, source = root / 'built-from', _digest(
        path for folder in ('nova', 'series', 'vifguard')
        for path in checkout.glob(folder + '/**/*'))
    if not (stamp.exists() and stamp.read_text() == source):
        subprocess.run(
            [sys.executable, '-m', 'tools.tree', root,
             kind.replace('full', 'patched')], cwd=checkout, check=True)
        stamp.write_text(source)
    return root


class Tree(contextlib.ExitStack):
    """Records are kept, by the content of the tree and of the judge."""

    def __init__(self, checkout, kind, fresh=False, log=False):
        super().__init__()
        self.kind, self._root = kind, _build(checkout, kind)
        self._arguments = [_build(checkout, 'stock'), *['--log'] * log]
        self._worker = None
        tests = self._root / 'nova/tests'
        self._records = FOLDER / 'records' / _digest([
            *(path for path in self._root.glob('nova/**/*.py')
              if tests not in path.parents), *tests.glob('fixtures/*.py'),
            *(path for path in pathlib.Path(__file__).parent.glob('*.py')
              if path.stem not in _READERS and 'test_' not in path.stem)])
        if fresh or log:
            self._records = pathlib.Path(
                self.enter_context(tempfile.TemporaryDirectory()))
        self._records.mkdir(parents=True, exist_ok=True)

    def _start(self):
        folder = self.enter_context(tempfile.TemporaryDirectory())
        return self.enter_context(subprocess.Popen(
            [sys.executable, '-Wignore', '-m', 'tests.judge.worker',
             *self._arguments],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            cwd=folder, env=dict(workers.environment(self._root),
                                 PYTHONHASHSEED='0', TMPDIR=folder)))

    def play(self, steps, spared_reads=()):
        return dict(self._play(steps, spared_reads), install=self.kind)

    def _play(self, steps, spared_reads):
        text = json.dumps({'steps': steps, 'spared_reads': spared_reads})
        kept = self._records / hashlib.sha256(text.encode()).hexdigest()[:24]
        if kept.exists():
            return json.loads(gzip.decompress(kept.read_bytes()))
        self._worker = self._worker or self._start()
        print(text, file=self._worker.stdin, flush=True)
        record = self._worker.stdout.readline()
        if not record:
            raise ChildProcessError(
                'The judge itself failed on: ' + '; '.join(steps))
        draft = kept.with_suffix('.%d' % os.getpid())
        draft.write_bytes(gzip.compress(record.encode(), 3))
        draft.rename(kept)
        return json.loads(record)
