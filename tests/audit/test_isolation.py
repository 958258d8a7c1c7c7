# SPDX-License-Identifier: Apache-2.0

"""isolate_vif is advised only where it cuts off no healthy server."""

from importlib import metadata

import fixtures

from tests.audit import base
from vifguard.audit import model

SET_IT = 'Set [os_vif_ovs] isolate_vif'


class IsolationTest(base.AuditTestCase):
    def setUp(self):
        super().setUp()
        self.installed = {'nova': '34.0.0', 'os-vif': '5.2.0'}
        self.useFixture(fixtures.MockPatchObject(
            metadata, 'version', self.version_of))

    def version_of(self, package, real=metadata.version):
        if package not in ('nova', 'os-vif'):
            return real(package)
        if package not in self.installed:
            raise metadata.PackageNotFoundError(package)
        return self.installed[package]

    def advice(self, *args):
        """Return all that the audit says of a host with an untagged zombie."""
        self.cloud.ports.pop(self.port['id'], None)
        self.wire(self.port, model.Wiring.UNTAGGED)
        self.assertEqual(3, self.audit('-f', 'json', *args), self.err)
        self.assertNotIn('isolate_vif', self.out)
        return self.err

    def test_safe_releases(self):
        for self.installed['os-vif'] in (
            '3.7.1', '3.7.2.dev3', '4.1.0', '4.10.0', '5.2.0+vendor1',
        ):
            self.assertIn(SET_IT, self.advice())

    def test_harmful_releases(self):
        for self.installed['os-vif'], harm in (
            ('2.7.2', 'running servers'), ('3.2.0', 'running servers'),
            ('3.3.0', 'trunk'), ('3.7.0', 'trunk'), ('3.7.1.dev2', 'trunk'),
            ('4.0.0', 'trunk'), ('4.1.0.dev1', 'trunk'),
        ):
            self.assertRegex(self.advice(), f'Leave .*isolate_vif off.*{harm}')
            self.assertNotIn(SET_IT, self.err)

    def test_version_that_cannot_be_read(self):
        def assert_cautious(*args):
            self.assertIn('Cannot read the version', self.advice(*args))
            self.assertNotIn(SET_IT, self.err)

        assert_cautious('--connect', 'test+ssh://compute-1/default')
        assert_cautious('--connect', 'test+unix:///default?socket=tunnel')
        assert_cautious(
            '--all-hosts', '--connect', 'test:///{host}',
            '--ovsdb', 'unix:{host}')
        for self.installed in (
            {'os-vif': '5.2.0'}, {'nova': '34.0.0'},
            {'nova': '34.0.0', 'os-vif': 'unknown'},
        ):
            assert_cautious()

    def test_value_that_is_no_boolean_stops_nothing(self):
        self.conf.write_text(
            f'{self.cloud.nova_conf()}[os_vif_ovs]\nisolate_vif =\n')
        self.assertIn(SET_IT, self.advice())

    def test_host_that_has_it_set(self):
        self.conf.write_text(
            f'{self.cloud.nova_conf()}[os_vif_ovs]\nisolate_vif = True\n')
        self.installed['os-vif'] = '3.1.1'
        self.assertClean()
        self.assertIn('Turn [os_vif_ovs] isolate_vif off', self.err)
        self.installed['os-vif'] = '4.2.1'
        self.assertNotIn('isolate_vif', self.advice())
