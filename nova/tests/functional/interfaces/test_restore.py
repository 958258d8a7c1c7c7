# SPDX-License-Identifier: Apache-2.0

from nova.tests.fixtures import interface_traces as traces
from nova.tests.functional.interfaces import test_resources


class RestoreTest(test_resources.ResourcesBase):
    """Neutron's database is restored from a backup that lacks some ports."""

    def test_forgotten_ports_are_reported_and_left_whole(self):
        running = self.boot(self.neighbour)
        self.sweep()
        restore = self.neutron.dump()
        lost = [(running, self.attach(self.qos_port(30, **self.sriov())))]
        for _ in range(2):
            only_port = self.neutron.add_port()
            lost.append((self.boot(only_port), only_port))
        self.act('os-stop', 'SHUTOFF')
        self.sweep()

        restore()
        # These are younger, but were never seen beside the lost ones.
        self.boot(self.neutron.add_port(), self.neutron.add_port())
        before = []
        for self.server, port in lost:
            before.append(self.traces(port))
        self.sweep(times=10)
        self.restart_host()
        self.sweep(times=10)

        for (self.server, port), expected in zip(lost, before):
            self.assertIn(traces.PERSISTENT_XML, expected)
            self.assertEqual(expected, self.traces(port))
        self.server = running
        self.assert_allocated(30)
        self.assert_pci_claims(1)
        self.assertEqual({port['id']: 'unproven' for _, port in lost},
                         self.causes())

    def test_report_goes_away_when_the_port_returns(self):
        self.boot(self.neighbour)
        bring_back = self.neutron.lose(self.neighbour['id'])
        self.sweep(times=3)
        self.assert_healthy(self.neighbour)
        bring_back()
        self.sweep()
        self.assertEqual({}, self.causes())

    def test_restore_in_the_middle_of_a_sweep(self):
        """One listing sees the younger port, and the next misses the older."""
        self.boot(self.neighbour)
        restore = self.neutron.dump()
        port = self.attach()
        self.attach()
        self.sweep()
        self.neutron.unlisted = {port['id']}
        listed = self.threads.gate(self.neutron, 'list_ports', after=True)
        self.sweep()
        restore()
        listed.open()
        self.sweep(times=2)
        self.assert_healthy(port)

    def test_ports_made_in_the_same_moment_prove_nothing(self):
        twin = self.neutron.add_port(created_at=self.neighbour['created_at'])
        self.boot(self.neighbour, twin)
        self.sweep()
        self.neutron.lose(self.neighbour['id'])
        self.sweep(times=2)
        self.assert_healthy(self.neighbour)

    def test_event_is_still_believed_afterwards(self):
        port = self.neutron.add_port()
        self.boot(self.neighbour, port)
        self.neutron.lose(self.neighbour['id'])
        self.sweep(times=2)
        self.delete_port(port)
        self.assert_no_trace(port)
        self.assert_healthy(self.neighbour)
