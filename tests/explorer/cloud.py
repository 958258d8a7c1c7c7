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

"""The functional tests' cloud, with calls that bypass nova-api and RPC."""

import contextlib
import os

import fixtures
import oslo_messaging

from nova import context
from nova.db.api import api as api_db_api
from nova.db.main import api as main_db_api
from nova import objects
from nova.tests.functional.interfaces import test_resources


class Cloud(test_resources.ResourcesBase):
    """One host and one server, in a process that can be forked."""

    def setUp(self):
        # A native thread would not survive a fork.
        self.useFixture(fixtures.MockPatch(
            'nova.utils.tpool_wrap', lambda target, autowrap=(): target))
        # A child has its own copy of the databases, which are in memory.
        self.useFixture(fixtures.MockPatch(
            'oslo_db.sqlalchemy.engines._add_process_guards'))
        super().setUp()
        self.boot(self.neighbour)
        self.threads.settle()
        self.flags(notification_format='unversioned', group='notifications')
        for engine in (api_db_api.get_engine(), main_db_api.get_engine()):
            # Recycling the connection would drop the database.
            engine.pool._recycle = -1
        self.user = context.RequestContext(
            self.server['user_id'], self.server['tenant_id'], is_admin=True)
        # The server's action log is a tenth of the work, and nothing reads it.
        for name in 'EventReporter', 'add_instance_fault_from_exc':
            self.useFixture(fixtures.MonkeyPatch(
                'nova.compute.utils.' + name,
                lambda *args, **kwargs: contextlib.nullcontext()))

    def start_host(self, host):
        # Each process of a search has a folder of its own.
        self.flags(state_path=os.curdir)
        super().start_host(host)

    def load(self, *more):
        return objects.Instance.get_by_uuid(
            self.user, self.server['id'], expected_attrs=[
                'metadata', 'system_metadata', 'security_groups',
                'info_cache', *more])

    def attach_now(self, port, instance=None):
        """Attach a port, or else by network."""
        try:
            self.manager.attach_interface(
                self.user, instance=instance or self.load(),
                network_id=None if port else self.neutron.network_1['id'],
                port_id=port and port['id'], requested_ip=None,
                tag=port and port['id'][:8])
        except oslo_messaging.ExpectedException as wrapped:
            raise wrapped.exc_info[1]

    def notify(self, name, port_id, instance):
        self.manager.external_instance_event(
            self.ctxt, instances=[instance], events=[
                objects.InstanceExternalEvent(
                    name=name, tag=port_id, instance_uuid=instance.uuid,
                    status='completed', data={})])
