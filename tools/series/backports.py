# SPDX-License-Identifier: Apache-2.0

"""Cherry-pick the stable commits, made for master, onto stable branches."""

import pathlib
import subprocess
import tempfile
import typing as ty

from tools.series import commits
from vifguard import errors
from vifguard.patching import tree


def _is_documented(diff: str) -> bool:
    """Spot the one conflict with a branch that lacks Nova's a15707e679."""
    return diff.count('<<<<<<<') == 1 and 'remove_cached_vif' in (
        diff.partition('<<<<<<<')[2].partition('>>>>>>>')[0])


def conflicts(
    root: pathlib.Path, branch: str, picks: ty.Sequence[commits.Commit],
) -> ty.List[str]:
    """Print each conflict, and name those that are not documented."""
    commits.git(root, 'checkout', '--quiet', '--detach', branch)
    found = []
    for commit in picks:
        try:
            commits.git(
                root, 'cherry-pick', '--keep-redundant-commits', commit.sha)
        except subprocess.CalledProcessError:
            paths = commits.git(
                root, 'diff', '--name-only', '--diff-filter=U').splitlines()
            if not paths:
                raise
            diff = commits.git(root, 'diff')
            print(diff)
            if _is_documented(diff):
                print(f'{branch}: {commit}: the conflict that its message '
                      f'explains')
            else:
                found += [
                    f'{branch}: {commit}: conflict in {p}' for p in paths]
            # With the markers left in, so that the next commit is tried too.
            commits.git(root, 'add', '--all')
            commits.git(root, 'commit', '--no-edit')
    return found


def check(repository: pathlib.Path) -> ty.List[str]:
    """Work in a scratch clone, and return the failures."""
    with tempfile.TemporaryDirectory() as folder:
        root = pathlib.Path(folder)
        commits.git(
            root, 'clone', '--shared', '--no-checkout', repository.resolve(),
            '.')
        # A mirror has the branches as its own; a clone has them as origin's.
        commits.git(
            root, 'fetch', 'origin',
            '+refs/remotes/origin/*:refs/remotes/origin/*')
        branches = commits.git(
            root, 'for-each-ref', '--format=%(refname:short)',
            'refs/remotes/origin/stable').split()
        if not branches:
            raise errors.Error(f'{repository} has no stable/* branch.')
        commits.git(root, 'checkout', '--quiet', '--detach', 'origin/master')
        picks = commits.make(tree.find(folder), stable=True)
        failures = []
        for branch in branches:
            found = conflicts(root, branch, picks)
            print(f'{branch}: {len(picks)} commits, {len(found)} other '
                  f'conflicts', flush=True)
            failures += found
    return failures
