# SPDX-License-Identifier: Apache-2.0

"""Read the whole state of the cloud, as facts that each have a name.

Tables and definitions are taken whole, so that nothing is overlooked for want
of a rule. No read here is one that Nova's threads could notice.
"""

import json
import re

from lxml import etree
from placement import db_api as placement_db

from nova import context
from nova.db.api import api as api_db
from nova.db.main import api as main_db
from nova.tests.fixtures import libvirt as fakelibvirt
from tests.judge import disks

# Tracebacks have line numbers, which any patch changes.
_TRACEBACKS = ('instance_faults.details', 'instance_actions_events.traceback')
# The collector draws request ids too, and flavors date from the real clock.
_NOISE = re.compile(r'req-[0-9a-f-]{36}|"created_at": "[^"]*"')


def ovs_ports(connection):
    """Return a host's OVS ports by name. Release 3.0's fixture has none."""
    return connection.switch.rows if hasattr(connection, 'switch') else {}


class Database:

    def __init__(self, engine):
        # It is in memory, so it has one connection for all.
        pooled = engine.raw_connection()
        self._connection = pooled.driver_connection
        pooled.close()
        self._changes, self._facts = None, {}

    def query(self, text, *values):
        return self._connection.execute(text, values).fetchall()

    def facts(self):
        if self._changes != self._connection.total_changes:
            self._changes = self._connection.total_changes
            self._facts = dict(self._cells())
        return self._facts

    def _cells(self):
        for table, in self.query(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND "
            "name NOT LIKE 'shadow%' AND name != 'traits'"
        ):
            rows = self._connection.execute('SELECT rowid, * FROM ' + table)
            columns = ['%s.%s' % (table, column[0])
                       for column in rows.description[1:]]
            for number, *row in rows:
                for column, value in zip(columns, row):
                    if not (value is None or column in _TRACEBACKS or
                            column.endswith(('_at', '_time'))):
                        yield ('%s of row %d' % (column, number),
                               _NOISE.sub('...', str(value)))


class Facts:

    def __init__(self, cloud):
        self._cloud = cloud
        self.nova = Database(
            main_db.get_engine(context=context.get_admin_context()))
        self.placement = Database(placement_db.get_placement_engine())
        self._api = Database(api_db.get_engine())

    def _hosts(self):
        for host, connection in self._cloud.hypervisors.hosts.items():
            yield 'plugs on ' + host, sorted(connection.plugs)
            yield 'OVS ports on ' + host, ovs_ports(connection)
            yield 'disks on ' + host, disks.on(host)
            for name, domain in connection._vms.items():
                guest = 'guest %s on %s: ' % (name, host)
                yield guest + 'state', domain.info()[0]
                if domain.live:
                    yield guest + 'live definition', domain.XMLDesc(0)
                if domain.isPersistent():
                    yield guest + 'persistent definition', domain.XMLDesc(
                        fakelibvirt.VIR_DOMAIN_XML_INACTIVE)
                if domain.saved:
                    yield guest + 'saved NICs', [
                        etree.tostring(nic, encoding='unicode')
                        for nic in domain.saved.nics]

    def _neutron(self):
        neutron = self._cloud.neutron
        for number, write in enumerate(neutron.writes):
            yield 'write %d to Neutron' % number, write
        for port_id, port in neutron._ports.items():
            yield 'port ' + port_id, port
            yield 'bindings of port ' + port_id, neutron.bindings(port_id)

    def read(self):
        facts = {name: json.dumps(value, sort_keys=True)
                 for name, value in (*self._hosts(), *self._neutron())}
        facts.update(self.nova.facts())
        for prefix, database in (('API ', self._api),
                                 ('Placement ', self.placement)):
            for name, value in database.facts().items():
                facts[prefix + name] = value
        return facts
