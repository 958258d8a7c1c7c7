# SPDX-License-Identifier: Apache-2.0

"""Change several files of a Nova as one.

1. Stage each new file, and a link to each old one, in a folder of our own.
2. Write the journal there. Nova is untouched so far.
3. Rename the new files into place.
4. Rename the journal, which is the commit.
5. Remove our folder, and the folders that the change left empty.

Whoever finds a journal undoes step 3: this process after an error, or the
next one after a kill. Undoing writes no data, so it works on a full disk.
"""

import contextlib
import dataclasses
import fcntl
import glob
import json
import os
import pathlib
import shutil
import signal
import time
import typing as ty

from vifguard import errors
from vifguard.patching import manifest
from vifguard.patching import tree

STAGE = 'nova/.vifguard-stage'
JOURNAL = f'{STAGE}/journal.json'
_COMMITTED = f'{STAGE}/committed.json'
#: How many seconds a writer waits for readers, such as a status on a timer.
PATIENCE = 60


@dataclasses.dataclass(frozen=True)
class Change:
    path: str
    #: None deletes the file.
    content: ty.Optional[bytes]
    mtime_ns: ty.Optional[int] = None


@contextlib.contextmanager
def locked(root: pathlib.Path, writing: bool) -> ty.Iterator[None]:
    """Keep other runs out. The lock is on a folder, so it leaves no file."""
    folder = os.open(root / 'nova', os.O_RDONLY)
    try:
        deadline = time.monotonic() + PATIENCE
        while not _lock(folder, fcntl.LOCK_EX if writing else fcntl.LOCK_SH):
            only_readers = _lock(folder, fcntl.LOCK_SH)
            fcntl.flock(folder, fcntl.LOCK_UN)
            if not only_readers or time.monotonic() > deadline:
                raise errors.Error(
                    f'Another vifguard is working on {root}. Try again when '
                    f'it has finished.')
            time.sleep(0.2)
        yield
    finally:
        os.close(folder)


def _lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def interrupted(root: pathlib.Path) -> bool:
    return (root / JOURNAL).exists()


def missing_folders(
    root: pathlib.Path, paths: ty.Iterable[str],
) -> ty.List[str]:
    """List the folders that these files would need, outermost first."""
    return sorted({
        str(folder) for path in paths
        for folder in pathlib.PurePosixPath(path).parents
        if not (root / folder).exists()})


def commit(
    root: pathlib.Path, changes: ty.Sequence[Change],
    prune: ty.Sequence[str] = (),
) -> None:
    """Make every change, in order, or none.

    :param prune: folders to remove if the changes leave them empty.
    """
    stage = root / STAGE
    try:
        _stage(root, changes, prune)
        with _uninterrupted():
            for index, change in enumerate(changes):
                new = stage / f'new-{index}'
                _put(root, change.path, new if new.exists() else None)
            _sync_folders(root, [change.path for change in changes])
            (root / JOURNAL).replace(root / _COMMITTED)
    except BaseException:
        recover(root)
        raise
    # The change stands. The next run clears whatever this leaves.
    with contextlib.suppress(OSError):
        _sync(stage)
        recover(root)


def recover(root: pathlib.Path) -> None:
    """Undo a change that was not committed, and clear up after any."""
    stage = root / STAGE
    if interrupted(root):
        files, folders = _read_journal(root / JOURNAL)
        with _uninterrupted():
            for index, (path, after) in reversed(list(enumerate(files))):
                # Otherwise it was not reached, is already undone, or was
                # replaced by a package manager since.
                if manifest.digest(tree.read(root / path)) == after:
                    old = stage / f'old-{index}'
                    _put(root, path, old if old.exists() else None)
            _prune(root, folders)
            _sync_folders(root, [path for path, _ in files])
            (root / JOURNAL).unlink()
    elif (root / _COMMITTED).exists():
        _prune(root, _read_journal(root / _COMMITTED)[1])
    if stage.exists():
        shutil.rmtree(stage)


def _stage(
    root: pathlib.Path, changes: ty.Sequence[Change], prune: ty.Sequence[str],
) -> None:
    stage = root / STAGE
    stage.mkdir()
    for index, change in enumerate(changes):
        file = root / change.path
        if file.is_symlink():
            raise errors.Error(
                f'{file} is a symbolic link, which revert could not restore. '
                f'Nothing was changed. Install Nova as ordinary files.')
        model = root / 'nova/__init__.py'
        if file.exists():
            model = file
            _keep(file, stage / f'old-{index}')
        if change.content is not None:
            _write(
                stage / f'new-{index}', change.content, model, change.mtime_ns)
    journal = {
        'format': manifest.FORMAT,
        'files': [[c.path, manifest.digest(c.content)] for c in changes],
        'folders': [
            *prune, *missing_folders(root, [c.path for c in changes])],
    }
    draft = stage / 'journal.draft'
    _write(draft, json.dumps(journal).encode(), root / 'nova/__init__.py')
    draft.replace(root / JOURNAL)
    _sync(stage)
    _sync(stage.parent)


def _read_journal(
    file: pathlib.Path,
) -> ty.Tuple[ty.List[ty.Tuple[str, ty.Optional[str]]], ty.List[str]]:
    try:
        data = json.loads(file.read_bytes())
        manifest.check_format(data, file)
        return (
            [(manifest.inside(path), after) for path, after in data['files']],
            [manifest.inside(path) for path in data['folders']])
    except (KeyError, TypeError, ValueError) as error:
        raise errors.Error(
            f'{file} is damaged ({error}). Uninstall Nova, delete what '
            f'remains of {file.parent.parent}, and install Nova again.')


def _keep(file: pathlib.Path, backup: pathlib.Path) -> None:
    try:
        os.link(file, backup)
    except OSError:  # Not every file system has hard links.
        _write(backup, file.read_bytes(), file, file.stat().st_mtime_ns)


def _write(
    file: pathlib.Path, content: bytes, model: pathlib.Path,
    mtime_ns: ty.Optional[int] = None,
) -> None:
    with file.open('xb') as stream:
        stream.write(content)
        stream.flush()
        _imitate(model, file)
        if mtime_ns is not None:
            os.utime(file, ns=(mtime_ns, mtime_ns))
        os.fsync(stream.fileno())


def _imitate(model: pathlib.Path, file: pathlib.Path) -> None:
    """Copy owner, mode and extended attributes, such as ACLs and labels."""
    wanted, actual = model.stat(), file.stat()
    if (wanted.st_uid, wanted.st_gid) != (actual.st_uid, actual.st_gid):
        os.chown(file, wanted.st_uid, wanted.st_gid)
    shutil.copystat(model, file)
    os.utime(file)


def _put(
    root: pathlib.Path, path: str, staged: ty.Optional[pathlib.Path],
) -> None:
    """Replace a file, never writing through its hard links, or delete it."""
    file = root / path
    # Bytecode may be of the kind that Python does not check against its
    # source. What another user's Python wrote, though, is of the usual kind.
    for cached in file.parent.glob(
        f'__pycache__/{glob.escape(file.stem)}.*.pyc'
    ):
        with contextlib.suppress(PermissionError):
            cached.unlink()
    if staged is None:
        file.unlink(missing_ok=True)
        return
    for name in missing_folders(root, [path]):
        (root / name).mkdir()
        _imitate((root / name).parent, root / name)
    staged.replace(file)


def _prune(root: pathlib.Path, folders: ty.Iterable[str]) -> None:
    for name in sorted(folders, reverse=True):
        for folder in (root / name / '__pycache__', root / name):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()


def _sync_folders(root: pathlib.Path, paths: ty.Iterable[str]) -> None:
    for folder in {(root / path).parent for path in paths}:
        if folder.is_dir():
            _sync(folder)


def _sync(folder: pathlib.Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _uninterrupted() -> ty.Iterator[None]:
    """Hold back the signals that can wait while Nova is half changed."""
    before = signal.pthread_sigmask(
        signal.SIG_BLOCK,
        {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
