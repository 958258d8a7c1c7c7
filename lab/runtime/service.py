# SPDX-License-Identifier: Apache-2.0

"""One daemon of the lab: start it, watch it, stop it."""

from collections import abc
import contextlib
import dataclasses
import json
import os
import pathlib
import shutil
import signal
import subprocess
import typing as ty

from lab import paths
from lab.runtime import namespace
from lab import util
from vifguard import errors

_START_SECONDS = 600
_STOP_SECONDS = 10


def _birth(pid: int) -> ty.Optional[str]:
    """Return when a live process began, which tells it from a namesake."""
    try:
        stat = pathlib.Path(f'/proc/{pid}/stat').read_text()
    except OSError:
        return None
    fields = stat.rpartition(')')[2].split()
    return None if fields[0] == 'Z' else fields[19]


@dataclasses.dataclass
class Service:
    name: str
    command: abc.Sequence[object]
    ready: abc.Callable[['Service'], bool]
    env: dict[str, str] = dataclasses.field(default_factory=dict)
    # Files and values. When one changes, start() replaces the process.
    inputs: abc.Sequence[object] = ()

    @property
    def log(self) -> pathlib.Path:
        return paths.LOG / f'{self.name}.log'

    @property
    def _file(self) -> pathlib.Path:
        return paths.RUN / 'services' / self.name

    def _record(self) -> dict[str, ty.Any]:
        if not self._file.exists():
            return {}
        return dict(json.loads(self._file.read_text()))

    def pid(self) -> ty.Optional[int]:
        record = self._record()
        birth = _birth(record['pid']) if record else None
        return record['pid'] if birth and birth == record['birth'] else None

    def output(self) -> str:
        """Return what the service has logged since it last started."""
        with self.log.open('rb') as log:
            log.seek(self._record().get('offset', 0))
            return log.read().decode(errors='replace')

    def start(self) -> None:
        """Start the service, unless it is already running as described."""
        argv = [str(word) for word in self.command]
        stamp = util.digest(argv, self.env, *self.inputs)
        if self.pid() and self._record()['stamp'] == stamp:
            return
        if self.pid():
            util.say(f'restarting {self.name}')
        self.stop()
        # Neutron elects its first worker with a temporary file that is named
        # after a process number, and never removes it.
        scratch = paths.RUN / 'tmp' / self.name
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        env = {**namespace.environment(), 'TMPDIR': str(scratch), **self.env}
        with self.log.open('ab') as log:
            offset = log.tell()
            try:
                pid = subprocess.Popen(
                    argv, env=env, cwd='/', stdin=subprocess.DEVNULL,
                    stdout=log, stderr=log, start_new_session=True).pid
            except OSError as error:
                raise errors.Error(f'{self.name} cannot start: {error}')
        util.write(self._file, json.dumps({
            'pid': pid, 'birth': _birth(pid), 'stamp': stamp, 'offset': offset,
        }))

    def wait(self) -> None:
        """Return once the service is ready for work."""
        settled = util.poll(
            lambda: not self.pid() or self.ready(self), _START_SECONDS)
        if not (settled and self.pid()):
            what = 'exited' if settled else 'did not become ready'
            raise errors.Error(
                f'{self.name} {what}. The end of {self.log}:\n'
                f'{util.tail(self.output())}')

    def send(self, number: signal.Signals) -> None:
        if pid := self.pid():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self) -> None:
        self.send(signal.SIGTERM)
        util.poll(lambda: not self.pid(), _STOP_SECONDS, 0.1)
        self.kill()

    def kill(self) -> None:
        """End the service and its workers without warning. Guests stay up."""
        record = self._record()
        # A group's number is not reused while any of its members lives.
        if record and _birth(record['pid']) in (None, record['birth']):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(record['pid'], signal.SIGKILL)
        util.wait(f'{self.name} to end', lambda: not self.pid(), 30, 0.05)
        self._file.unlink(missing_ok=True)
