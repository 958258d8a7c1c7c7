# SPDX-License-Identifier: Apache-2.0

"""Another project on the first ML2/OVS host, and who can hear its network."""

from collections import abc
import contextlib
import socket
import typing as ty
import uuid

from lab.harness import traces
from lab.runtime import hosts
from lab.runtime import seed
from lab import util

_ALL_PROTOCOLS = 3
_EXPERIMENTAL_ETHERTYPE = b'\x88\xb5'


def _packet_socket(device: str) -> socket.socket:
    wire = socket.socket(
        socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ALL_PROTOCOLS))
    try:
        wire.bind((device, 0))
    except OSError:
        wire.close()
        raise
    wire.setblocking(False)
    return wire


def _has_heard(wire: socket.socket, mark: bytes) -> bool:
    # The error says that there are no more frames, or that the device is down.
    with contextlib.suppress(OSError):
        while mark not in wire.recv(2048):
            pass
        return True
    return False


class Neighbour:
    """A network with two ports, of which one broadcasts."""

    def __init__(self, sender: ty.Any, peer: ty.Any) -> None:
        self._sender, self._peer = sender, peer

    def _broadcast(self) -> bytes:
        """Return a frame's mark once the network's other port has heard it."""
        mark = uuid.uuid4().bytes
        source = bytes.fromhex(self._sender.mac_address.replace(':', ''))
        frame = b'\xff' * 6 + source + _EXPERIMENTAL_ETHERTYPE + mark * 4
        with _packet_socket(self._sender.name) as sender, (
                _packet_socket(self._peer.name)) as peer:
            util.wait("the network's own port to hear it", lambda: (
                sender.send(frame) and _has_heard(peer, mark)), 30)
        return mark

    def is_heard_by(self, port: ty.Any) -> bool:
        """Tell whether a broadcast on the network reaches a port's tap."""
        try:
            tap = _packet_socket(traces.tap(port))
        except OSError:
            if traces.has_tap(port):
                raise
            return False
        with tap:
            mark = self._broadcast()
            # The switch has done with one frame when the next has arrived.
            self._broadcast()
            return _has_heard(tap, mark)


@contextlib.contextmanager
def _plugged(
    neutron: ty.Any, network: ty.Any, name: str,
) -> abc.Iterator[ty.Any]:
    port = neutron.create_port(
        name=name, network_id=network.id, project_id=network.project_id,
        device_owner='lab', binding_host_id=hosts.FIRST.name,
        is_port_security_enabled=False)
    try:
        seed.plug(port)
        util.wait('the agent to wire the port', lambda: (
            neutron.get_port(port.id).status == 'ACTIVE'), pause=1)
        yield port
    finally:
        util.run('ovs-vsctl', '--if-exists', 'del-port', name)
        neutron.delete_port(port)


@contextlib.contextmanager
def created(admin: ty.Any) -> abc.Iterator[Neighbour]:
    with contextlib.ExitStack() as undo:
        project = admin.identity.create_project(
            name=uuid.uuid4().hex, domain_id='default')
        undo.callback(admin.identity.delete_project, project)
        network = admin.network.create_network(project_id=project.id)
        undo.callback(admin.network.delete_network, network)
        sender, peer = (
            undo.enter_context(_plugged(admin.network, network, name))
            for name in ('sender', 'peer'))
        yield Neighbour(sender, peer)
