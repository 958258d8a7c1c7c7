# SPDX-License-Identifier: Apache-2.0

import os
import time
from unittest import mock

from neutronclient.common import exceptions as neutron_client_exc
from oslo_serialization import jsonutils
from oslo_utils import uuidutils

from nova import exception
from nova import objects
from nova.tests.functional.interfaces import test_attached_ports


class StatusTest(test_attached_ports.TwoPortsBase):
    """An operator watches and steers the clean-up through files."""

    def ledger(self):
        return self.path('ledger.jsonl').read_text().splitlines()

    def outlive(self, *ports):
        """Delete ports with no event, and with a younger one as the proof."""
        self.attach()
        self.sweep()
        for port in ports:
            self.delete_port_silently(port)

    def test_quiet_host(self):
        self.sweep()
        before = self.stdlog.logger.output
        self.sweep()
        status = self.status()
        self.assertEqual(before, self.stdlog.logger.output)
        self.assertEqual([], status['pending'])
        self.assertEqual(2, status['counters']['sweeps'])
        self.assertEqual(
            ('ok', 2), (status['sweep']['last']['outcome'],
                        status['sweep']['last']['ports']))
        self.manager.interfaces.stop()
        self.assertTrue(self.status()['stopped'])

    def test_port_that_a_guest_keeps(self):
        self.domain().refuses_unplug = True
        self.delete_port(self.port)
        self.retry(times=3)
        self.assertEqual({self.port['id']: 'guest-refused'}, self.causes())
        self.act('reboot', 'ACTIVE', type='HARD')
        status = self.status()
        self.assertEqual([], status['pending'])
        self.assertEqual(1, status['counters']['nics_removed'])

    def test_outage_of_libvirt_does_not_hide_that_a_port_needs_approval(self):
        self.rules.expects_errors = True
        self.delete_port_silently(self.port)
        self.sweep()
        with mock.patch.object(self.manager.driver, 'has_guest',
                               side_effect=exception.HypervisorUnavailable):
            self.attach()
            self.retry()
        self.retry(times=2)
        self.assertEqual({self.port['id']: 'unproven'}, self.causes())

    def test_approved_port_is_described_before_and_after(self):
        self.delete_port_silently(self.port)
        self.sweep()
        about = {
            'server': self.server['id'], 'server_name': self.server['name'],
            'project': self.server['tenant_id'], 'port': self.port['id'],
            'mac': self.port['mac_address'],
            'network': self.port['network_id'],
            'addresses': [self.port['fixed_ips'][0]['ip_address']]}
        everything = ['nic', 'plug', 'cache', 'metadata', 'row']
        pending, = self.status()['pending']
        self.assertEqual(dict(pending, **about, holds=everything, proof=None,
                              cause='unproven'), pending)
        self.approve(self.port)
        self.assert_only_the_port_is_gone()
        line, = map(jsonutils.loads, self.ledger())
        self.assertEqual(dict(line, **about, released=everything, version=1,
                              proof='approval'), line)

    def test_approval_outlasts_an_outage_of_neutron(self):
        self.delete_port_silently(self.port)
        self.sweep()
        self.neutron.error = neutron_client_exc.ServiceUnavailable()
        self.approve(self.port)
        self.assert_healthy(self.port)
        self.neutron.error = None
        self.sweep()
        self.assert_only_the_port_is_gone()

    def test_approval_lapses_if_the_port_comes_back(self):
        bring_back = self.neutron.lose(self.port['id'])
        self.order('hold')
        self.approve(self.port)
        bring_back()
        self.sweep()
        self.neutron.lose(self.port['id'])
        self.path('hold').unlink()
        self.sweep()
        self.assert_healthy(self.port)
        self.assertEqual({self.port['id']: 'unproven'}, self.causes())

    def test_approval_of_a_living_port_is_not_kept_for_later(self):
        self.approve(self.port)
        self.neutron.lose(self.port['id'])
        self.sweep()
        self.assert_healthy(self.port)

    def test_hold_outlives_a_restart(self):
        self.outlive(self.port)
        self.order('hold')
        self.restart_host()
        self.sweep(times=3)
        self.assertEqual({self.port['id']: 'operator-hold'}, self.causes())
        self.assert_healthy(self.port)
        self.path('hold').unlink()
        self.order('sweep-now')
        self.assert_only_the_port_is_gone()
        self.assertFalse(self.path('sweep-now').exists())

    def test_limit_is_lifted_only_for_listed_ports_that_have_a_proof(self):
        self.flags(orphaned_interface_limit=1, group='compute')
        self.outlive(self.port, self.neighbour)
        youngest = self.attach()
        self.clock.now += 60
        self.delete_port_silently(youngest)
        self.sweep()
        self.restart_host()
        self.sweep()
        self.order('approve.json', ports=[self.port['id'], youngest['id']])
        self.sweep()
        self.assert_no_trace(self.port)
        self.assertEqual(
            {self.neighbour['id']: 'limit', youngest['id']: 'unproven'},
            self.causes())

    def test_bad_approval_approves_nothing(self):
        self.delete_port_silently(self.port)
        self.path('approve.json').write_text('{"deleted": ["%s"]' % (
            self.port['id']))
        self.sweep()
        self.assert_healthy(self.port)
        self.assertEqual(1, len(self.logged('WARNING', 'approve.json')))

    def test_ledger_is_bounded_and_gets_over_a_torn_line(self):
        self.threads.settle()
        self.path('ledger.jsonl').write_text('{"version": 1, "ti')
        self.delete_port(self.port)
        self.assertEqual('event', jsonutils.loads(self.ledger()[1])['proof'])
        with mock.patch('nova.compute.interfaces.report.LEDGER_SIZE', 100):
            self.delete_port(self.neighbour)
        self.assertEqual(1, len(self.ledger()))
        self.assertIn(self.port['id'], self.path('ledger.jsonl.1').read_text())

    def test_ledger_omits_an_accelerator_that_cyborg_hides(self):
        self.neutron.rebind(self.port['id'], profile={'arq_uuid': 'hidden'})
        self.refresh_cache()
        self.restart_host()
        with mock.patch('nova.accelerator.cyborg.get_client') as get_client:
            listing = get_client.return_value._client.get.return_value
            listing.json.return_value = {'arqs': []}
            self.delete_port(self.port)
        line, = map(jsonutils.loads, self.ledger())
        self.assertNotIn('accelerator', line['released'])
        self.assertEqual(1, len(self.logged('WARNING', 'request hidden')))

    def test_backlog_does_not_rewrite_the_status_for_each_port(self):
        self.kill_host()
        for _ in range(40):
            folder = self.path(uuidutils.generate_uuid())
            folder.mkdir()
            (folder / (uuidutils.generate_uuid() + '.json')).write_text(
                '{"version": 1, "vif": null, "proof": "event"}')
        load = objects.Instance.get_by_uuid

        def load_and_let_others_run(*args, **kwargs):
            time.sleep(0.001)
            return load(*args, **kwargs)

        with mock.patch.object(
            objects.Instance, 'get_by_uuid', load_and_let_others_run,
        ), mock.patch.object(os, 'replace', wraps=os.replace) as replace:
            self.start_host('host1')
            self.assertEqual({}, self.causes())
        self.assertEqual(2, len(list(self.path('').glob('*/*.json'))))
        self.assertLess(replace.call_count, 10)

    def test_removal_shows_as_an_action_of_the_server(self):
        self.delete_port(self.port)
        action = self.api.get_instance_actions(self.server['id'])[0]
        self.assertEqual('detach_interface', action['action'])
        event, = self.api.get_instance_action_details(
            self.server['id'], action['request_id'])['events']
        self.assertEqual(('compute_remove_deleted_port_event', 'Success'),
                         (event['event'], event['result']))
        for phase in ('detach.start', 'detach.end'):
            self.assertEqual(1, len(self.notifications(phase)))
