# SPDX-License-Identifier: Apache-2.0

"""What the stable part changes in tests. series/race.txt says why."""

from __future__ import annotations

import typing as ty

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

REPRODUCER = c.REGRESSIONS + 'test_port_deleted_during_attach.py'
UNIT_TESTS = 'nova/tests/unit/compute/test_deleted_ports.py'
COMPUTE_TESTS = 'nova/tests/unit/compute/test_compute.py'


def edits(release: int) -> tuple[e.Edit, ...]:
    return (
        e.ReplaceBody(REPRODUCER,
                      'PortDeletedDuringAttachTest._assert_outcome', """
            expected = [self.neutron.port_1['id']]
            cached = self._load_server().get_network_info()
            self.assertEqual(expected, [vif['id'] for vif in cached])
            self.assertEqual(expected, list(self.manager.driver._interfaces))
            """),
        e.AddMember(
            REPRODUCER, 'PortDeletedDuringAttachTest._assert_outcome', """
            def test_event_leaves_the_hot_plug_of_a_new_port_alone(self):
                def race(ctxt, instance, image_meta, vif):
                    self.port_id = vif['id']
                    self.neutron.delete_port(self.port_id)
                    self._send_event(self._load_server())
                    detaches_meanwhile.append(detach.call_count)
                    # A move that began now would fail on a cached port.
                    cached = self._load_server().get_network_info()
                    self.assertNotIn(vif['id'], [v['id'] for v in cached])

                detach, detaches_meanwhile = mock.Mock(), []
                self._before(self.manager.driver, 'detach_interface', detach)
                self._before(self.manager.driver, 'attach_interface', race)
                wanted = {'net_id': self.neutron.network_1['id']}
                self.api.api_post(
                    '/servers/%s/os-interface' % self.server['id'],
                    {'interfaceAttachment': wanted},
                    check_response_status=[404])
                self.assertEqual([0], detaches_meanwhile)
                self._assert_outcome()
            """),
        *(_test_of_a_refusal() if release >= 34 else ()),
        *_tests_of_the_lock(), *_tests_of_the_handler(release))


def _test_of_a_refusal() -> ty.Iterator[e.Edit]:
    yield e.Import(REPRODUCER, 'from nova.compute import utils')
    yield e.Import(REPRODUCER, 'from nova import exception')
    yield e.AddMember(
        REPRODUCER, 'PortDeletedDuringAttachTest._assert_outcome', """
        def test_vif_stays_cached_if_the_plugged_guest_refuses(self):
            def race(*args, phase, **kwargs):
                if phase == 'end':
                    self.neutron.delete_port(self.port_id)
                    self._send_event(self._load_server())

            self._before(utils, 'notify_about_instance_action', race)
            self._before(self.manager.driver, 'detach_interface',
                         mock.Mock(side_effect=exception.NovaException))
            self._attach(before_the_hot_plug=lambda: None)
            # So the user can still detach it.
            cached = self._load_server().get_network_info()
            self.assertIn(self.port_id, [vif['id'] for vif in cached])
        """)


def _tests_of_the_lock() -> ty.Iterator[e.Edit]:
    for name in ('attach_interface', 'attach_interface_with_qos',
                 'detach_interface'):
        test = f'ComputeAPITestCase.test_{name}'
        yield e.ReplaceMock(COMPUTE_TESTS, test, 'nova.utils.synchronized',
                            "mock.patch('nova.compute.manager.lockutils')")
        yield e.Replace(
            COMPUTE_TESTS, test, e.Call('mock_lock.assert_called_once_with'),
            'mock_lock.lock.assert_called_once_with(lock_name, blocking=True)')


def _tests_of_the_handler(release: int) -> ty.Iterator[e.Edit]:
    handler = 'test_process_instance_vif_deleted_event'
    left_in_cache = {handler: '[vif1]',
                     handler + '_not_implemented_error': '[]'}
    if release < 34:  # These drop the cache entry before the detach fails.
        yield e.Rename(
            UNIT_TESTS, 'DeletedPortTest.'
            'test_cache_after_the_guest_has_refused_every_detach',
            'self.assertIn', 'self.assertNotIn')
        left_in_cache[handler + '_instance_not_found'] = '[]'
        left_in_cache['test_external_instance_event_with_exception'] = '[vif1]'
    for name, left in left_in_cache.items():
        test = f'ComputeManagerUnitTestCase.{name}'
        yield e.Insert(c.MANAGER_TESTS, test, after=e.Assign('info_cache'),
                       code="""
            stored = info_cache.obj_clone()
            self.stub_out('nova.compute.utils.refresh_info_cache_for_instance',
                          lambda _, inst: setattr(inst, 'info_cache', stored))
            """)
        yield e.Replace(c.MANAGER_TESTS, test, e.Call(
            'update_instance_cache_with_nw_info.assert_called_once_with'), f"""
            update_instance_cache_with_nw_info.assert_called_once_with(
                self.compute.network_api, self.context, mock.ANY, {left})
            """)
