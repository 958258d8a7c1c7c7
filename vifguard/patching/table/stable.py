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

"""The part that stable branches can take: the lock and the recheck."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

REPRODUCER = (
    'nova/tests/functional/regressions/test_port_deleted_during_attach.py')
UNIT_TESTS = 'nova/tests/unit/compute/test_deleted_ports.py'
TEST_SET_UP = 'ComputeManagerUnitTestCase.setUp'
REMOVAL = 'ComputeManager._remove_deleted_vif'
DROP_FROM_CACHE = '''
    def drop_from_cache(impl, context, instance, port_id):
        """Drop one VIF from the info cache as it is now."""
        with lockutils.lock('refresh_cache-%s' % instance.uuid):
            compute_utils.refresh_info_cache_for_instance(context, instance)
            cached = instance.get_network_info()
            others = network_model.NetworkInfo(
                vif for vif in cached if vif['id'] != port_id)
            if len(others) != len(cached):
                update_instance_cache_with_nw_info(
                    impl, context, instance, nw_info=others)
    '''
RECHECK = '''
    deleted_ports.recheck(context, instance, self.host,
                          network_info[0], self._remove_deleted_vif)
    '''


def steps() -> tuple[e.Step, ...]:
    return (_client_exception(),
            e.Step('reproducer', stable=True, files=(REPRODUCER,)),
            _race())


def _client_exception() -> e.Step:
    old = 'exception.PortNotFound'
    return e.Step('client-exception', stable=True, files=(
        c.NOTES + 'detach-deleted-port-5d0c7a41e9b3f286.yaml',
    ), edits=(
        e.Rename(c.NETWORK_API, 'API.deallocate_port_for_instance', old,
                 'neutron_client_exc.PortNotFoundClient'),
        e.AddMember(c.NETWORK_API, 'update_instance_cache_with_nw_info',
                    DROP_FROM_CACHE),
        e.Insert(c.NETWORK_API, 'API.deallocate_port_for_instance',
                 after=e.Call('instance.get_network_info'), code="""
            # A refresh would also drop other deleted ports' VIFs.
            drop_from_cache(self, context, instance, port_id)
            return instance.get_network_info(), port_allocation
            """),
        # It raised an exception that the real client never does.
        e.Rename('nova/tests/unit/network/test_neutron.py',
                 'TestAPI.'
                 'test_deallocate_port_for_instance_port_already_deleted',
                 old, 'exceptions.PortNotFoundClient'),
    ))


def _race() -> e.Step:
    return e.Step('race', stable=True, files=(
        c.DELETED_PORTS, UNIT_TESTS,
        c.NOTES + 'deleted-port-race-8f3b61c2a7d9e054.yaml',
    ), edits=(*_hooks(), *_tests()))


def _hooks() -> tuple[e.Edit, ...]:
    return (
        e.Import(c.MANAGER, 'from nova.compute import deleted_ports'),
        e.Rename(c.MANAGER, 'ComputeManager.attach_interface',
                 'exception.Invalid',
                 'exception.Invalid, exception.PortNotFound'),
        e.Wrap(c.MANAGER, c.ATTACH, e.Call('self.driver.attach_interface'), """
            with deleted_ports.lock_created_port(instance.uuid, port_id,
                                                 network_info[0]):
            """),
        # The rollback would forget a NIC that the driver may have left.
        e.Insert(c.MANAGER, c.ATTACH, code=RECHECK,
                 before=e.Call('self._deallocate_port_for_instance')),
        e.Insert(c.MANAGER, c.ATTACH, code=RECHECK,
                 after=e.Call('instance.save')),

        # The rest of Nova's handler becomes the removal that both use.
        e.Split(c.MANAGER, c.EVENT_HANDLER, e.Assign('network_info'), """
                deleted_ports.handle_event(context, instance, deleted_vif_id,
                    network_info, self._remove_deleted_vif)

            def _remove_deleted_vif(self, context, instance, deleted_vif_id,
                                    network_info):
            """),
        e.ReplaceHeader(c.MANAGER, REMOVAL, e.Call('enumerate'),
                        'for vif in network_info:'),
        e.Replace(c.MANAGER, REMOVAL, e.Delete(), ''),
        e.Replace(c.MANAGER, REMOVAL,
                  e.Call('neutron.update_instance_cache_with_nw_info'), """
            neutron.drop_from_cache(
                self.network_api, context, instance, deleted_vif_id)
            """),
    )


def _tests() -> tuple[e.Edit, ...]:
    return (
        e.ReplaceBody(REPRODUCER,
                      'PortDeletedDuringAttachTest._assert_outcome', """
            def only_the_boot_port_is_left():
                expected = [self.neutron.port_1['id']]
                cached = self._load_server().get_network_info()
                self.assertEqual(expected, [vif['id'] for vif in cached])
                self.assertEqual(
                    expected, list(self.manager.driver._interfaces))

            # The NIC is removed once the attach has let go of the lock.
            self._wait_for_assert(only_the_boot_port_is_left)
            """),
        e.Import(REPRODUCER, 'from oslo_concurrency import lockutils'),
        e.Import(REPRODUCER, 'from nova.compute import deleted_ports'),
        e.Import(REPRODUCER, 'from nova import exception'),
        e.AddMember(
            REPRODUCER, 'PortDeletedDuringAttachTest._assert_outcome', """
            def test_hot_plug_fails_after_it_took_effect(self):
                attach = self.manager.driver.attach_interface

                def attach_and_fail(*args):
                    attach(*args)
                    raise exception.InternalError('No answer')

                self.manager.driver.attach_interface = attach_and_fail
                self._attach(lambda: self.neutron.delete_port(self.port_id))
                self._assert_outcome()

            def test_attach_by_network_holds_the_lock_of_its_port(self):
                def try_lock(ctxt, instance, image_meta, vif):
                    try:
                        with deleted_ports.lock(
                                instance.uuid, vif['id'], blocking=False):
                            seen.append('free')
                    except lockutils.AcquireLockFailedException:
                        seen.append('held')

                seen = []
                self._before(self.manager.driver, 'attach_interface', try_lock)
                self.api.attach_interface(self.server['id'], {
                    'interfaceAttachment': {
                        'net_id': self.neutron.network_1['id']}})
                self.assertEqual(['held'], seen)
            """),
        e.Insert(c.MANAGER_TESTS, TEST_SET_UP, after=e.Call('super().setUp'),
                 code='self._stub_cache_reloads()'),
        e.AddMember(c.MANAGER_TESTS, TEST_SET_UP, """
            def _stub_cache_reloads(self):
                # These need a database. test_deleted_ports covers them.
                self.stub_out('nova.network.neutron.compute_utils',
                              mock.Mock())
                self.stub_out(
                    'nova.compute.deleted_ports._remove_unless_detached',
                    lambda ctxt, instance, vif, remove: remove(
                        ctxt, instance, vif['id'], [vif]))
            """),
    )
