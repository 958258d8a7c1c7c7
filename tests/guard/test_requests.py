# SPDX-License-Identifier: Apache-2.0

"""Which requests the guard refuses, and what it says."""

from neutron_lib import context
from neutron_lib.plugins import directory

from tests.guard import base
from tests.guard import neutron_api as api


class EnforceTest(base.GuardTestCase):

    def test_without_the_guard_nothing_stops_them(self):
        api.unload_guard()
        self.assert_deletes(api.ADMIN, self.attached_port())
        self.assert_disowns(api.MEMBER)
        self.assert_deletes(api.MEMBER)

    def test_admin_cannot_delete(self):
        self.assert_refused(
            api.delete(self.port, api.ADMIN),
            f'Cannot delete port {self.port["id"]}',
            f'openstack server remove port {self.server} {self.port["id"]}')
        self.assertIn("Refused to let user 'admin@Default'", self.log.output)

    def test_member_cannot_delete(self):
        response = api.delete(self.port, api.MEMBER)
        if api.RELEASE < 29:
            self.assert_refused(response, self.server)
        else:
            # The default policy comes first.
            self.assertEqual(403, response.status_int)

    def test_nobody_can_disown(self):
        for who in (api.MEMBER, api.ADMIN):
            for change in (
                {'device_id': ''},
                {'device_id': self.network['id']},
                {'device_owner': ''},
                {'device_owner': 'compute:other', 'name': 'renamed'},
                {'device_id': '', 'device_owner': ''},
            ):
                self.assert_refused(
                    api.update(self.port, who, **change),
                    f'change {min(change)}', self.server)

    def test_trunk_parent_gets_the_guards_reason(self):
        api.create('trunk', port_id=self.port['id'])
        self.assert_refused(
            api.delete(self.port, api.ADMIN), 'server remove port')

    def test_service_role_alone_is_not_nova(self):
        octavia = api.caller('octavia', 'admin,service')
        self.assert_refused(api.delete(self.port, octavia))

    def test_namesake_in_another_domain_is_not_nova(self):
        namesake = api.caller('neutron', 'admin', domain='customer')
        self.assert_refused(api.delete(self.port, namesake))

    def test_service_token_needs_the_role(self):
        who = {**api.ADMIN, 'X-Service-Roles': 'admin,member'}
        self.assert_refused(api.delete(self.port, who))


class AllowedWithoutAskingTest(base.GuardTestCase):

    def tearDown(self):
        self.assertEqual(0, self.nova.call_count)
        self.assertEqual('', self.log.output)
        super().tearDown()

    def test_novas_account(self):
        self.assert_deletes(api.NOVA, self.attached_port())
        self.assert_disowns(api.NOVA)

    def test_configured_accounts(self):
        by_id = api.caller('one', 'admin')
        by_name = api.caller('Nova@example.org', 'admin', domain='Services')
        self.configure(
            nova_accounts=[by_id['X-User-Id'], 'nova@example.org@services'])
        self.assert_deletes(by_id, self.attached_port())
        self.assert_deletes(by_name)

    def test_service_token(self):
        who = {**api.MEMBER, 'X-Service-Roles': 'reader,service'}
        self.assert_deletes(who, self.attached_port())
        self.assert_disowns(who)

    def test_configured_service_token_role(self):
        self.configure(service_token_roles=['Compute'])
        self.assert_deletes({**api.ADMIN, 'X-Service-Roles': 'compute'})

    def test_exempt_role(self):
        self.configure(exempt_roles=['port-surgeon'])
        self.assert_disowns(api.caller('sam', 'member,reader,Port-Surgeon'))

    def test_update_that_keeps_both_fields(self):
        response = api.update(
            self.port, api.MEMBER, name='renamed', device_id=self.server,
            device_owner='compute:nova')
        self.assertEqual('renamed', response.json['port']['name'])

    def test_giving_a_free_port_a_server(self):
        port = self.attached_port(device_id='', device_owner='')
        response = api.update(
            port, api.MEMBER, device_id=self.server, device_owner='compute:a')
        self.assertEqual(self.server, response.json['port']['device_id'])

    def test_ports_that_name_no_server(self):
        for fields in (
            {'device_id': '', 'device_owner': ''},
            {'device_id': ''},
            {'device_id': '../flavors?x='},
            {'device_id': self.server + '/ips'},
            {'device_owner': ''},
            {'device_owner': 'Octavia'},
        ):
            self.assert_deletes(api.ADMIN, self.attached_port(**fields))

    def test_neutrons_own_changes(self):
        ml2, neutron = directory.get_plugin(), context.get_admin_context()
        ml2.update_port_status(neutron, self.port['id'], 'ACTIVE')
        ml2.delete_port(neutron, self.port['id'])
        self.assertEqual(404, api.show(self.port).status_int)

    def test_neutrons_rollback_in_a_users_request(self):
        user = context.Context('someone', api.PROJECT, roles=['member'])
        directory.get_plugin().delete_port(
            user, self.port['id'], l3_port_check=False)
        self.assertEqual(404, api.show(self.port).status_int)


class LogTest(base.GuardTestCase):

    mode = 'log'

    def test_delete_goes_through_with_one_line(self):
        self.assert_deletes(api.ADMIN)
        self.assertEqual(
            f"Would have refused to let user 'admin@Default' "
            f"({api.ADMIN['X-User-Id']}) of project "
            f"{api.ADMIN['X-Project-Id']} delete port {self.port['id']}: it "
            f"is attached to server {self.server}.\n", self.log.output)

    def test_disown_goes_through_with_one_line(self):
        self.assert_disowns(api.MEMBER)
        [line] = self.log.output.splitlines()
        self.assertIn('change device_id and device_owner of port', line)

    def test_no_line_for_what_enforce_allows(self):
        self.nova_lists_server(task_state='deleting')
        self.assert_deletes(api.ADMIN)
        self.assertEqual('', self.log.output)

    def test_no_failure_of_nova_stops_the_request(self):
        for reply in ({'status_code': 503}, {'json': {'servers': [None]}}):
            self.nova.get(self.servers_url, **reply)
            self.assert_deletes(api.ADMIN, self.attached_port())
        self.assertEqual(2, self.log.output.count('could not be asked'))
