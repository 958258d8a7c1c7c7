# SPDX-License-Identifier: Apache-2.0

"""Turn the exported series into commits, and measure them."""

import os
import pathlib
import subprocess
import sys
import tempfile
import typing as ty

from vifguard.patching import commands
from vifguard.patching import plan
from vifguard.patching import series
from vifguard.patching import tree

AUTHOR = ('Series check', 'series@example.invalid')
#: Added production lines. 95% of Nova's backports are within this.
STABLE_LIMIT = 99
#: The same for each commit that stands alone.
ALONE_LIMIT = 60


class Commit(ty.NamedTuple):
    number: int
    step: str
    stable: bool
    sha: str
    #: The number of lines added to each file that it touches.
    added: ty.Mapping[str, int]
    #: The exported patch, if it must also apply to bare Nova.
    alone: bytes = b''

    def __str__(self) -> str:
        return f'{self.number:2} {self.step}'

    @property
    def size(self) -> int:
        """Count the added production lines, blanks and comments included."""
        return sum(
            count for path, count in self.added.items()
            if plan.is_run_by_services(path))


def git(root: pathlib.Path, *arguments: object) -> str:
    return subprocess.run(
        ['git', '-c', f'user.name={AUTHOR[0]}',
         '-c', f'user.email={AUTHOR[1]}', *map(str, arguments)],
        cwd=root, text=True, capture_output=True, check=True,
        env=dict(os.environ, GIT_CONFIG_GLOBAL=os.devnull)).stdout


def make(nova: tree.Tree, stable: bool = False) -> ty.List[Commit]:
    """Export the series for a git checkout of Nova, and commit it there."""
    steps = commands.plan_for(nova, stable).steps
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
                if f'Change-Id: {series.change_id(step)}' in message]
            rows = (line.split('\t') for line in git(
                nova.root, 'diff', '--numstat', '--no-renames', 'HEAD^',
            ).splitlines())
            commits.append(Commit(
                number, step.name, step.stable, sha,
                {path: int(count) for count, _, path in rows},
                pathlib.Path(patch).read_bytes() if step.alone else b''))
    return commits


def apply_alone(root: pathlib.Path, base: str, commit: Commit) -> bool:
    """Check out bare Nova with only this patch. Tell whether it applies."""
    patch = root / '.git/alone.patch'
    patch.write_bytes(commit.alone)
    git(root, 'checkout', '--quiet', base)
    try:
        git(root, 'am', '--whitespace=error', patch)
    except subprocess.CalledProcessError as error:
        print(error.stderr)
        git(root, 'am', '--abort')
        return False
    return True


def stable_size(commits: ty.Sequence[Commit]) -> int:
    return sum(commit.size for commit in commits if commit.stable)


def too_large(commits: ty.Sequence[Commit]) -> ty.List[str]:
    size = stable_size(commits)
    parts = [('the stable part', size, STABLE_LIMIT)] + [
        (each.step, each.size, ALONE_LIMIT) for each in commits if each.alone]
    return [
        f'{name} adds {size} production lines, and the limit is {limit}'
        for name, size, limit in parts if size > limit]
