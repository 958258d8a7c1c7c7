# SPDX-License-Identifier: Apache-2.0

"""Sum up each server and what each port has, for harms.py."""

from oslo_serialization import jsonutils

from tests.judge import disks
from tests.judge import facts
from tests.judge import neutron as neutrons

DEAD_VLAN = 4095


def _is_wired(connection, port):
    ovs_port = facts.ovs_ports(connection).get('tap' + port['id'][:11])
    return ovs_port and ovs_port['tag'] not in ([], DEAD_VLAN)


def _has_nic(definition, port):
    # Where a NIC names its port that counts, as two may have one MAC.
    return definition and any(
        port['id'][:11] in nic.find('target').get('dev')
        if nic.find('target') is not None
        else port['mac_address'] in nic.xpath('mac/@address')
        for nic in definition.nics)


class Observer:

    def __init__(self, cloud, nova, placement):
        self._cloud, self._neutron = cloud, cloud.neutron
        self._nova, self._placement = nova.query, placement.query

    def server(self, uuid):
        (state, task, host, deleted), = self._nova(
            'SELECT vm_state, task_state, host, deleted FROM instances '
            'WHERE uuid = ?', uuid)
        if deleted:
            state, task, host = 'deleted', None, None
        return {'state': state, 'task': task, 'host': host}

    def _parts(self, uuid, host, name, port):
        neutron, nova = self._neutron, self._nova
        found = neutron._ports.get(port['id'], {})
        yield 'owner', found.get('device_id') == uuid
        yield 'binding', found.get('device_id') == uuid and any(
            binding['host'] == host and binding['status'] == 'ACTIVE'
            for binding in neutron.bindings(port['id']).values())
        yield 'cache entry', nova(
            'SELECT 1 FROM instance_info_caches WHERE instance_uuid = ? AND '
            'instr(network_info, ?)', uuid, '"id": "%s"' % port['id'])
        yield 'row', nova(
            'SELECT 1 FROM virtual_interfaces WHERE instance_uuid = ? AND '
            'uuid = ? AND NOT deleted', uuid, port['id'])
        yield 'VF', any(
            request['requester_id'] == port['id'] for request_id, text in nova(
                'SELECT request_id, pci_requests FROM pci_devices JOIN '
                'instance_extra USING (instance_uuid) WHERE instance_uuid = ?',
                uuid)
            for request in jsonutils.loads(text or '[]')
            if request['request_id'] == request_id)
        # The first three classes are those of CPU, memory and disk.
        yield 'allocation', name in neutrons.KBPS and any(
            used // neutrons.KBPS[name] % 10 for used, in self._placement(
                'SELECT used FROM allocations WHERE consumer_id = ? AND '
                'resource_class_id > 2', uuid))
        connection = self._cloud.hypervisors.hosts.get(host)
        for domain in connection._vms.values() if connection else ():
            if domain.UUIDString() == uuid:
                yield 'plug', port['id'] in connection.plugs
                yield 'VLAN', _is_wired(connection, port)
                yield 'NIC', _has_nic(domain.live or domain.saved, port)
                yield 'persistent NIC', _has_nic(domain.persistent, port)

    def _guests(self):
        return [domain for connection in self._cloud.hypervisors.hosts.values()
                for domain in connection._vms.values()]

    def is_in_a_guest(self, name):
        return any(
            _has_nic(definition, self._neutron.named[name])
            for domain in self._guests()
            for definition in (domain.live, domain.persistent, domain.saved))

    def is_plugged(self, name):
        return any(
            self._neutron.named[name]['id'] in connection.plugs
            for connection in self._cloud.hypervisors.hosts.values())

    def _belongings(self, uuid):
        """Name what the server has on any host."""
        if any(uuid in folder for host in self._cloud.hypervisors.hosts
               for folder in disks.on(host)):
            yield 'disk'
        for domain in self._guests():
            if domain.UUIDString() == uuid:
                yield 'guest'
                if domain.live:
                    yield 'running guest'

    def look(self):
        uuids, ports = self._cloud.servers, self._neutron.named
        servers = {name: self.server(uuid) for name, uuid in uuids.items()}
        return {
            'servers': servers,
            'belongings': {name: list(self._belongings(uuid))
                           for name, uuid in uuids.items()},
            'missing': [name for name in ports
                        if not self._neutron.find(name)],
            'ports': {server: {
                name: [part for part, is_there in self._parts(
                    uuid, servers[server]['host'], name, port) if is_there]
                for name, port in ports.items()
                if servers[server]['state'] != 'deleted'}
                for server, uuid in uuids.items()}}
