# SPDX-License-Identifier: Apache-2.0

"""Turn the exported series into commits, and measure them."""

import os
import pathlib
import subprocess
import sys
import tempfile
import typing as ty

from tools import tree as test_tree
from vifguard.patching import export
from vifguard.patching import series
from vifguard.patching import tree

AUTHOR = ('Series check', 'series@example.invalid')


class Commit(ty.NamedTuple):
    number: int
    step: str
    stable: bool
    sha: str
    #: The number of lines added to each file that it touches.
    added: ty.Mapping[str, int]

    def __str__(self) -> str:
        return f'{self.number:2} {self.step}'

    @property
    def size(self) -> int:
        """Count the added production lines, blanks and comments included."""
        return sum(
            count for path, count in self.added.items()
            if series.is_run_by_services(path))


def git(root: pathlib.Path, *arguments: object) -> str:
    return subprocess.run(
        ['git', '-c', f'user.name={AUTHOR[0]}',
         '-c', f'user.email={AUTHOR[1]}', *map(str, arguments)],
        cwd=root, text=True, capture_output=True, check=True,
        env=dict(os.environ, GIT_CONFIG_GLOBAL=os.devnull)).stdout


def make(nova: tree.Tree, stable: bool = False) -> ty.List[Commit]:
    """Export the series for a git checkout of Nova, and commit it there."""
    steps = test_tree.plan_for(nova, stable).steps
    commits = []
    with tempfile.TemporaryDirectory() as folder:
        patches = subprocess.check_output([
            sys.executable, '-m', 'vifguard', 'export', '--nova', nova.root,
            '--output', folder, '--author', '%s <%s>' % AUTHOR,
            '--stable' if stable else '--full'], text=True).splitlines()
        for number, patch in enumerate(patches, 1):
            git(nova.root, 'am', '--whitespace=error', patch)
            sha, message = git(
                nova.root, 'log', '-1', '--format=%H %B').split(' ', 1)
            [step] = [
                step for step in steps
                if f'Change-Id: {export.change_id(step)}' in message]
            rows = (line.split('\t') for line in git(
                nova.root, 'diff', '--numstat', '--no-renames', 'HEAD^',
            ).splitlines())
            commits.append(Commit(
                number, step.name, step.stable, sha,
                {path: int(count) for count, _, path in rows}))
    return commits


def stable_size(commits: ty.Sequence[Commit]) -> int:
    return sum(commit.size for commit in commits if commit.stable)
