# SPDX-License-Identifier: Apache-2.0

"""Run a suite with stestr, and choose the real-cloud tests that fit."""

import pathlib
import subprocess
import typing as ty

from stestr.repository import file as repository
import testtools

from lab import paths
from lab.runtime import bringup
from lab import settings
from lab import util

# With no sweep, a test can pass only if the direct path works.
NO_SWEEP = -1


def run(
    folder: pathlib.Path, top: pathlib.Path, tests: str,
    *patterns: ty.Optional[str], workers: int = 1,
) -> dict[str, str]:
    """Run the tests that match every pattern. Return how each one ended.

    A test ends as "success", "fail" or "skip: REASON". A class whose set-up
    does not succeed has one entry, named like "setUpClass (CLASS)".
    """
    selection = '^' + ''.join(f'(?=.*(?:{one}))' for one in patterns if one)
    folder.mkdir(exist_ok=True)
    factory = repository.RepositoryFactory()
    if not (folder / '.stestr').exists():
        factory.initialise(str(folder))
    earlier = factory.open(str(folder)).count()
    subprocess.call([
        'env', f'TEMPEST_CONFIG_DIR={folder}', 'stestr', f'--top-dir={top}',
        f'--test-path={top / tests}', 'run', f'--concurrency={workers}',
        *(['--parallel-class'] if workers > 1 else []), selection,
    ], cwd=folder)
    results = factory.open(str(folder))
    outcomes = {}

    def note(test: ty.Any) -> None:
        outcomes[test['id']] = test['status']
        if test['status'] == 'skip':
            outcomes[test['id']] += f': {test["details"]["reason"].as_text()}'

    if results.count() > earlier:
        reader = testtools.StreamToDict(note)
        reader.startTestRun()
        results.get_latest_run().get_test().run(reader)
        reader.stopTestRun()
    return outcomes


def all_passed(outcomes: dict[str, str]) -> bool:
    """A skip is not a pass."""
    skipped = sum(end.startswith('skip') for end in outcomes.values())
    util.require(not skipped, f'{skipped} tests were skipped')
    return set(outcomes.values()) == {'success'}


def real_cloud(
    nova: dict[str, str], short: bool, regex: ty.Optional[str],
) -> int:
    bringup.refresh(nova=nova, sweep_interval=NO_SWEEP)
    chosen = settings.load()
    # A test's id says what kind of lab it needs. Stock Nova is given every
    # test, so that each can be seen to fail.
    unfit = ['OnOvn' if chosen.backend == 'ovs' else 'OnOvs']
    if chosen.host_count == 1:
        unfit.append(r'\.two_hosts\.')
    if nova['lab'] == 'stable':
        unfit.append(r'\[full\]')
    outcomes = run(
        paths.DATA / 'tests', paths.CHECKOUT, 'lab/tests', regex,
        r'\[short\]' if short else None, f'^(?!.*({"|".join(unfit)}))')
    util.require(
        outcomes, 'no test ran. Some need --full, --hosts 2 or the other '
        'back end')
    return 0 if all_passed(outcomes) else 1
