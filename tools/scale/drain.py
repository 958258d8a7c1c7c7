# SPDX-License-Identifier: Apache-2.0

"""Have the collector find missing ports, get their approval, and remove them.

    python -m tools.scale.drain RESULT_FILE RECORDS MISSING

Its threads and its files are real. The database, Neutron and the hypervisor
answer at once, so that their cost, which is the same for each port, does not
hide the collector's own.
"""

# First, as it chooses between eventlet and threads.
import nova.tests.functional.interfaces  # noqa: F401

import json
import pathlib
import sys
import time
import typing as ty
from unittest import mock
import uuid

import fixtures

from nova.compute.interfaces import hooks
from nova.network import model as network_model
from nova import objects
from nova import test
from nova.tests.unit import fake_network_cache_model
from nova.virt import vif_records
from tools import workers

PORTS_PER_SERVER = 5
TIMEOUT = 600


class Hypervisor:
    """Its guests have no NICs left, so one visit finishes a port."""

    def __init__(self, servers: ty.Iterable[str]) -> None:
        self.servers = list(servers)
        self.unplugged: ty.Set[str] = set()

    def list_instance_uuids(self) -> ty.List[str]:
        return self.servers

    def has_guest(self, instance_uuid: str) -> bool:
        return True

    def register_vif_listener(self, listener: hooks.InterfaceHooks) -> None:
        self.listener = listener

    def unplug_leftover_vif(self, instance: objects.Instance,
                            vif: network_model.VIF) -> None:
        self.unplugged.add(vif['id'])
        self.listener.unplugged(instance.uuid, vif)

    def __getattr__(self, name: str) -> ty.Callable[..., None]:
        return lambda *arguments: None


def _load_instance(context: object, instance_uuid: str,
                   expected_attrs: object) -> objects.Instance:
    # A real read lets the other thread run.
    time.sleep(0.0001)
    return objects.Instance(
        context, uuid=instance_uuid, host='host', vm_state='active',
        task_state=None, display_name='server', project_id='project',
        info_cache=None, pci_requests=None, device_metadata=None,
        pci_devices=objects.PciDeviceList())


class Drain(test.NoDBTestCase):

    records = missing = 0
    figures: ty.Dict[str, float] = {}

    def _stub_services(self, living: ty.Mapping[str, str]) -> None:
        """:param living: the server of each port that Neutron has"""
        def among(ports: object, ids: ty.Iterable[str]) -> ty.Dict[str, dict]:
            return {
                port_id: {'device_id': living[port_id],
                          'created_at': '2020-01-01T00:00:00Z'}
                for port_id in ids if port_id in living}

        self.stub_out('nova.network.port_presence.Ports.among', among)
        self.stub_out('nova.network.port_presence.Ports.exists',
                      lambda ports, port_id: port_id in living)
        self.stub_out('nova.objects.Instance.get_by_uuid',
                      staticmethod(_load_instance))
        self.stub_out('nova.objects.VirtualInterfaceList.get_by_instance_uuid',
                      staticmethod(lambda context, instance_uuid: []))

    def _count_writes(self) -> None:
        real = pathlib.Path.write_text
        self.written = 0

        def write_text(path: pathlib.Path, text: str, **how: str) -> int:
            self.written += len(text)
            return real(path, text, **how)

        self.useFixture(
            fixtures.MockPatchObject(pathlib.Path, 'write_text', write_text))

    def _wait(self, is_done: ty.Callable[[dict], bool]) -> None:
        """Wait for a status, reading each one only once."""
        path = vif_records.directory('host') / 'status.json'
        deadline, last = time.monotonic() + TIMEOUT, None
        while time.monotonic() < deadline:
            time.sleep(0.5)
            changed_at = path.stat().st_mtime_ns if path.exists() else None
            if changed_at != last and is_done(json.loads(path.read_text())):
                return
            last = changed_at
        self.fail('The collector did not finish')

    def play(self) -> None:
        self.flags(state_path=self.useFixture(fixtures.TempDir()).path)
        folder = vif_records.directory('host')
        servers = {}
        for number in range(self.records):
            if number % PORTS_PER_SERVER == 0:
                server = str(uuid.uuid4())
            port_id = str(uuid.uuid4())
            servers[port_id] = server
            vif = fake_network_cache_model.new_vif(
                {'id': port_id, 'type': 'ovs'})
            (folder / server).mkdir(parents=True, exist_ok=True)
            (folder / server / f'{port_id}.json').write_text(
                json.dumps({'version': 1, 'vif': vif}))
        gone = list(servers)[::self.records // self.missing]
        self._stub_services({port_id: servers[port_id]
                             for port_id in servers.keys() - set(gone)})
        self._count_writes()
        hypervisor = Hypervisor(set(servers.values()))
        interfaces = hooks.InterfaceHooks(
            'host', hypervisor, mock.Mock(), mock.Mock(), mock.Mock())
        self.addCleanup(interfaces.stop)
        self.flags(periodic_enable=True)

        began = time.process_time()
        interfaces.init_host()
        interfaces.start()
        self._wait(lambda status: len(gone) == sum(
            port['cause'] == 'unproven' for port in status['pending']))
        (folder / 'approve.json').write_bytes(
            json.dumps({'version': 1, 'deleted': gone}).encode())
        interfaces.wake()
        self._wait(lambda status: not status['pending'])
        self.figures['CPU seconds'] = time.process_time() - began
        self.figures['Kilobytes written'] = (
            self.written + (folder / 'ledger.jsonl').stat().st_size) / 1000
        self.assertEqual(set(gone), hypervisor.unplugged)


def main(result_file: str, records: str, missing: str) -> int:
    Drain.records, Drain.missing = int(records), int(missing)
    status = workers.run(Drain('play'))
    pathlib.Path(result_file).write_text(json.dumps(Drain.figures))
    return status


if __name__ == '__main__':
    arguments, sys.argv[1:] = sys.argv[1:], []
    sys.exit(main(*arguments))
