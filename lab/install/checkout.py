# SPDX-License-Identifier: Apache-2.0

"""Install the checkout's current files, and patch a copy of Nova with them."""

import os
import pathlib
import shutil
import sys
import tempfile

from lab import paths
from lab.runtime import hosts
from lab import util

_SOURCES = (
    'LICENSE', 'README.md', 'MANIFEST.in', 'pyproject.toml', 'setup.cfg',
    'setup.py', 'nova', 'releasenotes', 'series', 'tempest-plugin',
    'vifguard',
)


def _files(root: pathlib.Path, *names: str) -> list[pathlib.Path]:
    found = []
    for name in names:
        top = root / name
        found += [
            file for file in (top, *sorted(top.rglob('*')))
            if file.is_file() and file.suffix != '.pyc']
    return found


def _digest(root: pathlib.Path, *names: str) -> str:
    files = _files(root, *names)
    return util.digest([str(file.relative_to(root)) for file in files], *files)


def installed(*folders: str) -> str:
    """Name the content of some folders of the installed vifguard."""
    return _digest(paths.SITE / 'vifguard', *folders)


def install() -> None:
    """Put vifguard and the tempest plugin on the path of every service."""
    stamp = _digest(paths.CHECKOUT, *_SOURCES)
    if util.stamp_of(paths.SITE) == stamp:
        return
    util.say('installing the checkout')
    # Built from a copy, since setuptools leaves files beside its input.
    with tempfile.TemporaryDirectory() as scratch:
        copy, built = pathlib.Path(scratch, 'in'), pathlib.Path(scratch, 'out')
        for file in _files(paths.CHECKOUT, *_SOURCES):
            target = copy / file.relative_to(paths.CHECKOUT)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
        util.run(
            sys.executable, '-m', 'pip', 'install', '--no-deps', '--no-index',
            '--no-build-isolation', '--no-compile', '--target', built,
            copy, copy / 'tempest-plugin', cwd=copy,
            env=dict(os.environ, PYTHONPATH=''))
        with util.building(paths.SITE, stamp):
            shutil.copytree(built, paths.SITE, dirs_exist_ok=True)


def is_patched_by_hand(host: hosts.Host) -> bool:
    """Tell whether "vifguard apply" has changed a host's own stock Nova."""
    own = host.path(paths.NOVA_VENV.resolve() / paths.SITE_PACKAGES / 'nova')
    return (own / '.vifguard-manifest.json').exists()


def patch(kind: str) -> None:
    """Make the "stable" or the "full" copy of Nova, in paths.CODE."""
    tree = paths.CODE / kind
    stamp = util.stamp_of(paths.NOVA_VENV) + installed('_payload', 'patching')
    if util.stamp_of(tree) == stamp:
        return
    util.say(f'making the {kind} copy of Nova')
    stock = paths.NOVA_VENV / paths.SITE_PACKAGES
    with util.building(tree, stamp):
        for folder in (stock / 'nova', *stock.glob('nova-*.dist-info')):
            shutil.copytree(folder, tree / folder.name)
        util.run(
            paths.SITE / 'bin/vifguard', 'apply', f'--{kind}', '--nova', tree)
