# SPDX-License-Identifier: Apache-2.0

import csv
import errno
import io
import json
import os
from unittest import mock

import fixtures
import testtools

from tests.monitoring import base
from tests.patching import base as patching
from vifguard.monitoring import approval
from vifguard.monitoring import causes
from vifguard.monitoring import status_file


class PendingTest(base.TestCase):
    def test_lists_the_oldest_first_with_remedies(self):
        self.write_status(pending=[
            self.port('p1', 'limit', 60), self.port('p2', 'from-the-future')])
        old, young = json.loads(self.on_host('pending', '-f', 'json')[0])
        self.assertEqual(
            ['server', 'port', 'age', 'attempts', 'cause', 'detail', 'remedy'],
            list(old)[:7])
        self.assertEqual(('p2', 2), (old['port'], old['attempts']))
        self.assertGreaterEqual(old['age'], 599)
        self.assertIn('log', old['remedy'])
        self.assertIn('sweep --approve', young['remedy'])
        self.assertIn('2 attempts', self.on_host('pending')[0])

    def test_slow_guest_needs_only_patience(self):
        self.write_status(pending=[self.port('p1', 'server-busy')])
        [port] = json.loads(self.on_host(
            'pending', '--cause', 'server-busy', '-f', 'json')[0])
        self.assertEqual(
            'Wait for the operation, or the guest, to finish.', port['remedy'])

    def test_says_when_a_port_hears_other_networks(self):
        self.write_status(pending=[
            self.port('p1', 'unproven', 900, wiring='untagged'),
            self.port('p2', 'unproven', wiring='dead-vlan')])
        leaking, safe = json.loads(self.on_host('pending', '-f', 'json')[0])
        self.assertIn('audit --delete', leaking['remedy'])
        self.assertNotIn('audit --delete', safe['remedy'])
        self.assertEqual('dead-vlan', safe['wiring'])
        self.assertIn('OVS port: dead-vlan', self.on_host('pending')[0])

    def test_nothing_waits(self):
        self.assertEqual(
            [], json.loads(self.on_host('pending', '-f', 'json')[0]))

    def test_says_whose_the_port_is_and_how_old_the_report(self):
        self.write_status(written_at=self.now - 150, pending=[
            self.port('p1', 'unproven', holds=['nic'], proof=None,
                      **base.OWNER),
            self.port('p2', 'limit', addresses=None)])
        out, err = self.on_host('pending', '--cause', 'unproven', '-f', 'json')
        [port] = json.loads(out)
        self.assertEqual(base.OWNER, {key: port[key] for key in base.OWNER})
        self.assertEqual((['nic'], ''), (port['holds'], port['proof']))
        self.assertGreaterEqual(port['report_age'], 149)
        self.assertIn('reported 2 min ago', err)
        table = self.on_host('pending')[0]
        for words in ('pr1', 'fa:16:3e:00:00:01', 'fd00::5', 'holds: nic'):
            self.assertIn(words, table)

    def test_full_disk_gives_the_last_report(self):
        self.write_status(
            written_at=self.now - 600, pending=[self.port('p1', 'limit')])
        self.on_host('pending', status=1)
        with fixtures.MockPatch(
                'shutil.disk_usage', return_value=mock.Mock(free=0)):
            out, err = self.on_host('pending')
        self.assertIn('p1', out)
        self.assertIn('is full', err)

    def test_dead_service_does_not_look_like_an_empty_list(self):
        self.write_status(stopped=True)
        out, err = self.on_host('pending', '-f', 'json', status=1)
        self.assertEqual('', out)
        self.assertIn('stopped', err)

    def test_unknown_column(self):
        self.assertIn(
            'No column', self.on_host('pending', '-c', 'vlan', status=1)[1])


def ledger_line(port, **fields):
    return json.dumps({
        'version': 1, 'time': 86400.5, 'server': 's1', 'port': port,
        'proof': 'event', 'released': ['nic', 'row'], **fields}) + '\n'


class LedgerTest(base.TestCase):
    def ledger(self, *arguments):
        out, self.err = self.on_host('ledger', '-f', 'json', *arguments)
        return json.loads(out)

    def test_both_files_oldest_first_with_no_service(self):
        (self.state / 'status.json').unlink()
        patching.write(self.state, {
            'ledger.jsonl.1': ledger_line('p1', mac=None, added_later=1),
            'ledger.jsonl': ledger_line(
                'p2', vnic_type='direct', tag='t', **base.OWNER)})
        old, new = self.ledger()
        self.assertEqual(('p1', ''), (old['port'], old['mac']))
        self.assertEqual({
            'time': '1970-01-02T00:00:00Z', 'server': 's1', 'port': 'p2',
            'proof': 'event', 'released': ['nic', 'row'],
            'vnic_type': 'direct', 'tag': 't', **base.OWNER}, new)
        self.assertEqual([old], self.ledger('p1'))
        self.assertEqual([new], self.ledger('pr1'))
        self.assertEqual([old, new], self.ledger('s1'))

    def test_bad_lines_hide_no_good_one(self):
        (self.state / 'ledger.jsonl').write_bytes(b''.join([
            ledger_line('p1').encode(), b'{"version": 1, "ser\xc3\n',
            b'\0\0\n[]\n\n', ledger_line('new', version=2).encode(),
            ledger_line('late', time=1e30).encode(),
            ledger_line('p2').encode(), b'{"vers']))
        self.assertEqual(['p1', 'p2'], [row['port'] for row in self.ledger()])
        self.assertIn('Skipped 6 lines', self.err)

    def test_wrong_folder_does_not_look_like_an_empty_ledger(self):
        self.assertEqual([], self.ledger())
        self.state /= 'other'
        self.assertIn('There is no', self.on_host('ledger', status=1)[1])


class NamesStayTextTest(base.TestCase):
    def test_every_format(self):
        self.write_status(pending=[self.port('p1', 'unproven', **base.OWNER)])
        patching.write(
            self.state, {'ledger.jsonl': ledger_line('p1', **base.OWNER)})
        spelled = '=1+1,"a"\\nb\\x1b'
        for name in ('pending', 'ledger'):
            [row] = csv.DictReader(
                io.StringIO(self.on_host(name, '-f', 'csv')[0]),
                escapechar='\\')
            self.assertEqual("'" + spelled, row['server_name'])
            self.assertEqual('10.0.0.5 fd00::5', row['addresses'])
            [row] = json.loads(self.on_host(name, '-f', 'json')[0])
            self.assertEqual(base.AWKWARD_NAME, row['server_name'])
            for flags in ([], ['-c', 'server_name'], ['-f', 'value']):
                self.assertIn(spelled, self.on_host(name, *flags)[0])
        self.assertIn(spelled, self.on_host('sweep', '--approve', 'p1')[0])


class CausesTest(patching.TestCase):
    def test_each_cause_that_nova_gives_has_a_remedy(self):
        self.assertEqual(set(status_file.Cause), set(causes.REMEDIES))


class DefaultInstallTest(base.TestCase):
    def test_commands_of_the_collector_point_to_the_audit(self):
        def assert_explained(*commands):
            for command in commands:
                err = self.on_host(*command, status=1)[1]
                self.assertIn('"vifguard apply --full"', err)
                self.assertIn('use "vifguard audit"', err)

        need_service = ['pending'], ['sweep', '--now'], ['sweep', '--approve']
        # A host that once had a full install.
        self.write_status(stopped=True)
        assert_explained(*need_service)
        self.state = self.folder() / 'vifs/cmp1'
        assert_explained(*need_service, ['ledger'], ['sweep', '--resume'])
        self.assertIn('Only a full', self.on_host('sweep', '--hold')[1])


class SweepTest(base.TestCase):
    def sweep(self, *flags, status=0):
        return ''.join(self.on_host('sweep', *flags, status=status))

    def requests(self):
        return {
            file.name: json.loads(file.read_bytes())
            for file in self.state.iterdir() if file.name != 'status.json'}

    def test_now_is_readable_by_nova_whatever_the_umask(self):
        self.addCleanup(os.umask, os.umask(0o077))
        self.sweep('--now')
        self.assertEqual({'sweep-now': {'version': 1}}, self.requests())
        self.assertEqual(
            0o644, (self.state / 'sweep-now').stat().st_mode & 0o777)

    def test_hold_and_resume(self):
        for _ in range(2):
            self.sweep('--hold')
            self.assertEqual({'hold': {'version': 1}}, self.requests())
        self.assertIn('no longer held', self.sweep('--resume'))
        self.assertEqual({}, self.requests())
        self.assertIn('was not held', self.sweep('--resume'))

    def test_hold_needs_no_healthy_service(self):
        self.write_status(stopped=True)
        self.assertIn('stopped', self.sweep('--hold'))
        self.sweep('--resume')
        patching.write(self.state, {'status.json': ''})
        self.assertIn('damaged', self.sweep('--hold'))
        self.assertIn('hold', self.requests())

    def test_folder_that_no_service_reads(self):
        (self.state / 'status.json').unlink()
        for flag in ('--now', '--resume', '--approve'):
            self.assertIn('has not started', self.sweep(flag, status=1))
        self.assertEqual({}, self.requests())

    def test_approves_only_the_ports_over_the_limit(self):
        self.assertIn('No port awaits', self.sweep('--approve'))
        self.assertEqual({}, self.requests())
        self.write_status(pending=[
            self.port('p1', 'limit'), self.port('p2', 'unproven'),
            self.port('p3', 'limit')])
        self.assertIn('p3 of server s1', self.sweep('--approve'))
        self.assertEqual(
            {'approve.json': {'version': 1, 'ports': ['p1', 'p3']}},
            self.requests())

    def pipe(self, content):
        self.useFixture(fixtures.MockPatch(
            'sys.stdin', mock.Mock(buffer=io.BytesIO(content))))

    def approved(self):
        return self.requests()['approve.json']

    def test_approves_the_named_ports_and_says_what_they_lose(self):
        self.write_status(pending=[
            self.port('p1', 'unproven', holds=['nic', 'vf'], **base.OWNER),
            self.port('p2', 'unproven'), self.port('p3', 'limit'),
            self.port('p4', 'port-exists')])
        losses = 'loses its NIC in the guest, its PCI device'
        self.assertIn(losses, self.sweep('--approve', 'p1', '--dry-run'))
        self.assertEqual({}, self.requests())
        said = self.sweep('--approve', 'p1', 'p4')
        self.assertIn(losses, said)
        self.assertIn('Passing over p4', said)
        self.assertEqual({'version': 1, 'deleted': ['p1']}, self.approved())

    def test_later_approval_keeps_an_unread_one(self):
        self.write_status(pending=[
            self.port('p1', 'unproven'), self.port('p2', 'unproven'),
            self.port('p3', 'limit')])
        patching.write(self.state, {'approve.json': '{"torn'})
        for ids in (['p1'], [], ['p2', 'p1']):
            self.sweep('--approve', *ids)
        self.assertEqual(
            {'version': 1, 'ports': ['p3'], 'deleted': ['p1', 'p2']},
            self.approved())

    def test_one_id_that_is_not_pending_refuses_all(self):
        self.write_status(pending=[self.port('p1', 'unproven')])
        for other in ('p9', ''):
            self.assertIn(
                f'Not pending on this host: {other}',
                self.sweep('--approve', 'p1', other, status=1))
        self.assertEqual({}, self.requests())

    def test_long_list_from_pending(self):
        ids = [f'{number:036}' for number in range(10000)]
        self.write_status(pending=[self.port(id, 'unproven') for id in ids])
        listed = self.on_host('pending', '-f', 'value', '-c', 'port')[0]
        self.pipe(
            f'\ufeff# Checked.\n{listed}'.replace('\n', '\r\n').encode())
        self.sweep('--approve', '-')
        self.assertEqual(ids, self.approved()['deleted'])

    def test_empty_pipe_is_no_bare_approval(self):
        self.write_status(pending=[self.port('p1', 'limit')])
        self.pipe(b'')
        self.assertIn('No port awaits', self.sweep('--approve', '-'))
        self.assertEqual({}, self.requests())

    def test_size_limits(self):
        self.write_status(pending=[self.port('p1', 'unproven')])
        self.patch(approval, 'MAX_SIZE', 20)
        self.pipe(b'p1\n' * 10)
        for argument in ('-', 'p1'):
            self.assertIn(
                'over the limit', self.sweep('--approve', argument, status=1))
        self.assertEqual({}, self.requests())

    def test_approval_is_refused_while_the_sweep_only_logs(self):
        self.write_status(
            {'action': 'log'}, pending=[self.port('p1', 'unproven')])
        self.assertIn('only logs', self.sweep('--approve', 'p1', status=1))

    def test_dry_run_works_while_an_approval_would_not(self):
        ports = [self.port('p1', 'unproven', holds=['nic'])]
        self.write_status({'action': 'log'}, pending=ports)
        self.assertIn('loses its', self.sweep('--approve', 'p1', '--dry-run'))
        self.write_status(pending=ports)
        self.sweep('--hold')
        said = self.sweep('--approve', 'p1', '--dry-run')
        self.assertIn('loses its NIC', said)
        self.assertIn('The sweep is held', said)
        self.assertEqual(['hold'], list(self.requests()))

    def test_hold_before_the_first_start(self):
        state_path = self.folder()
        state_path.chmod(0o750)
        self.addCleanup(os.umask, os.umask(0o077))
        self.state = state_path / 'vifs/cmp1'
        self.assertIn('has not used', self.sweep('--hold'))
        self.assertEqual({'hold': {'version': 1}}, self.requests())
        for folder in (self.state, self.state.parent):
            self.assertEqual(0o750, folder.stat().st_mode & 0o777)
        self.assertIn('no longer held', self.sweep('--resume'))
        for wrong in ('typo/vifs/cmp1', 'typo/cmp1'):
            self.state = state_path / wrong
            self.assertIn('state_path', self.sweep('--hold', status=1))

    @testtools.skipUnless(os.geteuid() == 0, 'needs root')
    def test_root_gives_a_new_folder_to_novas_user(self):
        state_path = self.folder()
        os.chown(state_path, 1234, 5678)
        self.state = state_path / 'vifs/cmp1'
        self.sweep('--hold')
        for info in (self.state.stat(), self.state.parent.stat()):
            self.assertEqual((1234, 5678), (info.st_uid, info.st_gid))

    def test_no_request_is_left_for_later(self):
        ports = [self.port('p1', 'limit')]
        for fields, words in (
            ({'stopped': True}, 'stopped'),
            ({'sweep': {'interval': None}}, 'No sweep runs'),
        ):
            self.write_status(pending=ports, **fields)
            for flag in ('--now', '--approve'):
                self.assertIn(words, self.sweep(flag, status=1))
        self.write_status(pending=ports)
        self.sweep('--hold')
        self.assertIn('--resume', self.sweep('--approve', status=1))
        self.assertEqual(['hold'], list(self.requests()))

    def test_full_disk(self):
        full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.write_status(pending=[self.port('p1', 'limit')])
        with fixtures.MockPatch('os.fsync', side_effect=full):
            self.assertIn('No space left', self.sweep('--approve', status=1))
            self.assertEqual({}, self.requests())
            self.sweep('--hold')
        self.assertTrue((self.state / 'hold').exists())

    def test_takes_exactly_one_action(self):
        self.sweep(status=2)
        self.sweep('--hold', '--dry-run', status=1)
        self.sweep('--hold', '--resume', status=2)
