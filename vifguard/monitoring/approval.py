# SPDX-License-Identifier: Apache-2.0

"""Choose the ports to approve, and write approve.json for nova-compute."""

import dataclasses
import fcntl
import json
import logging
import os
import pathlib
import sys
import typing as ty

from vifguard.audit import text
from vifguard import errors
from vifguard.monitoring import causes
from vifguard.monitoring import decoding
from vifguard.monitoring import folder as state_folder
from vifguard.monitoring import status_file

LOG = logging.getLogger(__name__)

Cause = status_file.Cause
Leftover = status_file.Leftover

#: nova-compute ignores a larger file. A port takes 40 bytes.
MAX_SIZE = 1024 * 1024
# The causes that an approval can end. OPERATOR_HOLD is one because, after
# "sweep --resume", status.json keeps that cause for some seconds.
_APPROVABLE_CAUSES = (Cause.UNPROVEN, Cause.LIMIT, Cause.OPERATOR_HOLD)
_LOSSES: ty.Dict[str, str] = {
    Leftover.CACHE: "its entry in Nova's network cache",
    Leftover.NIC: 'its NIC in the guest',
    Leftover.PLUG: 'its plug on the host',
    Leftover.METADATA: 'its device metadata',
    Leftover.ROW: 'its database row',
    Leftover.VF: 'its PCI device',
    Leftover.ALLOCATION: 'its Placement allocation',
    Leftover.ACCELERATOR: 'its accelerator request',
}

Ports = ty.List[status_file.Pending]


@dataclasses.dataclass
class _Approval:
    """The content of approve.json."""

    #: These have a proof, and may go although the limit is exceeded.
    ports: ty.List[str] = dataclasses.field(default_factory=list)
    #: The operator knows these to be deleted.
    deleted: ty.List[str] = dataclasses.field(default_factory=list)


def _ids_from_stdin() -> ty.List[str]:
    content = sys.stdin.buffer.read(MAX_SIZE + 1)
    if len(content) > MAX_SIZE:
        raise errors.Error('Standard input is over the limit of 1 MiB.')
    return [
        word for line in content.decode('utf-8-sig', 'replace').splitlines()
        for word in line.partition('#')[0].split()]


def named(pending: Ports, arguments: ty.Sequence[str]) -> Ports:
    """Return those of the named ports that await an approval.

    :param arguments: port ids, and "-" for those on standard input.
    """
    ids = set(arguments) - {'-'}
    if '-' in arguments:
        ids.update(_ids_from_stdin())
    unknown = sorted(ids - {port.port for port in pending})
    if unknown:
        others = f' and {len(unknown) - 1} more' if len(unknown) > 1 else ''
        raise errors.Error(
            f'Not pending on this host: {text.cause(unknown[0])}{others}. '
            f'Nothing was approved. Take the ids from "vifguard pending -f '
            f'value -c port".')
    ports = [port for port in pending if port.port in ids]
    for port in ports:
        if port.cause not in _APPROVABLE_CAUSES:
            LOG.warning(text.printable(
                f'Passing over {port.port}: no approval helps with the cause '
                f'{port.cause}. {causes.remedy(port)}'))
    return [port for port in ports if port.cause in _APPROVABLE_CAUSES]


def over_the_limit(pending: Ports) -> Ports:
    """Return the ports that orphaned_interface_limit holds back."""
    return [port for port in pending if port.cause == Cause.LIMIT]


def describe(port: status_file.Pending) -> ty.Iterator[str]:
    """Say whose a port is, and what it will lose."""
    name = f' ({port.server_name})' if port.server_name else ''
    yield text.printable(f'  {port.port} of server {port.server}{name}')
    addresses = [port.mac, *port.addresses] if port.mac else port.addresses
    if addresses:
        yield text.printable('    ' + ' '.join(addresses))
    losses = ', '.join(_LOSSES.get(each, each) for each in port.holds)
    yield text.printable(f'    loses {losses or "whatever is left of it"}')


def _unread_approval(folder: pathlib.Path) -> _Approval:
    """Return an earlier approval that nova-compute has yet to take."""
    content = state_folder.read(folder / state_folder.APPROVAL, MAX_SIZE)
    try:
        return decoding.decode(_Approval, json.loads(content or b'{}'))
    except decoding.DAMAGE:
        return _Approval()  # nova-compute would ignore it.


def leave(folder: pathlib.Path, ports: Ports, as_proof: bool) -> None:
    """Add the ports to approve.json, for nova-compute's next sweep.

    :param as_proof: declare them deleted, besides lifting the limit for them.
    """
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Without the lock, two commands could both read approve.json, and the
        # second to write would drop the ports that the first had added.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        approval = _unread_approval(folder)
        approval.ports += [port.port for port in over_the_limit(ports)]
        if as_proof:
            approval.deleted += [port.port for port in ports]
        lists = {
            key: sorted(set(ids))
            for key, ids in dataclasses.asdict(approval).items() if ids}
        if len(state_folder.encode(**lists)) > MAX_SIZE:
            raise errors.Error(
                'The approval is over the limit of 1 MiB, so nothing was '
                'approved. Name at most 10,000 ports at a time.')
        state_folder.request(folder, state_folder.APPROVAL, **lists)
    finally:
        os.close(descriptor)
