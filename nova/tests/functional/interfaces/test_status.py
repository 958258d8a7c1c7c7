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

import pathlib
from unittest import mock

from oslo_serialization import jsonutils

import nova.conf
from nova.tests.functional.interfaces import test_attached_ports

CONF = nova.conf.CONF


class StatusTest(test_attached_ports.TwoPortsBase):
    """An operator watches and steers the clean-up through files."""

    def path(self, name):
        return pathlib.Path(CONF.state_path, 'vifs', 'host1', name)

    def status(self):
        self.retry(times=2)
        return jsonutils.loads(self.path('status.json').read_text())

    def causes(self):
        return {entry['port']: entry['cause']
                for entry in self.status()['pending']}

    def order(self, name, **content):
        self.path(name).write_text(jsonutils.dumps(dict(content, version=1)))
        self.retry()

    def test_quiet_host(self):
        self.assertEqual(1, len(self.logged('INFO', 'interval 300, limit 5')))
        self.sweep()
        before = self.stdlog.logger.output
        with mock.patch('nova.network.neutron.get_client') as get_client:
            self.sweep()
        # Each new client would log that it is deprecated.
        get_client.assert_not_called()
        status = self.status()
        self.assertEqual(before, self.stdlog.logger.output)
        self.assertEqual([], status['pending'])
        self.assertEqual(2, status['counters']['sweeps'])
        self.assertEqual(
            ('ok', 2), (status['sweep']['last']['outcome'],
                        status['sweep']['last']['ports']))

    def test_teardown_that_waits(self):
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        self.assertEqual({self.port['id']: 'guest-refused'}, self.causes())
        self.domain().refuses_unplug = False
        self.retry()
        status = self.status()
        self.assertEqual([], status['pending'])
        self.assertEqual(1, status['counters']['nics_removed'])

    def test_hold_outlives_a_restart(self):
        self.delete_port_silently(self.port)
        self.order('hold')
        self.restart_host()
        self.sweep(times=3)
        self.assertEqual({self.port['id']: 'operator-hold'}, self.causes())
        self.path('hold').unlink()
        self.order('sweep-now')
        self.assert_only_the_port_is_gone()
        self.assertFalse(self.path('sweep-now').exists())

    def test_approval_covers_only_the_ports_that_it_lists(self):
        self.flags(orphaned_interface_limit=1, group='compute')
        self.delete_port_silently(self.port)
        self.delete_port_silently(self.neighbour)
        self.sweep(times=2)
        self.assertEqual(['limit', 'limit'], list(self.causes().values()))
        self.order('approve.json', ports=[self.port['id']])
        self.sweep(times=2)
        self.assert_no_trace(self.port)
        self.assertEqual({self.neighbour['id']: 'limit'}, self.causes())

    def test_bad_approval_approves_nothing(self):
        self.flags(orphaned_interface_limit=0, group='compute')
        self.delete_port_silently(self.port)
        self.sweep(times=2)
        self.order('approve.json', ports=self.port['id'])
        self.assert_healthy(self.port)
        self.assertEqual(1, len(self.logged('WARNING', 'approve.json')))

    def test_removal_shows_as_an_action_of_the_server(self):
        self.delete_port(self.port)
        action = self.api.get_instance_actions(self.server['id'])[0]
        self.assertEqual('detach_interface', action['action'])
        event, = self.api.get_instance_action_details(
            self.server['id'], action['request_id'])['events']
        self.assertEqual('Success', event['result'])
        for phase in ('detach.start', 'detach.end'):
            self.assertEqual(1, len(self.notifications(phase)))
