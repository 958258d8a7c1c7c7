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

"""Run chosen tests with stestr in a chosen tree, and collect the results."""

import dataclasses
import io
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import typing as ty

import subunit
import testtools

CHECKOUT = pathlib.Path(__file__).resolve().parent.parent
#: Inside the tox environment, and the same on every run.
TREES = pathlib.Path(sys.prefix, 'trees')
FUNCTIONAL = 'nova/tests/functional/interfaces'

#: For each module, a regular expression that picks among its tests.
Modules = ty.Mapping[str, str]


@dataclasses.dataclass
class Results:
    passed: ty.List[str] = dataclasses.field(default_factory=list)
    skipped: ty.List[str] = dataclasses.field(default_factory=list)
    #: The traceback of each test that failed.
    failed: ty.Dict[str, str] = dataclasses.field(default_factory=dict)
    #: stestr failed for another reason, such as a module's import.
    broken: bool = False

    @property
    def ok(self) -> bool:
        return not self.failed and not self.broken

    def __len__(self) -> int:
        return len(self.passed) + len(self.skipped) + len(self.failed)

    def __str__(self) -> str:
        return (
            f'{len(self.passed)} passed, {len(self.failed)} failed, '
            f'{len(self.skipped)} skipped' +
            (', DID NOT RUN PROPERLY' if self.broken else ''))

    def add(self, test: ty.Mapping[str, ty.Any]) -> None:
        if test['status'] in ('success', 'xfail'):
            self.passed.append(test['id'])
        elif test['status'] == 'skip':
            self.skipped.append(test['id'])
        elif test['status'] != 'exists':
            traceback = test['details'].get('traceback')
            self.failed[test['id']] = traceback.as_text() if traceback else ''
            # A worker died, and the tests after it never ran.
            if test['status'] != 'fail' or test['id'] == 'process-returncode':
                self.broken = True


def module_name(path: str) -> str:
    return os.path.splitext(path)[0].replace('/', '.')


def ours(folder: str) -> Modules:
    """Select every test under a folder of the checkout."""
    return {
        module_name(file.relative_to(CHECKOUT).as_posix()): ''
        for file in sorted((CHECKOUT / folder).rglob('test_*.py'))}


def concurrency_modes(release: int) -> ty.List[str]:
    """Nova's functional fixtures work with native threads from 34 on."""
    return ['eventlet', 'threading'] if release >= 34 else ['eventlet']


def run(
    folder: pathlib.Path, modules: Modules, regex: str = '',
    mode: str = 'eventlet', quiet: bool = False, fork: bool = False,
) -> Results:
    """Run tests with this folder first on the path."""
    environment = dict(
        os.environ,
        OS_NOVA_DISABLE_EVENTLET_PATCHING=str(mode == 'threading'),
        OS_STDERR_CAPTURE='1', OS_STDOUT_CAPTURE='1', OS_TEST_TIMEOUT='300',
        PYTHONPATH=str(folder),
        TEST_SELECTION=json.dumps(
            {'modules': modules, 'regex': regex, 'fork': fork}))
    results = Results()
    with tempfile.TemporaryDirectory() as repository:
        stestr = [
            sys.executable, '-m', 'stestr', '--repo-url', repository,
            '--test-path', str(CHECKOUT / 'tools/selection'),
            '--top-dir', str(CHECKOUT)]
        subprocess.run([*stestr, 'init'], cwd=folder, check=True)
        process = subprocess.run(
            [*stestr, 'run', '--suppress-attachments',
             '--concurrency', os.environ.get('TEST_CONCURRENCY', '0')],
            cwd=folder, env=environment, stderr=subprocess.PIPE,
            stdout=subprocess.PIPE if quiet else None)
        stream = subprocess.run(
            [*stestr, 'last', '--subunit'], cwd=folder, capture_output=True)

    collector = testtools.StreamToDict(results.add)
    collector.startTestRun()
    subunit.ByteStreamToStreamResult(
        io.BytesIO(stream.stdout), non_subunit_name='stdout').run(collector)
    collector.stopTestRun()
    # stestr exits 1 if there is no test, as a user's REGEX may cause.
    unmatched = bool(regex) and not results and process.returncode == 1
    if process.returncode and not results.failed and not unmatched:
        results.broken = True
    # Otherwise stderr holds only what Nova logs between tests.
    if results.broken:
        sys.stdout.buffer.write((process.stdout or b'') + process.stderr)
    return results
