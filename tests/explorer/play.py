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

"""One scenario, with its threads in the scheduler's hands.

Each thread does what nova-api would, which is to load the server, and then
calls the compute manager.
"""

import functools
import itertools
from unittest import mock

import fixtures
from oslo_concurrency import lockutils

from nova import objects
from tests.explorer import points
from tests.explorer import scenarios
from tests.explorer import scheduler


class Play:

    def __init__(self, cloud, scenario):
        self.cloud = cloud
        self.work, self.event, self.others = scenarios.parse(scenario)
        self.scheduler = scheduler.Scheduler()
        self.ports = {}
        # For each event, whether the server that came with it had X cached.
        self.events_saw_port = []
        # Whether X was deleted while it was not bound, which sends no event.
        self.was_free = False
        self._add_ports()
        self._points = cloud.useFixture(points.PointsFixture(
            self.scheduler, cloud.neutron, self._name_ports))

    def _add_ports(self):
        cloud = self.cloud
        # Nova sorts ports by id, so the same ids give the same schedule.
        ids = ('%08d-0000-4000-8000-000000000000' % (11111111 * number)
               for number in itertools.count(1))
        self.ports['K'] = cloud.neighbour
        if scenarios.RESOURCES in self.others:
            for name, amount in scenarios.BANDWIDTH.items():
                self.ports[name] = cloud.qos_port(
                    amount, id=next(ids), **cloud.sriov())
            cloud.attach_now(self.ports['K'])
        else:
            for name in 'Y' if self.work == 'network' else 'XY':
                self.ports[name] = cloud.neutron.add_port(id=next(ids))
        if self.work in ('detach', 'rest'):
            cloud.attach_now(self.ports['X'])
        if self.work == 'network':
            add_port = cloud.neutron.add_port
            cloud.neutron.add_port = lambda **fields: self.ports.setdefault(
                'X', add_port(id=next(ids), **fields))

    def _name_ports(self, text):
        return [name for name, port in self.ports.items()
                if port['id'] in text or port['mac_address'] in text]

    def start(self):
        spawn = self.scheduler.spawn
        loads = 'nova-api loads the server'
        if self.work == 'detach':
            spawn('detach', loads, self._detach)
        elif self.work != 'rest':
            spawn('attach', loads, functools.partial(self._attach, 'X'))
        spawn('user', 'deletes X', self._delete, lambda: 'X' in self.ports)
        for count in range({'late': 1, 'twice': 2}.get(self.event, 0)):
            spawn('event', loads, self._send_event, lambda count=count: (
                self.cloud.neutron.events and
                len(self.events_saw_port) >= count))
        if 'refresh' in self.others:
            spawn('refresh', 'loads the server', self._refresh)
        if 'changed' in self.others:
            spawn('changed', loads, self._send_change,
                  lambda: 'X' in self.ports)
        if 'sweep' in self.others:
            spawn('sweep', 'starts', self.sweep_twice)
        if 'second' in self.others:
            spawn('second', loads, functools.partial(self._attach, 'Y'))

    def run(self, choose):
        self.scheduler.run(choose, self._crash)

    def _reach_host(self, *fields):
        instance = self.cloud.load(*fields)
        self.scheduler.running.on_host = True
        return instance

    def _attach(self, name):
        self.cloud.attach_now(self.ports.get(name), self._reach_host())

    def _detach(self):
        self.cloud.manager.detach_interface(
            self.cloud.user, instance=self._reach_host('device_metadata'),
            port_id=self.ports['X']['id'])

    def _delete(self):
        neutron = self.cloud.neutron
        # A failed attach deletes the port that it made.
        if port := neutron._ports.get(self.ports['X']['id']):
            neutron.delete_port(port['id'])
        self.was_free = not neutron.events
        if self.event == 'prompt' and neutron.events:
            self._send_event()

    def _send_event(self):
        port_id, instance = self.ports['X']['id'], self.cloud.load()
        self.events_saw_port.append(
            any(vif['id'] == port_id for vif in instance.get_network_info()))
        if self.event != 'prompt':
            self.scheduler.point('handles network-vif-deleted')
        self.scheduler.running.on_host = True
        self.cloud.notify('network-vif-deleted', port_id, instance)

    def _send_change(self):
        self.cloud.notify(
            'network-changed', self.ports['X']['id'], self._reach_host())

    def _refresh(self):
        self.cloud.manager.network_api.get_instance_nw_info(
            self.cloud.ctxt, self._reach_host(), force_refresh=True)

    def sweep_twice(self):
        self.scheduler.running.on_host = True
        for task in 'orphaned_interfaces', 'orphaned_interfaces', 'teardown':
            self.cloud.start_periodic(task)

    @functools.cached_property
    def traces(self):
        """Where each port is at the end, from one load of the server."""
        servers = [objects.Instance.get_by_uuid(
            self.cloud.ctxt, self.cloud.server['id'], expected_attrs=[
                'info_cache', 'device_metadata', 'pci_requests'])]
        with mock.patch.object(objects.InstanceList, 'get_by_filters',
                               lambda *args, **kwargs: servers):
            return {name: self.cloud.traces(port)
                    for name, port in self.ports.items()}

    def _crash(self):
        self._points.held_locks = set()
        lockutils._fair_locks = lockutils.FairLocks()
        self.cloud.kill_host()
        # The new service's first teardowns are the scheduler's too.
        with fixtures.Timeout(scheduler.STUCK_SECONDS, gentle=False), (
                mock.patch('futurist.ThreadPoolExecutor.submit',
                           lambda _, *job: self._points.spawn(*job))):
            self.cloud.start_host('host1')
