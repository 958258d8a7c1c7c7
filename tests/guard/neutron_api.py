# SPDX-License-Identifier: Apache-2.0

"""Neutron's real API, policy, ML2 and database, in this process.

It starts once. Callers are described by the headers that keystonemiddleware
would have set.
"""

import atexit
import contextlib
import functools
from importlib import metadata
import os
import shutil
import sys
import tempfile

from neutron.api import extensions
from neutron import auth
from neutron.common import config
from neutron.db.migration.models import head
from neutron.pecan_wsgi import app
from neutron_lib.callbacks import registry
from neutron_lib.db import api as db_api
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_middleware import request_id
import sqlalchemy
import webtest

from vifguard.guard import plugin

RELEASE = int(metadata.version('neutron').split('.')[0])
NOVA_URL = 'http://127.0.0.1:8774/v2.1'
PROJECT = 'd' * 32

CONFIG = """
[DEFAULT]
core_plugin = ml2
service_plugins = router,trunk,qos,vifguard
dns_domain = cloud.example.org.
transport_url = fake:/
state_path = {folder}
api_paste_config = {prefix}/etc/neutron/api-paste.ini
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
dhcp_agent_notification = false
[database]
connection = sqlite://
[oslo_concurrency]
lock_path = {folder}
[ml2]
extension_drivers = qos,subnet_dns_publish_fixed_ip
mechanism_drivers = openvswitch
type_drivers = local
tenant_network_types = local
[quotas]
quota_driver = neutron.db.quota.driver_null.DbQuotaDriverNull
[nova]
auth_type = admin_token
endpoint = {nova}
token = secret-token
"""


def caller(name, roles, domain='Default', project=PROJECT):
    return {
        'X-User-Id': name.encode().hex().ljust(32, '0'),
        'X-User-Name': name,
        'X-User-Domain-Name': domain,
        'X-Project-Id': project,
        'X-Roles': roles,
    }


MEMBER = caller('demo', 'member,reader')
ADMIN = caller('admin', 'admin,manager,member,reader', project='a' * 32)
NOVA = caller('neutron', 'admin,service', project='5' * 32)


def write_config(folder, extra=''):
    path = os.path.join(folder, 'neutron.conf')
    with open(path, 'w') as file:
        file.write(extra + CONFIG.format(
            folder=folder, prefix=sys.prefix, nova=NOVA_URL))
    return path


def engine():
    return db_api.CONTEXT_WRITER.get_engine()


@functools.cache
def start():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    config.register_common_config_options()
    config.init(['--config-file', write_config(folder)])
    cfg.CONF.import_group('ml2', 'neutron.plugins.ml2.plugin')
    head.get_metadata().create_all(engine())
    api = app.v2_factory({})
    api = extensions.plugin_aware_extension_middleware_factory({})(api)
    return webtest.TestApp(
        request_id.RequestId(auth.NeutronKeystoneContext(api)))


@contextlib.contextmanager
def recorded_queries(note):
    """Yield a list that gains one note for each database query."""
    queries = []

    def record(*args):
        queries.append(note())

    sqlalchemy.event.listen(engine(), 'before_cursor_execute', record)
    try:
        yield queries
    finally:
        sqlalchemy.event.remove(engine(), 'before_cursor_execute', record)


def unload_guard():
    guard = directory.get_plugin('vifguard')
    registry.unsubscribe_all(guard.before_delete)
    registry.unsubscribe_all(guard.before_update)
    for wrapped in ('delete_port', 'update_port'):
        vars(directory.get_plugin()).pop(wrapped, None)


def reload_guard():
    """Replace the guard, as a restart with new options would."""
    unload_guard()
    directory.add_plugin('vifguard', plugin.GuardPlugin())


def create(kind, who=MEMBER, **fields):
    return start().post_json(
        f'/{kind}s', {kind: fields}, headers=who).json[kind]


def update(port, who, **fields):
    return start().put_json(
        f'/ports/{port["id"]}', {'port': fields}, headers=who, status='*')


def delete(port, who):
    return start().delete(f'/ports/{port["id"]}', headers=who, status='*')


def show(port):
    return start().get(f'/ports/{port["id"]}', headers=ADMIN, status='*')
