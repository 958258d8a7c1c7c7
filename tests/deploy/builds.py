# SPDX-License-Identifier: Apache-2.0

"""The wheel and the packages that the tests install, each built once."""

import atexit
import functools
import pathlib
import shutil
import subprocess
import sys
import tempfile

CHECKOUT = pathlib.Path(__file__).resolve().parents[2]
#: The last release whose default was a full install, 3.0.1.
RELEASED = '99d9fe1'


def _folder():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return pathlib.Path(folder)


def _clone():
    """Copy the checkout, since a build writes into its source."""
    return shutil.copytree(
        CHECKOUT, _folder() / 'clone', ignore=shutil.ignore_patterns(
            '.*', '*.egg-info', '__pycache__', 'build', 'dist'))


def _deb(source, revision):
    subprocess.run(
        [sys.executable, '-m', 'tools.deb', f'--revision={revision}'],
        cwd=source, check=True, stdout=subprocess.DEVNULL)
    [package] = source.glob('dist/*.deb')
    return package


@functools.lru_cache()
def wheel():
    source = _clone()
    subprocess.check_call(
        [sys.executable, '-m', 'pip', 'wheel', '--quiet', '--quiet',
         '--no-deps', '.'], cwd=source)
    [built] = source.glob('*.whl')
    return built


@functools.lru_cache()
def deb():
    # Newer than the released one, even while the version is the same.
    return _deb(_clone(), revision=2)


@functools.lru_cache()
def released_deb():
    """Build the release from git's history, which a shallow clone lacks."""
    source = _folder()
    archive = subprocess.check_output(
        ['git', 'archive', RELEASED], cwd=CHECKOUT)
    subprocess.run(['tar', '--extract'], input=archive, cwd=source, check=True)
    return _deb(source, revision=1)
