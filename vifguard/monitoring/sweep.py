# SPDX-License-Identifier: Apache-2.0

"""What each flag of vifguard sweep does. Each returns what to print."""

import logging
import pathlib
import typing as ty

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import approval
from vifguard.monitoring import folder as state_folder
from vifguard.monitoring import service as services
from vifguard.monitoring import status_file

LOG = logging.getLogger(__name__)

_SOON = 'within about 10 s'


def _sweeping_status(folder: pathlib.Path) -> status_file.Status:
    """Return the status, or fail unless nova-compute runs and sweeps."""
    service = services.examine(folder)
    if not (service.alive and service.status):
        raise errors.Error(service.refusal)
    if service.status.sweep.interval is None:
        raise errors.Error(
            'No sweep runs on this host. It needs the libvirt driver, and '
            'neither [compute] orphaned_interface_action nor '
            'orphaned_interface_interval may turn it off.')
    return service.status


def _warn_unless_running(folder: pathlib.Path) -> None:
    """Warn if no running nova-compute reads this folder.

    That is no error, since a hold may precede the service's start. But it may
    mean that the folder is the wrong one, where a hold has no effect.
    """
    try:
        service = services.examine(folder)
    except errors.Error as error:
        LOG.warning('%s', error)
        return
    if service.state == services.ABSENT:
        LOG.warning(
            'nova-compute has not used %s yet. If its state_path or host '
            'differ, name its configuration with --config-file. %s', folder,
            state_folder.NEEDS_COLLECTOR)
    elif not service.alive:
        LOG.warning('%s', service.refusal)


def _is_held(folder: pathlib.Path) -> bool:
    # Not the status file, which may lag behind by some seconds.
    return (folder / state_folder.HOLD).exists()


def now(folder: pathlib.Path) -> str:
    _sweeping_status(folder)
    state_folder.signal(folder, state_folder.SWEEP_NOW)
    if _is_held(folder):
        return f'A sweep starts {_SOON}. It is held, so it will only look.'
    return f'A sweep starts {_SOON}.'


def hold(folder: pathlib.Path) -> str:
    state_folder.create(folder)
    _warn_unless_running(folder)
    state_folder.signal(folder, state_folder.HOLD)
    return (
        'The sweep is held until "vifguard sweep --resume", even across a '
        'restart.')


def resume(folder: pathlib.Path) -> str:
    try:
        (folder / state_folder.HOLD).unlink()
    except FileNotFoundError:
        if not status_file.path(folder).exists():
            raise errors.Error(services.examine(folder).refusal)
        _warn_unless_running(folder)
        return 'The sweep was not held.'
    return 'The sweep is no longer held.'


def _obstacle(
    folder: pathlib.Path, status: status_file.Status, names_ports: bool,
) -> ty.Optional[str]:
    """Say why an approval would do nothing now, if that is so."""
    if _is_held(folder):
        return (
            'The sweep is held, so an approval would have no effect. Run '
            '"vifguard sweep --resume" first.')
    if names_ports and status.sweep.action == 'log':
        return (
            'The sweep only logs, so an approval would have no effect. Set '
            '[compute] orphaned_interface_action to reap, and restart '
            'nova-compute.')
    return None


def approve(folder: pathlib.Path, ids: ty.List[str], dry_run: bool) -> str:
    status = _sweeping_status(folder)
    if obstacle := _obstacle(folder, status, names_ports=bool(ids)):
        if not dry_run:
            raise errors.Error(obstacle)
        LOG.warning('%s', obstacle)

    if ids:
        ports = approval.named(status.pending, ids)
        if not ports:
            return 'No port awaits approval among those named.'
    else:
        ports = approval.over_the_limit(status.pending)
        if not ports:
            return (
                'No port awaits approval for the limit. To approve an '
                'unproven port, name it.')

    count = text.count(len(ports), 'port')
    if dry_run:
        lines = [f'Would approve the clean-up of {count}.']
    else:
        approval.leave(folder, ports, as_proof=bool(ids))
        lines = [f'Approved the clean-up of {count}. A sweep starts {_SOON}.']
    for port in ports:
        lines += approval.describe(port)
    return '\n'.join(lines)
