# SPDX-License-Identifier: Apache-2.0

"""See what each port has, without a call that Nova's threads could notice."""

from oslo_serialization import jsonutils
from placement import db_api as placement_db

from nova import context
from nova.db.main import api as db

# Each port's bandwidth is one digit of its server's allocation.
KBPS = {'q': 1, 'v': 10, 'w': 100}


def _reader(engine):
    """The database is in memory, so it has one connection for all."""
    pooled = engine.raw_connection()
    connection = pooled.driver_connection
    pooled.close()
    return lambda query, *values: connection.execute(query, values).fetchall()


def _has_nic(definition, port):
    # Where a NIC names its port that counts, as two may have one MAC.
    return definition and any(
        port['id'][:11] in nic.find('target').get('dev')
        if nic.find('target') is not None
        else port['mac_address'] in nic.xpath('mac/@address')
        for nic in definition.nics)


class Observer:

    def __init__(self, play):
        self._play = play
        self._nova = _reader(
            db.get_engine(context=context.get_admin_context()))
        self._placement = _reader(placement_db.get_placement_engine())

    def server(self, uuid):
        (state, task, host, deleted), = self._nova(
            'SELECT vm_state, task_state, host, deleted FROM instances '
            'WHERE uuid = ?', uuid)
        if deleted:
            state, task, host = 'deleted', None, None
        return {'state': state, 'task': task, 'host': host}

    def _parts(self, uuid, host, name, port):
        neutron, nova = self._play.neutron, self._nova
        found = neutron._ports.get(port['id'], {})
        yield 'owner', found.get('device_id') == uuid
        yield 'binding', found.get('device_id') == uuid and any(
            binding['host'] == host and binding['status'] == 'ACTIVE'
            for binding in neutron._port_bindings.get(port['id'], {}).values())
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
        yield 'allocation', name in KBPS and any(
            used // KBPS[name] % 10 for used, in self._placement(
                'SELECT used FROM allocations WHERE consumer_id = ? AND '
                'resource_class_id > 2', uuid))
        connection = self._play.cloud.hypervisors.hosts.get(host)
        for domain in connection._vms.values() if connection else ():
            if domain.UUIDString() == uuid:
                yield 'plug', port['id'] in connection.plugs
                yield 'NIC', _has_nic(domain.live or domain.saved, port)
                yield 'persistent NIC', _has_nic(domain.persistent, port)

    def look(self):
        servers = {name: self.server(uuid)
                   for name, uuid in self._play.servers.items()}
        missing = [name for name, port in self._play.ports.items()
                   if port['id'] not in self._play.neutron._ports]
        return {'servers': servers, 'missing': missing, 'ports': {
            '%s %s' % (server, name): [part for part, is_there in self._parts(
                uuid, servers[server]['host'], name, port) if is_there]
            for server, uuid in self._play.servers.items()
            for name, port in self._play.ports.items()
            if servers[server]['state'] != 'deleted'}}
