# SPDX-License-Identifier: Apache-2.0

"""The half of "up" and "down" that runs outside the lab."""

from concurrent import futures
import os
import pathlib
import shutil
import typing as ty

from lab.install import debian
from lab.install import guest
from lab.install import pypi
from lab import paths
from lab.runtime import namespace
from lab import settings
from lab import util
from vifguard import errors

# Every folder that the lab makes in paths.STATE. It deletes no other.
_FOLDERS = (paths.CODE, paths.DATA, paths.ETC, paths.LOG)
# Raise it when the data of an older lab would no longer work.
_DATA_VERSION = 2
_MARK = paths.STATE / '.vifguard-lab'


def _claim() -> None:
    """Make sure that the state folder holds nobody else's files."""
    if not _MARK.exists():
        if paths.STATE.exists() and any(paths.STATE.iterdir()):
            raise errors.Error(
                f'{paths.STATE} is neither empty nor a lab: set VIFGUARD_LAB '
                f'to a new folder')
        paths.STATE.mkdir(parents=True, exist_ok=True)
        _MARK.write_text('1\n')


def _link(link: pathlib.Path, target: pathlib.Path) -> None:
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _install(release: int) -> None:
    with futures.ThreadPoolExecutor() as pool:
        packages = pool.submit(debian.ensure)
        _link(paths.VENV, pypi.ensure(settings.RELEASES[-1]))
        _link(paths.NOVA_VENV, pypi.ensure(release))
        _link(paths.DEBIAN, packages.result())


def _prepare_data() -> None:
    """Start the cloud afresh if it was made from other parts."""
    stamp = util.digest(
        _DATA_VERSION, util.stamp_of(paths.VENV),
        *sorted(guest.SCRIPTS.iterdir()))
    if util.stamp_of(paths.DATA) != stamp:
        if util.stamp_of(paths.DATA):
            util.say("the lab's packages or guest changed: starting afresh")
        with util.building(paths.DATA, stamp):
            (paths.DATA / 'home').mkdir()
    paths.LOG.mkdir(exist_ok=True)
    for log in paths.LOG.glob('*.log'):
        log.replace(log.with_suffix('.old'))


def start(release: ty.Optional[int]) -> None:
    """Install what is missing and create the namespaces, if they are down."""
    chosen = settings.load()
    if release not in (None, chosen.release) and paths.DATA.exists():
        raise errors.Error(
            f'the data of this lab belong to Nova {chosen.release}: run '
            f'"./run lab down --wipe", or set VIFGUARD_LAB to a new folder')
    if namespace.is_up():
        return
    debian.check()
    _claim()
    with util.locked(paths.STATE / 'host.lock'):
        if not namespace.is_up():
            namespace.stop()
            chosen.release = release or chosen.release
            chosen.save()
            _install(chosen.release)
            _prepare_data()
            namespace.start()


def stop(wipe: bool) -> None:
    if namespace.inside():
        raise errors.Error('leave the lab\'s shell before you run "down"')
    if not _MARK.exists():
        return
    namespace.stop()
    if wipe:
        settings.FILE.unlink(missing_ok=True)
        (paths.DATA / '.stamp').unlink(missing_ok=True)
        for folder in filter(os.path.exists, _FOLDERS):
            shutil.rmtree(folder)
