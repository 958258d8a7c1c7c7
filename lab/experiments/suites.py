# SPDX-License-Identifier: Apache-2.0

"""Run the real-cloud tests, and tempest, with stestr."""

import pathlib
import subprocess
import typing as ty

from stestr.repository import file as repository
import testtools

from lab import paths
from lab.runtime import bringup
from lab.runtime import config
from lab.runtime import seed
from lab import settings
from lab import util
from vifguard import errors

# With no sweep, a test can pass only if the direct path works.
NO_SWEEP = -1
# The plugin gives the direct path no more than this, for the same reason.
_TEMPEST_SWEEP = 30
_TEMPEST_TESTS = r'\.test_attach_interfaces\.|^vifguard_tempest_plugin\.'


def _stestr(
    folder: pathlib.Path, top: pathlib.Path, tests: str,
    *patterns: ty.Optional[str],
) -> int:
    """Run the tests that match every pattern. A skip is not a pass."""
    selection = '^' + ''.join(f'(?=.*(?:{one}))' for one in patterns if one)
    folder.mkdir(exist_ok=True)
    if subprocess.call([
        'env', f'TEMPEST_CONFIG_DIR={folder}', 'stestr', f'--top-dir={top}',
        f'--test-path={top / tests}', 'run', '--serial', selection,
    ], cwd=folder):
        return 1
    summary = testtools.StreamSummary()
    summary.startTestRun()
    results = repository.RepositoryFactory().open(str(folder))
    results.get_latest_run().get_test().run(summary)
    summary.stopTestRun()
    if summary.skipped:
        raise errors.Error(f'{len(summary.skipped)} tests were skipped')
    return 0


def real_cloud(
    nova: dict[str, str], short: bool, regex: ty.Optional[str],
) -> int:
    bringup.refresh(nova=nova, sweep_interval=NO_SWEEP)
    chosen = settings.load()
    # A test's name says what kind of lab it needs.
    unfit = ['OnOvn' if chosen.backend == 'ovs' else 'OnOvs']
    if chosen.host_count == 1:
        unfit.append(r'\.two_hosts\.')
    if short:
        unfit.append('StablePartTest')  # it inherits the mark
    return _stestr(
        paths.DATA / 'tests', paths.CHECKOUT, 'lab/tests', regex,
        r'\[short\]' if short else None, f'^(?!.*({"|".join(unfit)}))')


def tempest(nova: dict[str, str], regex: ty.Optional[str]) -> int:
    bringup.refresh(nova=nova, sweep_interval=_TEMPEST_SWEEP)
    admin, folder = seed.connect(), paths.DATA / 'tempest'
    util.write(folder / 'tempest.conf', config.render(
        'tempest.conf', sweep_interval=_TEMPEST_SWEEP,
        image=admin.image.find_image('guest').id,
        public=admin.network.find_network('public').id))
    return _stestr(
        folder, paths.VENV.resolve() / paths.SITE_PACKAGES,
        'tempest/test_discover', regex or _TEMPEST_TESTS)
