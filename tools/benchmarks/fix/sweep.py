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

"""Sweep a large host on which nothing is wrong, with the real HTTP client."""

import time
import tracemalloc
import typing as ty
from unittest import mock

from neutronclient.v2_0 import client

from nova.network import neutron
from tools.benchmarks.fix import calls

DOMAIN = """<domain type="kvm"><name>{0}</name><uuid>{0}</uuid>
<memory>1</memory><vcpu>1</vcpu><os><type>hvm</type></os><devices/></domain>"""


def measure(
    cloud: ty.Any, url: str, servers: dict[str, list[str]],
) -> dict[str, float]:
    manager = cloud.manager
    records = manager.interfaces.records
    vif, = cloud.load().get_network_info()
    cloud.delete_server(cloud.server)
    for server, ports in servers.items():
        cloud.hypervisors.hosts['host1'].defineXML(DOMAIN.format(server))
        for port in ports:
            records.plugging(server, type(vif)(**dict(vif, id=port)))

    def sweep() -> dict[str, float]:
        before, started = counts.copy(), time.process_time()
        cloud.start_periodic('orphaned_interfaces')
        manager.interface_sweep._running.result()
        return {'CPU': time.process_time() - started,
                **{name: counts[name] - before[name] for name in counts}}

    def get_client(context: object, admin: bool) -> ty.Any:
        return neutron.ClientWrapper(
            client.Client(endpoint_url=url, token='any'), admin)

    # One count for all the sweeps, since they share the first one's client.
    with mock.patch.object(neutron, 'get_client', get_client), (
            calls.counted()) as counts:
        first = sweep()
        usual = sorted((sweep() for _ in range(5)), key=lambda s: s['CPU'])
        tracemalloc.start()
        records.load(manager.host)
        held = tracemalloc.get_traced_memory()[0]
        sweep()
        peak = tracemalloc.get_traced_memory()[1]
    if (len(records.all()) != sum(map(len, servers.values())) or
            manager.interface_sweep._warned_last_time or
            usual[0]['Neutron'] < len(records.all()) / 100):
        raise AssertionError('The sweep did not find the whole host clean')
    return {
        **usual[2], 'least CPU': usual[0]['CPU'], 'most CPU': usual[-1]['CPU'],
        'first conductor': first['conductor'],
        'MiB': peak / 2**20, 'records MiB': held / 2**20}
