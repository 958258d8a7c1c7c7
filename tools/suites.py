# SPDX-License-Identifier: Apache-2.0

"""Run chosen tests with stestr in a chosen tree, and collect the results."""

import dataclasses
import io
import json
import os
import pathlib
import re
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
#: The tests of the stable part that need our fixtures.
STABLE = {'nova.tests.functional.interfaces.test_attach_cases': ''}
#: Of those, cases A, B and C, which stock Nova fails.
CASES = dict.fromkeys(STABLE, 'test_case_')
#: Nova's own tests of the paths that we touch.
NOVA_UNIT = {
    'nova.tests.unit.compute.test_compute': 'interface',
    'nova.tests.unit.compute.test_compute_mgr':
        'interface|vif|external_instance_event|(init|cleanup)_host',
    'nova.tests.unit.network.test_neutron': 'deallocate_port',
    'nova.tests.unit.virt.libvirt.test_driver': 'interface|vif|test_cleanup',
    'nova.tests.unit.virt.libvirt.test_vif': '',
}
NOVA_FUNCTIONAL = {
    'nova.tests.functional.libvirt.test_pci_sriov_servers': 'AttachDetach',
    'nova.tests.functional.test_servers_resource_request':
        'interface_(attach|detach)',
}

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
            # A worker died or an import failed, so some tests never ran.
            if test['status'] != 'fail' or test['id'].startswith(
                    ('process-returncode', 'unittest.loader.')):
                self.broken = True


def cause(traceback: str) -> str:
    """Pick the exception's line, so a reader can judge the failure."""
    lines = re.findall(r'^[\w.]+(?:Error|Exception).*', traceback, re.M)
    return (lines or traceback.strip().split('\n'))[-1][:160]


def module_name(path: str) -> str:
    return os.path.splitext(path)[0].replace('/', '.')


def is_test(path: str, kind: str) -> bool:
    """Tell whether a path in Nova holds unit, or functional, tests."""
    return bool(re.fullmatch(rf'nova/tests/{kind}/(.*/)?test_\w+\.py', path))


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
    """Run tests with this folder first on the path, tuned for speed."""
    selection = {'modules': modules, 'regex': regex, 'fork': fork}
    return _stestr(
        folder, CHECKOUT / 'tools/selection', CHECKOUT, [], quiet,
        may_be_empty=bool(regex),
        OS_NOVA_DISABLE_EVENTLET_PATCHING=str(mode == 'threading'),
        PYTHONPATH=str(folder), TEST_SELECTION=json.dumps(selection))


def run_plain(folder: pathlib.Path, modules: Modules) -> Results:
    """Run tests as Nova's CI does: stestr's discovery, and no code of ours."""
    common = os.path.commonpath(
        [os.path.dirname(name.replace('.', '/')) for name in modules])
    filters = [
        rf'^{re.escape(name)}\..*({regex})' for name, regex in modules.items()]
    return _stestr(
        folder, folder / common, folder, filters, quiet=True,
        may_be_empty=False, OS_NOVA_DISABLE_EVENTLET_PATCHING='False')


def _stestr(
    folder: pathlib.Path, test_path: pathlib.Path, top: pathlib.Path,
    filters: ty.List[str], quiet: bool, may_be_empty: bool, **variables: str,
) -> Results:
    environment = dict(
        os.environ, OS_STDERR_CAPTURE='1', OS_STDOUT_CAPTURE='1',
        OS_TEST_TIMEOUT='300', **variables)
    results = Results()
    with tempfile.TemporaryDirectory() as repository:
        stestr = [
            sys.executable, '-m', 'stestr', '--repo-url', repository,
            '--test-path', str(test_path), '--top-dir', str(top)]
        subprocess.run([*stestr, 'init'], cwd=folder, check=True)
        process = subprocess.run(
            [*stestr, 'run', '--suppress-attachments',
             '--concurrency', os.environ.get('TEST_CONCURRENCY', '0'),
             *filters],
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
    unmatched = may_be_empty and not results and process.returncode == 1
    if process.returncode and not results.failed and not unmatched:
        results.broken = True
    # Otherwise stderr holds only what Nova logs between tests.
    if results.broken:
        sys.stdout.buffer.write((process.stdout or b'') + process.stderr)
    return results
