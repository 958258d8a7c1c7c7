# SPDX-License-Identifier: Apache-2.0

"""Every VIF type with every vNIC type, as Nova's own driver builds them."""

import json
import subprocess
import sys
from unittest import mock

from tests.audit import base
from vifguard.audit import collector
from vifguard.audit import host
from vifguard.audit import hypervisor
from vifguard.audit import identity
from vifguard.audit import look as looks
from vifguard.audit import nic_checks
from vifguard.audit import plug_checks

PHYSICAL = ('direct-physical', 'accelerator-direct-physical')


class PortTypesTest(base.AuditTestCase):
    def problems(self, live, persistent, plugged):
        """Take one look. The whole command is too slow for so many cases."""
        self.vm.live, self.vm.persistent = live, persistent
        api = mock.Mock(ports_by_id=lambda ids: {self.port['id']: self.port})
        api.ports_of.return_value = [self.port]
        api.ports_with.return_value = []
        look = looks.Look(
            host.Host(hypervisor.Hypervisor('test:///default', 60).guests(),
                      self.plugs[-1:] if plugged else []),
            {self.vm.uuid}, api,
            identity.Identity(self.port['binding:host_id'], True, api),
            collector.Collector(None))
        return [each.problem.value for each in (
            *nic_checks.stray_nics(look), *plug_checks.unused_plugs(look),
            *nic_checks.missing_nics(look),
            *plug_checks.missing_plugs(look, self.switch),
            *nic_checks.mismatches(look))]

    def test_each_type(self):
        kinds = json.loads(subprocess.check_output([
            sys.executable, '-W', 'ignore', '-m', 'tests.audit.nova_vifs',
            json.dumps(self.port)]))
        self.assertLessEqual(
            {'ovs', 'hw_veb', 'ib_hostdev', 'vhostuser', 'tap'},
            {kind['binding']['binding:vif_type'] for kind in kinds})
        for kind in kinds:
            self.port.update(kind['binding'])
            xml = [kind['xml']]
            on_ovs = kind['plugin'] == 'ovs'
            checked = (
                kind['xml'].startswith('<interface') and
                self.port['binding:vnic_type'] not in PHYSICAL)
            self.assertEqual({
                'healthy': [],
                'suspended': [],
                'without its NIC': ['nic-missing'] * checked,
                'without an OVS port': ['ovs-missing'] * on_ovs,
            }, {
                'healthy': self.problems(xml, xml, on_ovs),
                'suspended': self.problems(
                    None, [] if kind['detached_to_suspend'] else xml, on_ovs),
                'without its NIC': self.problems([], [], on_ovs),
                'without an OVS port': self.problems(xml, xml, False),
            }, kind['binding'])
