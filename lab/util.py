# SPDX-License-Identifier: Apache-2.0

"""Commands, waits and stamps, with nothing but the standard library."""

from collections import abc
import contextlib
import fcntl
import hashlib
import os
import pathlib
import shlex
import shutil
import subprocess
import sys
import time
import typing as ty

from vifguard import errors

# Handed down to the part of a command that runs inside the lab.
STARTED = float(os.environ.get('VIFGUARD_LAB_STARTED') or time.time())


def say(message: str) -> None:
    sys.stderr.write(f'[{time.time() - STARTED:4.0f} s] {message}\n')
    sys.stderr.flush()


def require(condition: object, failure: str) -> None:
    if not condition:
        raise errors.Error(failure)


def tail(text: str, lines: int = 20) -> str:
    return '\n'.join(text.splitlines()[-lines:])


def run(*command: object, **options: ty.Any) -> str:
    """Return a command's output, or raise with the end of it."""
    argv = [str(word) for word in command]
    if 'input' not in options:
        options['stdin'] = subprocess.DEVNULL
    try:
        done = subprocess.run(
            argv, capture_output=True, text=True, errors='replace', **options)
    except FileNotFoundError:
        raise errors.Error(f'the lab needs the program {argv[0]}')
    if done.returncode:
        raise errors.Error(
            f'{shlex.join(argv)} failed:\n{tail(done.stdout + done.stderr)}')
    return str(done.stdout)


def poll(
    condition: abc.Callable[[], object], seconds: float, pause: float = 0.25,
) -> bool:
    """Return whether the condition came to hold in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def wait(
    what: str, condition: abc.Callable[[], object], seconds: float = 120,
    pause: float = 0.25,
) -> None:
    if not poll(condition, seconds, pause):
        raise errors.Error(f'waited {seconds:.0f} s in vain for {what}')


def digest(*parts: object) -> str:
    """Name a list of values. A path stands for its file's content."""
    total = hashlib.sha256()
    for part in parts:
        is_file = isinstance(part, pathlib.Path)
        total.update(
            ty.cast(pathlib.Path, part).read_bytes() if is_file
            else repr(part).encode())
    return total.hexdigest()[:12]


def stamp_of(folder: pathlib.Path) -> str:
    """Return what a finished folder was built from, or ''."""
    stamp = folder / '.stamp'
    return stamp.read_text() if stamp.exists() else ''


@contextlib.contextmanager
def building(folder: pathlib.Path, stamp: str) -> abc.Iterator[None]:
    """Empty a folder, and stamp it only if the block gets to its end."""
    if folder.exists():
        (folder / '.stamp').unlink(missing_ok=True)
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    yield
    (folder / '.stamp').write_text(stamp)


@contextlib.contextmanager
def locked(file: pathlib.Path) -> abc.Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open('w') as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f'waiting for another lab command, which holds {file}')
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def write(file: pathlib.Path, text: str) -> None:
    """Replace a file in one step."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f'.{file.name}.new')
    draft.write_text(text)
    draft.replace(file)
