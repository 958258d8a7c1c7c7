# SPDX-License-Identifier: Apache-2.0

"""Use the lab's cloud as the project member "demo"."""

from collections import abc
import contextlib
import subprocess
import typing as ty
import uuid

from lab.harness import database
from lab.harness import traces
from lab.runtime import hosts
from lab.runtime import lost_events
from lab.runtime import seed
from lab.runtime import services
from lab import settings
from lab import util
from vifguard import errors


def address(port: ty.Any) -> str:
    return str(port.fixed_ips[0]['ip_address'])


def answers_ping(port: ty.Any, seconds: int = 60) -> bool:
    return util.poll(lambda: subprocess.run(
        ['ping', '-c1', '-W1', address(port)], capture_output=True,
    ).returncode == 0, seconds)


def works(server: str, port: ty.Any) -> bool:
    """Tell whether a port has its NIC and its accounts, and passes traffic."""
    return answers_ping(port) and traces.HEALTHY <= set(
        traces.left(server, port))


@contextlib.contextmanager
def pinging(port: ty.Any) -> abc.Iterator[None]:
    with subprocess.Popen(
        ['ping', '-w900', address(port)], stdout=subprocess.DEVNULL,
    ) as ping:
        try:
            yield
        finally:
            ping.kill()


def remove_plug(port: ty.Any) -> None:
    """Clear what stock Nova leaves even after the server has gone."""
    for host in settings.load().hosts:
        for name in traces.ovs_ports(port, host):
            host.run('ovs-vsctl', '--if-exists', 'del-port', name)
        if traces.has_tap(port, host):
            host.run('ip', 'link', 'delete', traces.tap(port))


def reopen_tap(port: ty.Any, host: hosts.Host = hosts.FIRST) -> None:
    """Make Open vSwitch use a tap that libvirt has made anew.

    On ML2/OVS, rescue and resume replace the tap and keep the OVS port. The
    userspace datapath listens on the old device until the port's type changes.
    """
    if settings.load().backend == 'ovs':
        for kind in ('type=patch', 'type=""'):
            host.run('ovs-vsctl', 'set', 'interface', traces.tap(port), kind)


def _send_event(server: str, **event: str) -> None:
    seed.connect().compute.post(
        '/os-server-external-events', raise_exc=True,
        json={'events': [{'server_uuid': server, **event}]})


def lose_event(port: ty.Any) -> None:
    """See to it that Nova never hears of this port's deletion."""
    util.write(lost_events.FOLDER / port.id, '')


def deliver_event(server: str, port: ty.Any) -> None:
    """Send the lost event of an attached port after all."""
    (lost_events.FOLDER / port.id).unlink()
    _send_event(server, name='network-vif-deleted', tag=port.id)


def refresh_cache(server: str, **event: str) -> None:
    """Ask Nova to list the server's ports again. It does so later."""
    _send_event(server, name='network-changed', **event)


def wait_for_event(port_id: str) -> None:
    """Return once nova-api has passed on, or lost, the news of a deletion."""
    api, = services.named('nova-api')
    event = f' event network-vif-deleted:{port_id}'
    util.wait(repr(event), lambda: any(
        verb + event in api.output() for verb in ('Creating', 'Losing')), 60)


def wait_for_quiet(server: str) -> None:
    """Return once Neutron has sent nothing about a server for two batches."""
    api, = services.named('nova-api')

    def events() -> int:
        return api.output().count(f'for instance {server}')

    def quiet() -> bool:
        before = events()
        return not util.poll(lambda: events() > before, 5)

    util.wait("Neutron's events to end", quiet)


class Cloud:
    def __init__(self) -> None:
        self.member = seed.connect('demo')
        self.admin = seed.connect()
        # Neutron's default policy lets only a service change a binding.
        self.service = seed.connect('neutron', 'service')
        self.network = self.member.network.find_network('private').id

    def ports(self, **filters: str) -> list[ty.Any]:
        return list(
            self.member.network.ports(network_id=self.network, **filters))

    def create_port(self, network: str = '', **fields: str) -> ty.Any:
        """Make a port on a network of this name, or else on "private"."""
        found = network and self.member.network.find_network(network).id
        return self.member.network.create_port(
            network_id=found or self.network, **fields)

    def create_bandwidth_port(self, kbps: int) -> ty.Any:
        """Make a port with a minimum bandwidth, which Placement accounts."""
        neutron, name = self.admin.network, f'at-least-{kbps}'
        policy = neutron.find_qos_policy(name)
        if not policy:
            policy = neutron.create_qos_policy(name=name, is_shared=True)
            neutron.create_qos_minimum_bandwidth_rule(
                policy, min_kbps=kbps, direction='egress')
        return self.create_port('provider', qos_policy_id=policy.id)

    def delete_port(self, port: ty.Any) -> None:
        # Neutron's default policy lets no member delete an attached port.
        self.admin.network.delete_port(port.id)

    def disown_port(self, port: ty.Any) -> None:
        """Make Neutron forget the server, so that a delete sends no event."""
        self.member.network.put(
            f'/ports/{port.id}', raise_exc=True,
            json={'port': {'device_id': '', 'device_owner': ''}})

    def create_server(
        self, name: str, *ports: ty.Any, **fields: object,
    ) -> str:
        """Boot with a port that Nova makes, and then with these."""
        networks = [{'uuid': self.network}, *({'port': p.id} for p in ports)]
        return str(self.member.compute.create_server(
            name=name, flavor_id='1', networks=networks,
            image_id=self.member.image.find_image('guest').id, **fields).id)

    @contextlib.contextmanager
    def servers(self, count: int) -> abc.Iterator[list[str]]:
        """Boot servers, and delete them at the end of the block."""
        with contextlib.ExitStack() as stack:
            made = []
            for number in range(count):
                made.append(self.create_server(f'server-{number}'))
                stack.callback(self.delete_server, made[-1])
            for server in made:
                self.wait_for_guest(server)
            yield made

    def status(self, server: str) -> str:
        """Return the server's status, or its task while it has one."""
        # Polling the API would take a good part of the machine.
        for task in database.query(
            'SELECT task_state FROM instances WHERE uuid = %s AND deleted = 0 '
            'AND task_state IS NOT NULL', server,
        ):
            return str(task)
        answer = self.member.compute.get(f'/servers/{server}')
        if answer.status_code == 404:
            return 'DELETED'
        answer.raise_for_status()
        found = answer.json()['server']
        return str(found['OS-EXT-STS:task_state'] or found['status'])

    def wait_for_status(self, server: str, wanted: str) -> None:
        util.poll(lambda: self.status(server) in (wanted, 'ERROR'), 180, 1)
        if (status := self.status(server)) != wanted:
            raise errors.Error(
                f'server {server} is {status}, not {wanted}: '
                f'see "./run lab logs"')

    def wait_for_guest(self, server: str) -> None:
        self.wait_for_status(server, 'ACTIVE')
        util.wait(
            f'the guest of {server}', lambda: traces.guest_macs(server), 180)

    def begin(self, server: str, action: str, body: object = None) -> None:
        self.member.compute.post(
            f'/servers/{server}/action', json={action: body}, raise_exc=True)

    def act(self, server: str, action: str, status: str) -> None:
        self.begin(server, action)
        self.wait_for_status(server, status)

    def delete_server(self, server: str) -> None:
        self.member.compute.delete_server(server)
        util.wait(
            f'{server} to go', lambda: self.status(server) == 'DELETED',
            pause=1)

    def request_attach(self, server: str, port: ty.Any = None) -> ty.Any:
        """Attach a port, or else the network. Return the HTTP response."""
        what = {'port_id': port.id} if port else {'net_id': self.network}
        # Only a tagged NIC gets device metadata.
        tagged = {**what, 'tag': uuid.uuid4().hex}
        return self.member.compute.post(
            f'/servers/{server}/os-interface', microversion='2.49',
            json={'interfaceAttachment': tagged})

    def attach(self, server: str, port: ty.Any = None) -> int:
        """Do the same, and return only the HTTP status."""
        return int(self.request_attach(server, port).status_code)

    def detach(self, server: str, port: ty.Any) -> None:
        self.member.compute.delete(
            f'/servers/{server}/os-interface/{port.id}', raise_exc=True)
