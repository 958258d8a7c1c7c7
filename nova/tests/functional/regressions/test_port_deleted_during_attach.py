# SPDX-License-Identifier: Apache-2.0

from concurrent import futures
import contextlib
import threading

import fixtures
from neutronclient.common import exceptions as neutron_client_exc
from oslo_concurrency import lockutils

from nova import context
from nova import objects
from nova.tests.functional import integrated_helpers

# Only a test that fails waits this long.
TIMEOUT = 60


class PortDeletedDuringAttachTest(integrated_helpers._IntegratedTestBase):
    """Regression test for a port that is deleted while it is being attached.

    An attach binds the port, writes the info cache and then hot-plugs the
    NIC. The handler of network-vif-deleted ran at any point of that, and
    looked only in the cache. When it found nothing to detach, the guest kept
    a NIC that no API shows or removes.
    """

    microversion = 'latest'
    ADMIN_API = True

    def setUp(self):
        super().setUp()
        self.ctxt = context.get_admin_context()
        self.manager = self.compute.manager
        self.port_id = self.neutron.create_port()['port']['id']
        self.server = self._create_server(
            networks=[{'port': self.neutron.port_1['id']}])
        self._before(self.neutron, 'show_port', self._fail_like_the_client)
        self.threads = futures.ThreadPoolExecutor(max_workers=2)
        self.addCleanup(self.threads.shutdown)

    def _fail_like_the_client(self, port_id, **params):
        # The fixture would raise nova's PortNotFound.
        if port_id not in self.neutron._ports:
            raise neutron_client_exc.PortNotFoundClient()

    def _before(self, owner, name, action):
        real = getattr(owner, name)

        def stub(*args, **kwargs):
            action(*args, **kwargs)
            return real(*args, **kwargs)

        self.useFixture(fixtures.MockPatchObject(owner, name, stub))

    def _load_server(self):
        return objects.Instance.get_by_uuid(
            self.ctxt, self.server['id'], expected_attrs=['info_cache'])

    @contextlib.contextmanager
    def _attaching(self, **attachment):
        """Hold an attach just before its hot-plug while the block runs."""
        is_held, may_go_on = threading.Event(), threading.Event()

        def hold(ctxt, instance, image_meta, vif):
            self.port_id = vif['id']
            is_held.set()
            may_go_on.wait(TIMEOUT)

        self._before(self.manager.driver, 'attach_interface', hold)
        request = self.threads.submit(
            self.api.api_post, '/servers/%s/os-interface' % self.server['id'],
            {'interfaceAttachment': attachment}, check_response_status=[404])
        try:
            self.assertTrue(is_held.wait(TIMEOUT))
            yield
        finally:
            may_go_on.set()
        request.result(TIMEOUT)

    def _start_event(self, instance):
        """Start the handler, and let it end or get to the port's lock."""
        went_as_far_as_it_can = threading.Event()

        def note_the_lock(name, *args, **kwargs):
            if name == 'interface-%s-%s' % (instance.uuid, self.port_id):
                went_as_far_as_it_can.set()

        self._before(lockutils, 'lock', note_the_lock)
        event = objects.InstanceExternalEvent(
            instance_uuid=instance.uuid, name='network-vif-deleted',
            tag=self.port_id, status='completed', data={})
        handler = self.threads.submit(
            self.manager.external_instance_event, self.ctxt, [instance],
            [event])
        handler.add_done_callback(lambda _: went_as_far_as_it_can.set())
        self.assertTrue(went_as_far_as_it_can.wait(TIMEOUT))
        return handler

    def _assert_outcome(self):
        guest_nics = self.manager.driver._interfaces
        self.assertNotIn(self.port_id, guest_nics)
        living = {self.neutron.port_1['id']}
        cached = {vif['id'] for vif in self._load_server().get_network_info()}
        self.assertEqual(living, cached)

    def test_case_a_event_comes_before_the_plug(self):
        with self._attaching(port_id=self.port_id):
            self.neutron.delete_port(self.port_id)
            handler = self._start_event(self._load_server())
            is_handled_before_the_hot_plug = handler.done()
            self.assertFalse(is_handled_before_the_hot_plug)
        handler.result(TIMEOUT)
        self._assert_outcome()

    def test_case_a_with_a_port_that_the_attach_has_created(self):
        with self._attaching(net_id=self.neutron.network_1['id']):
            self.neutron.delete_port(self.port_id)
            self._start_event(self._load_server()).result(TIMEOUT)
        self._assert_outcome()

    def test_case_b_event_carries_an_instance_from_before_the_attach(self):
        stale = self._load_server()
        with self._attaching(port_id=self.port_id):
            self.neutron.delete_port(self.port_id)
        self._start_event(stale).result(TIMEOUT)
        self._assert_outcome()

    def test_case_c_refresh_drops_the_vif_before_the_event(self):
        with self._attaching(port_id=self.port_id):
            self.neutron.delete_port(self.port_id)
            self.manager.network_api.get_instance_nw_info(
                self.ctxt, self._load_server())
        self._start_event(self._load_server()).result(TIMEOUT)
        self._assert_outcome()
