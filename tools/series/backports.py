# SPDX-License-Identifier: Apache-2.0

"""Cherry-pick the stable commits, made for master, onto stable branches."""

import pathlib
import subprocess
import tempfile
import typing as ty

from tools.series import checks
from tools.series import commits
from vifguard import errors
from vifguard.patching import tree

#: Nova's own change to the same handler. The fix builds on it.
PREREQUISITE = 'a15707e679'


def conflicts(
    root: pathlib.Path, branch: str, picks: ty.Sequence[str],
) -> ty.List[str]:
    """Pick these commits onto a branch. Print and name each conflict."""
    commits.git(root, 'checkout', '--quiet', '--detach', branch)
    found = []
    for sha in picks:
        try:
            # The branch may have the prerequisite already.
            commits.git(root, 'cherry-pick', '--keep-redundant-commits', sha)
        except subprocess.CalledProcessError:
            paths = commits.git(
                root, 'diff', '--name-only', '--diff-filter=U').splitlines()
            if not paths:
                raise
            print(commits.git(root, 'diff'))
            found += [f'{branch}: {sha:.10}: conflict in {p}' for p in paths]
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
        ours = commits.make(tree.find(folder), stable=True)
        picks = [PREREQUISITE, *(commit.sha for commit in ours)]
        failures = []
        for branch in branches:
            found = conflicts(root, branch, picks)
            print(f'{branch}: {len(picks)} commits, {len(found)} conflicts',
                  flush=True)
            if not found and not checks.flake8(root, branch):
                found.append(f'{branch}: flake8')
            failures += found
    return failures
