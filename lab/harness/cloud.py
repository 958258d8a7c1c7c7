# Licensed under the Apache License, Version 2.0 (the "License"); you may
# not use this file except in compliance with the License. You may obtain
# a copy of the License at
#
#      http://www.apache.org/licenses/LICENSE-2.0
#
# Unless required by applicable law or agreed to in writing, software
# distributed under the License is distributed on an "AS IS" BASIS, WITHOUT
# WARRANTIES OR CONDITIONS OF ANY KIND, either express or implied. See the
# License for the specific language governing permissions and limitations
# under the License.

"""Use the lab's cloud as the project member "demo"."""

from collections import abc
import contextlib
import subprocess
import typing as ty
import uuid

from lab.harness import traces
from lab.runtime import seed
from lab.runtime import services
from lab import util
from vifguard import errors


def address(port: ty.Any) -> str:
    return str(port.fixed_ips[0]['ip_address'])


def answers_ping(port: ty.Any, seconds: int = 60) -> bool:
    # Rarely, a tap stays down that Open vSwitch opened while libvirt made it.
    subprocess.run(
        ['ip', 'link', 'set', traces.tap(port), 'up'], capture_output=True)
    return util.poll(lambda: subprocess.run(
        ['ping', '-c1', '-W1', address(port)], capture_output=True,
    ).returncode == 0, seconds)


def works(server: str, port: ty.Any) -> bool:
    """Tell whether a port has its NIC and its accounts, and passes traffic."""
    return answers_ping(port) and traces.HEALTHY <= set(
        traces.left(server, port))


def remove_ovs_port(port: ty.Any) -> None:
    """Clear what stock Nova leaves even after the server has gone."""
    util.run('ovs-vsctl', '--if-exists', 'del-port', traces.tap(port))


def reopen_tap(port: ty.Any) -> None:
    """Make Open vSwitch use a tap that libvirt has made anew.

    Rescue and resume replace the tap and keep the OVS port. The userspace
    datapath then listens on the old device until the port's type changes.
    """
    for kind in ('patch', '""'):
        util.run(
            'ovs-vsctl', 'set', 'interface', traces.tap(port), f'type={kind}')


def wait_for_event(port_id: str) -> None:
    """Return once nova-api has passed on Neutron's news of a deletion."""
    api, = services.named('nova-api')
    event = f'Creating event network-vif-deleted:{port_id}'
    util.wait(repr(event), lambda: event in api.output(), 30)


class Cloud:
    def __init__(self) -> None:
        self.member = seed.connect('demo')
        self.admin = seed.connect()
        self.network = self.member.network.find_network('private').id

    def ports(self, **filters: str) -> list[ty.Any]:
        return list(
            self.member.network.ports(network_id=self.network, **filters))

    def create_port(self, **fields: str) -> ty.Any:
        return self.member.network.create_port(
            network_id=self.network, **fields)

    def delete_port(self, port: ty.Any) -> None:
        # Neutron's default policy lets no member delete an attached port.
        self.admin.network.delete_port(port.id)

    def disown_port(self, port: ty.Any) -> None:
        """Make Neutron forget the server, so that a delete sends no event."""
        self.member.network.put(
            f'/ports/{port.id}', raise_exc=True,
            json={'port': {'device_id': '', 'device_owner': ''}})

    def create_server(self, name: str) -> str:
        return str(self.member.compute.create_server(
            name=name, flavor_id='1', networks=[{'uuid': self.network}],
            image_id=self.member.image.find_image('guest').id).id)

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

    def attach(self, server: str, port: ty.Any = None) -> int:
        """Attach a port, or else the network. Return the HTTP status."""
        what = {'port_id': port.id} if port else {'net_id': self.network}
        # Only a tagged NIC gets device metadata.
        tagged = {**what, 'tag': uuid.uuid4().hex}
        return int(self.member.compute.post(
            f'/servers/{server}/os-interface', microversion='2.49',
            json={'interfaceAttachment': tagged}).status_code)

    def detach(self, server: str, port: ty.Any) -> None:
        self.member.compute.delete(
            f'/servers/{server}/os-interface/{port.id}', raise_exc=True)
