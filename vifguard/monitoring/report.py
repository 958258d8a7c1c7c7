# SPDX-License-Identifier: Apache-2.0

"""What vifguard status says of Nova's files and of the running service."""

import argparse
import collections
import dataclasses
import json
import typing as ty

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import folder
from vifguard.monitoring import service as services
from vifguard.monitoring import status_file
from vifguard.patching import manifest

VERSION = 1
PATCHED, UNPATCHED, OUTDATED, ERROR = (
    'patched', 'unpatched', 'outdated', 'error')
_RESTART = "nova-compute started before Nova's files last changed. Restart it."


@dataclasses.dataclass(frozen=True)
class Files:
    """Whether Nova's files on disk have the fix."""

    state: str
    message: str
    part: ty.Optional[str] = None
    nova: ty.Optional[str] = None
    root: ty.Optional[str] = None
    #: When a file of the fix that services run was last written.
    changed_at: ty.Optional[float] = None

    def changed_since(self, moment: float) -> bool:
        return self.changed_at is not None and self.changed_at > moment


def service_beside(files: Files, args: argparse.Namespace) -> services.Service:
    """Examine the service, and compare what it runs with the files."""
    try:
        service = services.examine(folder.find(args, args.nova))
    except errors.Error as error:
        service = services.Service(
            services.UNKNOWN,
            f'Cannot tell what nova-compute is running. {error}')
    if service.alive and service.status:
        # Only a full install writes a status. So if the files are now stock or
        # stable, or newer than the service, it is running older code.
        is_outdated = files.part != manifest.FULL or files.changed_since(
            service.status.started_at)
        if is_outdated and files.state != ERROR:
            return dataclasses.replace(
                service, state=services.NEEDS_RESTART, message=_RESTART)
    elif files.part == manifest.STABLE:
        return _service_from_process(files)
    return service


def _service_from_process(files: Files) -> services.Service:
    """The stable part keeps no status, so ask when the process started."""
    # Imported late, so that apply works without psutil.
    from vifguard.monitoring import processes

    oldest = processes.oldest()
    if not oldest:
        return services.Service(services.UNKNOWN, (
            'No nova-compute process is visible from here, and the stable '
            'part keeps no status. On a compute host, start it, or run this '
            'in its container.'))
    started_at, pid = oldest
    if files.changed_since(started_at):
        return services.Service(services.NEEDS_RESTART, _RESTART)
    return services.Service(services.RUNNING, (
        f'nova-compute is running the stable part (pid {pid}, started '
        f'{services.ago(started_at)}).'))


def as_json(files: Files, service: services.Service, ok: bool) -> str:
    return json.dumps({
        'version': VERSION,
        'ok': ok,
        'files': dataclasses.asdict(files),
        'service': {
            'state': service.state,
            'message': service.message,
            'status': service.document,
        },
    }, indent=2) + '\n'


def as_text(files: Files, service: services.Service) -> str:
    lines = [files.message]
    if files.part or service.alive:
        lines.append(service.message)
    if service.alive and service.status:
        lines += _details(service.status)
    elif files.part == manifest.STABLE:
        lines.append(
            'This install has no collector. "vifguard audit" finds what '
            'deleted ports have left.')
    return ''.join(f'{text.printable(line)}\n' for line in lines)


def _details(status: status_file.Status) -> ty.Iterator[str]:
    sweep, last = status.sweep, status.sweep.last
    if sweep.interval is None:
        yield 'Sweep:       off'
    else:
        limit = 'no limit' if sweep.limit < 0 else f'limit {sweep.limit}'
        held = '; HELD until "vifguard sweep --resume"' if sweep.held else ''
        yield (
            f'Sweep:       {sweep.action} every {sweep.interval:g} s, '
            f'{limit}{held}')
    if last:
        outcome = last.error or text.count(last.ports, 'port')
        yield (
            f'Last sweep:  {services.ago(last.finished_at)}, {last.outcome}: '
            f'{outcome}')
    causes = collections.Counter(each.cause for each in status.pending)
    if causes:
        yield f'Pending:     {_tally(causes)}; see "vifguard pending"'
    else:
        yield 'Pending:     none'
    yield f'Since start: {_tally(status.counters)}'


def _tally(counts: ty.Mapping[str, int]) -> str:
    return ', '.join(f'{name} {number}' for name, number in counts.items())
