# SPDX-License-Identifier: Apache-2.0

"""The options: found by the generator, and checked before the first call."""

import subprocess
import sys

import fixtures
from oslo_config import cfg
import testtools

from tests.guard import base
from tests.guard import neutron_api as api
from vifguard import errors
from vifguard.guard import conf
from vifguard.guard import plugin


class OptionsTest(testtools.TestCase):

    def setUp(self):
        super().setUp()
        self.folder = self.useFixture(fixtures.TempDir()).path

    def load(self, lines):
        options = cfg.ConfigOpts()
        options(['--config-file', api.write_config(
            self.folder, f'[vifguard]\n{lines}\n')])
        return conf.load(options)

    def test_default_is_log(self):
        self.assertFalse(self.load('').enforce)

    def test_lists_as_people_write_them(self):
        settings = self.load('# why\r\nexempt_roles = Heat , octavia,\r\n')
        self.assertEqual({'heat', 'octavia'}, settings.exempt_roles)

    def test_bad_values_name_their_option(self):
        for line in (
            'mode = enforcing',
            'mode =',
            'nova_timeout = soon',
            'nova_timeout = 0',
            'nova_timeout =',
            'trust_server_actions = perhaps',
            'trust_server_actions =',
            'trust_server_actions = false\nservice_token_roles =',
            'nova_accounts = nova',
            'nova_accounts = nova@',
            'exempt_roles = $missing',
            'service_token_roles = service,Member',
        ):
            error = self.assertRaises(errors.Error, self.load, line)
            self.assertIn(line.split()[0], str(error))

    def test_bad_value_stops_neutron(self):
        path = api.write_config(self.folder, '[vifguard]\nmode = on\n')
        done = subprocess.run(
            [sys.executable, '-c', 'import neutron.wsgi.api'],
            env={'OS_NEUTRON_CONFIG_DIR': self.folder,
                 'OS_NEUTRON_CONFIG_FILES': path},
            capture_output=True, text=True, timeout=300)
        self.assertEqual(1, done.returncode)
        self.assertRegex(
            done.stderr.splitlines()[-1],
            'vifguard plugin cannot start.*mode.*log, enforce')
        self.assertNotIn('Traceback', done.stderr)

    def test_generator_finds_every_option(self):
        sample = subprocess.check_output(
            [sys.executable, '-m', 'oslo_config.generator',
             '--namespace', 'vifguard'], text=True)
        self.assertIn('[vifguard]', sample)
        for option in conf.OPTS:
            self.assertIn(f'\n#{option.name} =', sample)


class PrerequisitesTest(base.GuardTestCase):

    def assert_stops(self, reason):
        stop = self.assertRaises(SystemExit, plugin.GuardPlugin)
        self.assertIn(reason, str(stop))

    def test_enforce_needs_keystone(self):
        self.override(None, auth_strategy='noauth')
        self.assert_stops('auth_strategy = keystone')

    def test_enforce_needs_credentials(self):
        self.override('nova', auth_type=None)
        self.assert_stops('[nova] section')

    def test_unknown_kind_of_credentials(self):
        self.override('nova', auth_type='pasword')
        self.assert_stops('pasword')

    def test_log_says_that_it_has_no_credentials(self):
        self.override('nova', auth_type=None)
        self.configure(mode='log')
        self.assert_deletes(api.ADMIN)
        self.assertIn('credentials are missing', self.log.output)
