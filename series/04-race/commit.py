# SPDX-License-Identifier: Apache-2.0

from vifguard.patching import edits as e
from vifguard.patching import series

MANAGER = 'nova/compute/manager.py'
NETWORK_API = 'nova/network/neutron.py'
ATTACH = 'ComputeManager.attach_interface'
DETACH = 'ComputeManager.detach_interface'
HANDLER = 'ComputeManager._process_instance_vif_deleted_event'
DISPATCHER = 'ComputeManager.external_instance_event'
DEADLOCK = 'our code takes that lock too, which would deadlock'

# A vendor may have renamed the port's lock, or made a fix of its own.
CHECKS = (
    e.Expect(MANAGER, ATTACH, e.Text('interface-%s-%s')),
    e.Expect(MANAGER, DETACH, e.Text('interface-%s-%s')),
    e.Expect(MANAGER, DISPATCHER,
             e.Call('self._process_instance_vif_deleted_event')),
    e.Forbid(MANAGER, DISPATCHER, e.Text('interface-'), DEADLOCK),
    e.Forbid(MANAGER, DISPATCHER, e.Text('refresh_cache-'), DEADLOCK),
    e.Forbid(MANAGER, HANDLER, e.Text('interface-'), DEADLOCK),
    e.Forbid(MANAGER, HANDLER, e.Text('refresh_cache-'), DEADLOCK),
)

FIX = (
    e.Members(NETWORK_API, 'get_client', ('port_exists',)),
    e.Members(NETWORK_API, 'API._show_port',
              ('is_port_deleted', 'remove_cached_vif'),
              released=('ff6590f5c416fc22',)),
    e.Members(MANAGER, 'ComputeManager._detach_interface',
              ('_remove_deleted_vif', '_recheck_attached_port')),

    # The lock. The handler's own detach and cache write give way to ours.
    e.Replace(
        MANAGER, HANDLER, """
        # This updates the stored cache. Our copy of it is never
        # saved, and serves only the later events of the batch.
        self._remove_deleted_vif(context, instance, vif)
        """,
        old=e.Try(e.Call('self.driver.detach_interface')),
        known=('65ef63412c7bdc6a', '8ca43f0cb2ce14e8')),
    e.Replace(
        MANAGER, HANDLER, '',
        old=e.Call('neutron.update_instance_cache_with_nw_info'),
        known=('1bf0dec45cf1ec57',)),

    # The recheck.
    e.BeforeReturn(
        MANAGER, ATTACH, 'self._recheck_attached_port(context, instance, vif)',
        of=e.Call('do_attach_interface'), name='vif'),
    e.AddException(MANAGER, ATTACH, 'exception.PortNotFound',
                   beside='exception.Invalid'),
)

# Nova's own tests of the handler. message.txt says why they change.
TESTS = 'nova/tests/unit/compute/test_compute_mgr.py'
REMOVES = 'ComputeManagerUnitTestCase.test_process_instance_vif_deleted_event'
CANNOT_DETACH = REMOVES + '_not_implemented_error'
HAS_NO_GUEST = REMOVES + '_instance_not_found'
FAILS = (
    'ComputeManagerUnitTestCase.test_external_instance_event_with_exception')
CACHE_ASSERTION = e.Call(
    'update_instance_cache_with_nw_info.assert_called_once_with')
STORE = 'self._store_info_cache(info_cache)'
NOT_SAVED = 'update_instance_cache_with_nw_info.assert_not_called()'

CHANGED_TESTS = (
    e.Members(TESTS, 'ComputeManagerUnitTestCase.test_process_instance_event',
              ('_store_info_cache',)),
    e.Insert(TESTS, REMOVES, STORE, after=e.Assign('inst_obj')),
    e.Replace(TESTS, REMOVES, """
        update_instance_cache_with_nw_info.assert_called_once_with(
            self.compute.network_api, self.context, mock.ANY,
            nw_info=[vif1])
        """, old=CACHE_ASSERTION, known=('0d343f137c41e975',)),
    e.Insert(TESTS, CANNOT_DETACH, STORE, after=e.Assign('inst_obj')),
    e.Replace(TESTS, CANNOT_DETACH, """
        update_instance_cache_with_nw_info.assert_called_once_with(
            self.compute.network_api, self.context, mock.ANY, nw_info=[])
        """, old=CACHE_ASSERTION, known=('f1459307151ff9f5',)),
    # Before Nova's commit a15707e679, a failed detach dropped the entry too.
    series.Only(last=33, edits=(
        e.Replace(TESTS, HAS_NO_GUEST, NOT_SAVED, old=CACHE_ASSERTION,
                  known=('f1459307151ff9f5',)),
        e.Replace(TESTS, FAILS, NOT_SAVED, old=CACHE_ASSERTION,
                  known=('cdb9411eeb399be5',)),
    )),
)

COMMIT = series.Commit(
    stable=True,
    edits=(*CHECKS, *FIX, *CHANGED_TESTS),
    files=(
        'nova/tests/functional/regressions/test_port_deleted_during_attach.py',
        'nova/tests/unit/compute/test_deleted_ports.py',
        'releasenotes/notes/deleted-port-race-8f3b61c2a7d9e054.yaml',
    ))
