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

"""Say what is wrong with a cloud, in words that suit any Nova.

Neutron has the truth. A port that it gives to the server should be whole, on
the server's host alone. Of any other port nothing should be left.
"""

import itertools
import pathlib

from lxml import etree

from nova import exception
from nova import objects
from nova.tests.fixtures import interface_traces as t
from nova.tests.functional.interfaces import test_resources
from tests.explorer import threads

ALLOCATION, PCI_CLAIM = 'allocation', 'PCI claims'
OTHER_HOST = "other host's "
ATTACHED, FREE, DELETED = 'attached', 'free', 'deleted'


def _domains(play, host):
    connection = play.cloud.hypervisors.hosts[host]
    return [domain for domain in connection._vms.values()
            if domain.UUIDString() == play.cloud.server['id']]


def _claimed(play, host):
    tracker = play.cloud.find_manager('compute', host).rt.pci_tracker
    return {device.address for device in tracker.pci_devs
            if device.instance_uuid}


def _vf(nic):
    for address in nic.xpath('source/address'):
        return '%s:%s:%s.%s' % tuple(
            address.get(part)[2:]
            for part in ('domain', 'bus', 'slot', 'function'))


def has_tap(play, name):
    """Tell whether this port has a NIC with counters in a running guest."""
    return name in play.ports and any(
        play.ports[name]['id'][:11] in tap
        for host in play.hosts for domain in _domains(play, host)
        for nic in (domain.live.nics if domain.live else ())
        for tap in nic.xpath('target/@dev'))


def passing_harms(play):
    """Yield what is wrong at this moment, though it may be mended later."""
    for host in play.hosts if play.scenario.has_vfs else ():
        for domain in _domains(play, host):
            if domain.live and not {None, *_claimed(play, host)}.issuperset(
                    map(_vf, domain.live.nics)):
                yield 'a VF is free while a guest has it'

    unfinished = play.scheduler.unfinished()
    ready = [actor for actor in unfinished
             if actor.host and actor.point.is_ready()]
    for actor in unfinished:
        if actor.is_job or actor in ready or not actor.host:
            continue
        holders = ready if actor.point.action == threads.WAITS else [
            play.threads.holders.get(play.threads.wanted.get(actor))]
        # Stock Nova holds the cache's lock across calls, and whoever asks
        # for a port's own lock needs that very NIC.
        if (len(holders) == 1 and holders[0] and holders[0].is_job and
                not actor.point.action.endswith((' X', 'refresh_cache'))):
            service = holders[0].point.action.partition(':')[0]
            if service in ('Neutron', 'Placement'):
                yield "%s waits for a job's call to %s" % (actor.name, service)


class Outcome:
    """Where each port is, from one load of the server."""

    def __init__(self, play):
        self._play, cloud = play, play.cloud
        self._ports = {name: cloud.neutron._ports.get(port['id'])
                       for name, port in play.ports.items()}
        try:
            self.server = objects.Instance.get_by_uuid(
                cloud.ctxt, cloud.server['id'], expected_attrs=[
                    'info_cache', 'device_metadata', 'pci_requests'])
        except exception.InstanceNotFound:
            self.server = None
        self.traces = {name: set() for name in play.ports}
        # What is held, or missed, in nobody's name.
        self.strays = []
        # A failed move has left a guest behind, or a suspend its memory.
        self.has_other_copy = False
        for host in play.hosts:
            self._read_host(host)
        self._read_database()
        if play.scenario.has_bandwidth:
            self._read_allocation()
        if play.scenario.has_vfs:
            self._read_claims()

    def state(self, name):
        port = self._ports[name]
        if port is None:
            return DELETED
        return ATTACHED if self.server and port['device_id'] else FREE

    def _note(self, trace, has):
        for name, port in self._play.ports.items():
            if has(port):
                self.traces[name].add(trace)

    def _read_host(self, host):
        where = OTHER_HOST if self.server and host != self.server.host else ''
        plugs = self._play.cloud.hypervisors.hosts[host].plugs
        self._note(where + t.HOST_PLUG, lambda port: port['id'] in plugs)
        records = {
            file.stem for file in pathlib.Path('vifs', host).glob('*/*.json')}
        self._note(where + t.RECORD, lambda port: port['id'] in records)
        for domain in _domains(self._play, host):
            self.has_other_copy |= bool(where or domain.saved)
            for trace, definition in (
                    (t.LIVE_XML, domain.live or domain.saved),
                    (t.PERSISTENT_XML, domain.persistent)):
                if definition is None:
                    continue
                macs = [mac for nic in definition.nics
                        for mac in nic.xpath('mac/@address')]
                if len(macs) > len(set(macs)):
                    self.strays.append('a NIC is twice in the ' + trace)
                self._note(where + trace,
                           lambda port: port['mac_address'] in macs)
                metadata = etree.tostring(definition.metadata).decode()
                self._note(where + t.DOMAIN_METADATA,
                           lambda port: port['id'] in metadata)

    def _read_database(self):
        cloud = self._play.cloud
        rows = {row.uuid for row in objects.VirtualInterfaceList.
                get_by_instance_uuid(cloud.ctxt, cloud.server['id'])}
        self._note(t.ROW, lambda port: port['id'] in rows)
        self.tags = set()
        if not self.server:
            return
        cached = {vif['id'] for vif in self.server.get_network_info()}
        self._note(t.INFO_CACHE, lambda port: port['id'] in cached)
        metadata = self.server.device_metadata
        self.tags = {tag for device in (metadata.devices if metadata else ())
                     if 'tags' in device for tag in device.tags}
        self._note(t.DEVICE_METADATA, lambda port: port['id'][:8] in self.tags)
        requesters = {request.requester_id
                      for request in self.server.pci_requests.requests}
        self._note(t.PCI_REQUEST, lambda port: port['id'] in requesters)

    def _read_allocation(self):
        """The ports' amounts are such that a sum tells whose they are."""
        cloud, rc = self._play.cloud, test_resources.BANDWIDTH
        held = sum(
            allocation['resources'].get(rc, 0) for allocation in
            cloud.manager.reportclient.get_allocs_for_consumer(
                cloud.ctxt, cloud.server['id'])['allocations'].values())
        amounts = {
            name: (self._ports[name] or port)['resource_request'][
                'resources'][rc]
            for name, port in self._play.ports.items()
            if port['resource_request']}
        for count in range(len(amounts) + 1):
            for names in itertools.combinations(amounts, count):
                if held == sum(map(amounts.get, names)):
                    for name in names:
                        self.traces[name].add(ALLOCATION)
                    return
        needed = [name for name in amounts if self.state(name) == ATTACHED]
        if held > sum(map(amounts.get, needed)):
            self.strays.append('stray bandwidth is left in the allocation')
            for name in needed:
                self.traces[name].add(ALLOCATION)

    def _read_claims(self):
        for host in self._play.hosts:
            claimed = _claimed(self._play, host)
            for name, port in self._ports.items():
                if self.state(name) == ATTACHED and host == self.server.host:
                    bound = self._play.neutron.show_port(port['id'])['port']
                    slot = bound.get('binding:profile', {}).get('pci_slot')
                    if slot in claimed:
                        claimed.remove(slot)
                        self.traces[name].add(PCI_CLAIM)
            if claimed:
                self.strays.append('a stray VF is left in the PCI claims')

    def _whole(self, name):
        play, port = self._play, self._play.ports[name]
        whole = {t.LIVE_XML, t.PERSISTENT_XML, t.HOST_PLUG, t.INFO_CACHE,
                 t.ROW, t.DOMAIN_METADATA}
        if name != 'X' or play.scenario.work != 'network':
            whole.add(t.DEVICE_METADATA)
        if port['resource_request']:
            whole.add(ALLOCATION)
        if port['binding:vnic_type'] == 'direct':
            whole |= {t.PCI_REQUEST, PCI_CLAIM}
        return whole

    def missing(self, name):
        if self.state(name) != ATTACHED:
            return []
        return sorted(self._whole(name) - self.traces[name])

    def left(self, name):
        return sorted(trace for trace in self.traces[name] if (
            self.state(name) != ATTACHED or trace.startswith(OTHER_HOST)))
