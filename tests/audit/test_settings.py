# SPDX-License-Identifier: Apache-2.0

"""nova.conf and clouds.yaml, as people and deployment tools write them."""

from unittest import mock

import fixtures

from tests.audit import base
from tests.audit import standins


class SettingsTest(base.AuditTestCase):
    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
        return str(path)

    def replace_password_line(self, line):
        self.conf.write_text(self.cloud.nova_conf().replace(
            f'password = {standins.PASSWORD}', line))

    def test_bom_crlf_comments_and_quotes(self):
        self.cloud.password = 'a#b$c'
        self.replace_password_line('# old\n; older\npassword="a#b$$c" ')
        self.conf.write_bytes(
            b'\xef\xbb\xbf' + self.conf.read_bytes().replace(b'\n', b'\r\n') +
            b'# Latin-1: \xe9')
        self.assertClean()

    def test_later_files_and_directories_win(self):
        self.cloud.password = 'new'
        self.write('conf.d/10-secret.conf', '[neutron]\npassword = new')
        stale = self.write('stale.conf', '[neutron]\npassword = stale')
        folder = str(self.folder / 'conf.d')
        self.assertClean('--config-file', stale, '--config-dir', folder)
        self.assertFails(
            'refused', '--config-dir', folder, '--config-file', stale)

    def test_novas_usual_files_give_the_addresses(self):
        self.write('.nova/nova.conf', self.cloud.nova_conf())
        self.write('.nova/nova-compute.conf', (
            '[DEFAULT]\nmy_ip = 127.0.0.1\n'
            '[libvirt]\nconnection_uri = test:///default\n'
            '[os_vif_ovs]\novsdb_connection = tcp:$my_ip:1'))
        self.assertClean(config=False)
        self.libvirt.openAuth.assert_called_with(
            'test:///default', mock.ANY, self.libvirt.VIR_CONNECT_RO)
        self.switch_class.assert_called_with(['tcp:127.0.0.1:1'], 20, None)

    def test_usual_folder_is_read_before_a_named_file(self):
        self.write('.nova/nova.conf', '')
        self.write('.nova/nova.conf.d/uri.conf', (
            '[libvirt]\nconnection_uri = test:///default\n'
            '[neutron]\npassword = stale'))
        self.assertClean()
        self.assertEqual(
            'test:///default', self.libvirt.openAuth.call_args[0][0])

    def test_no_copy_of_a_file_is_left_behind(self):
        scratch = self.folder / 'tmp'
        scratch.mkdir()
        self.useFixture(fixtures.MonkeyPatch('tempfile.tempdir', str(scratch)))
        self.assertClean()
        self.assertFails('line 1', '--config-file', self.write('bad', 'x'))
        self.assertEqual([], list(scratch.iterdir()))

    def test_auth_section(self):
        self.conf.write_text(self.cloud.nova_conf().replace(
            '[neutron]', '[neutron]\nauth_section = account\n[account]'))
        self.assertClean()

    def test_missing_file(self):
        absent = str(self.folder / 'absent.conf')
        self.assertFails(absent, '--config-file', absent)

    def test_no_credentials(self):
        self.conf.write_text('[DEFAULT]\n')
        self.assertFails(f'No [neutron] auth_type in {self.conf}')

    def test_bad_line_is_located_but_not_quoted(self):
        self.replace_password_line(f'password {standins.PASSWORD}')
        self.assertFails(f'{self.conf}, line 8')

    def test_indented_password_is_not_quoted(self):
        for start in ('[neutron]', '[neutron]\nauth_section = own\n[own]'):
            self.conf.write_text(
                f'{start}\nauth_type = password\n'
                f'  password = {standins.PASSWORD}\n')
            self.assertFails('auth_type count as part of its value')

    def test_dollar_in_a_password_does_not_give_it_away(self):
        self.replace_password_line('password = a$secret')
        self.assertFails('Write $$')
        self.assertNotIn('secret', self.err)

    def test_utf16(self):
        self.conf.write_text(self.cloud.nova_conf(), encoding='utf-16')
        self.assertFails('not UTF-8')

    def test_oversized_file(self):
        self.conf.write_text('#' * (4 * 1024 * 1024 + 1))
        self.assertFails('limit of 4 MiB')

    def use_clouds_yaml(self, content):
        self.conf.write_text('')
        self.useFixture(fixtures.EnvironmentVariable(
            'OS_CLIENT_CONFIG_FILE', self.write('clouds.yaml', content)))

    def test_os_cloud(self):
        self.use_clouds_yaml(self.cloud.clouds_yaml())
        self.assertClean('--os-cloud', 'mine')
        self.assertFails('Cloud yours was not found', '--os-cloud', 'yours')

    def test_bad_clouds_yaml_is_not_quoted(self):
        self.use_clouds_yaml(f'clouds:\n  password: @{standins.PASSWORD}')
        self.assertFails('clouds.yaml', '--os-cloud', 'mine')
