# SPDX-License-Identifier: Apache-2.0

"""Export the fix as a series of patches for git am."""

import dataclasses
import email.utils
import hashlib
import logging
import pathlib
import re
import subprocess
import typing as ty

from vifguard import errors
from vifguard.patching import diff
from vifguard.patching import installer
from vifguard.patching import plan
from vifguard.patching import render
from vifguard.patching import series
from vifguard import payload

LOG = logging.getLogger(__name__)

SPEC = 'spec.rst'
GENERATED_BY = 'Generated-By: Claude'
_TRAILER = re.compile(r'[A-Za-z][A-Za-z0-9-]*: \S[^\r\n]*')
_PERSON = re.compile(r'([^<>\r\n]*[^<>\s]) <([!-;=?-~]+@[!-;=?-~]+)>')
_NOBODY = 'Unknown author <unknown@example.invalid>'


@dataclasses.dataclass(frozen=True)
class Submitter:
    name: str
    address: str
    trailers: ty.Sequence[str] = ()


def submitter(
    root: pathlib.Path, author: ty.Optional[str], signoff: bool,
    trailers: ty.Sequence[str],
) -> Submitter:
    """Check the user's words, taking the default author from git."""
    for trailer in trailers:
        if not _TRAILER.fullmatch(trailer):
            raise errors.Error(
                f'--trailer takes one line such as "Related-Bug: #NUMBER", '
                f'not {trailer!r}.')
    author = author or _git_author(root)
    if not author:
        remedy = (
            'Give --author "NAME <ADDRESS>", or set user.name and user.email '
            'in git.')
        if signoff:
            raise errors.Error(f'--signoff needs your name. {remedy}')
        LOG.warning('The patches will name no author. %s', remedy)
        author = _NOBODY
    person = _PERSON.fullmatch(author)
    if not person:
        raise errors.Error(
            f'An author is written "NAME <ADDRESS>", not {author!r}.')
    signature = [f'Signed-off-by: {author}'] if signoff else []
    return Submitter(person[1], person[2], [*trailers, *signature])


def _git_author(root: pathlib.Path) -> ty.Optional[str]:
    try:
        # Without useConfigOnly, git would make one up from the host name.
        identity = subprocess.run(
            ['git', '-c', 'user.useConfigOnly=true', 'var',
             'GIT_AUTHOR_IDENT'],
            cwd=root, check=True, capture_output=True, encoding='utf-8')
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    return identity.stdout.rsplit(' ', 2)[0]  # Less the time and its zone.


def _relative(folder: str) -> str:
    """Spell a folder as patch -p0 wants it when it runs in /."""
    if not re.fullmatch(r'(/[\w.+-]+)+/?', folder, re.ASCII) or '..' in folder:
        raise errors.Error(
            f'--installed-in takes the absolute path of a site-packages '
            f'folder, in letters, digits and "._+-", not {folder!r}.')
    return folder.strip('/') + '/'


def change_id(step: series.Step) -> str:
    """Depend on the name alone, since a backport keeps its Change-Id."""
    seed = f'nova: ports deleted under a server: {step.name}'.encode()
    return 'I' + hashlib.new('sha1', seed, usedforsecurity=False).hexdigest()


def _message(step: series.Step, by: Submitter) -> ty.Tuple[str, str]:
    text = payload.path(f'series/{step.folder}/message.txt').read_text()
    subject, _, body = text.strip().partition('\n')
    paragraphs = body.strip('\n').split('\n\n') if body else []
    trailers = [GENERATED_BY, f'Change-Id: {change_id(step)}', *by.trailers]
    # git reads trailers from the last paragraph only.
    if paragraphs and all(map(_TRAILER.fullmatch, paragraphs[-1].split('\n'))):
        trailers.insert(0, paragraphs.pop())
    return subject, '\n\n'.join([*paragraphs, '\n'.join(trailers)])


def build(
    fix: plan.Plan, by: Submitter, installed_in: ty.Optional[str] = None,
) -> ty.Dict[str, bytes]:
    """Return the patches, in order, by file name.

    :param installed_in: the folder that holds nova/ in an image. The patches
        then have paths from /, and only the files that services run.
    """
    prefixes = ('a/', 'b/')
    if installed_in is not None:
        prefixes = (_relative(installed_in), _relative(installed_in))
    commits = []
    with installer.reading(fix.nova) as installation:
        fix = installation.remainder(fix)
        stock = installation.stock
        tree = {
            path: stock(path) for path in fix.files(stock)
            if not installed_in or series.is_run_by_services(path)}
        for step in fix.steps:
            changes = b''
            for path in sorted(tree.keys() & render.paths([step])):
                new = render.after_step(path, tree[path], step)
                changes += diff.of(path, tree[path], new, prefixes)
                tree[path] = new
            if changes:  # A step may hold only tests, which a package lacks.
                commits.append((step, changes))

    patches = {}
    for number, (step, changes) in enumerate(commits, 1):
        subject, body = _message(step, by)
        slug = '-'.join(re.findall(r'\w+', subject, re.ASCII))[:52].strip('-')
        patches[f'{number:04}-{slug}.patch'] = (
            # The fixed first line by which git knows its own format.
            f'From {"0" * 40} Mon Sep 17 00:00:00 2001\n'
            f'From: {email.utils.formataddr((by.name, by.address))}\n'
            f'Subject: [PATCH {number}/{len(commits)}] {subject}\n'
            f'MIME-Version: 1.0\n'
            f'Content-Type: text/plain; charset=UTF-8\n'
            f'Content-Transfer-Encoding: 8bit\n'
            f'\n{body}\n---\n').encode() + changes
    return patches


def spec() -> ty.Dict[str, bytes]:
    """Return the spec, which goes to nova-specs and is no part of a patch."""
    return {SPEC: payload.path(f'series/{SPEC}').read_bytes()}


def index(patches: ty.Iterable[str]) -> ty.Dict[str, bytes]:
    """Return the list of patches that quilt and Kolla read."""
    return {'series': ''.join(f'{name}\n' for name in patches).encode()}


def write(patches: ty.Mapping[str, bytes], folder: pathlib.Path) -> None:
    """Write every file or none, and overwrite nothing."""
    if any(folder.glob('*.patch')):
        raise errors.Error(
            f'{folder} already holds patches, which "git am *.patch" would '
            f'mix with these. Delete them, or choose another --output.')
    written = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in patches.items():
            file = folder / name
            if file.is_file() and file.read_bytes() == content:
                continue  # The spec of an earlier export.
            with file.open('xb') as stream:
                written.append(file)
                stream.write(content)
    except OSError as error:
        for file in written:
            file.unlink()
        raise errors.Error(
            f'Cannot write the series to {folder}: {error}. Choose another '
            f'--output.')
