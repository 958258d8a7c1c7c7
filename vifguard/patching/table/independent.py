# SPDX-License-Identifier: Apache-2.0

"""Fixes that need nothing of the collector, and their tests' fixtures."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

UPDATE_PROFILE = 'self._update_port_with_migration_profile'


def steps(release: int) -> tuple[e.Step, ...]:
    return (
        _fixtures(release),
        _moving_ports(release),
        *((_reconnect(),) if release >= 33 else ()),
    )


def _fixtures(release: int) -> e.Step:
    real_casts = e.Insert(
        c.FUNCTIONAL + 'base.py', 'InterfaceTestBase.setUp', before=e.START,
        code="""
            # The base class may take no notice of CAST_AS_CALL.
            self.useFixture(fixtures.MockPatch(
                'nova.tests.fixtures.CastAsCallFixture',
                lambda test: fixtures.Fixture()))
            """)
    return e.Step('fixtures', files=(
        'nova/tests/fixtures/gates.py',
        'nova/tests/fixtures/interface_rules.py',
        'nova/tests/fixtures/interface_traces.py',
        'nova/tests/fixtures/libvirt_nics.py',
        'nova/tests/fixtures/neutron_ports.py',
        c.FUNCTIONAL + '__init__.py',
        c.FUNCTIONAL + 'base.py',
        c.FUNCTIONAL + 'test_attach_cases.py',
        c.FUNCTIONAL + 'test_undisturbed.py',
    ), edits=(real_casts,) if release < 29 else ())


def _moving_ports(release: int) -> e.Step:
    start = 'API.migrate_instance_start'
    show_binding = e.Call('client.show_port_binding')
    return c.step(
        release, 'moving-ports', (
            'nova/network/moving_ports.py',
            c.FUNCTIONAL + 'test_moving_ports.py',
            c.NOTES + 'moving-deleted-port-c7a05f3e2d9b8146.yaml',
        ),
        e.Import(c.NETWORK_API, 'from nova.network import moving_ports'),
        *(e.Wrap(c.NETWORK_API, method, e.Call(call),
                 f'with moving_ports.unless_deleted({arguments}):')
          for method, call, arguments in (
              ('API._clear_migration_port_profile', UPDATE_PROFILE,
               "admin_client, p['id']"),
              ('API._setup_migration_port_profile', UPDATE_PROFILE,
               "admin_client, p['id']"),
              (start, 'client.activate_port_binding', "client, vif['id']"),
              ('API._update_port_binding_for_instance', 'neutron.update_port',
               'neutron, port_id'))),
        e.Catch(c.NETWORK_API, start, show_binding, """
            except neutron_client_exc.PortNotFoundClient:
                # This 404 says nothing about the other ports' bindings.
                continue
            """),
        e.Wrap(c.NETWORK_API, start, show_binding,
               "with moving_ports.not_found_if_deleted(client, vif['id']):"),
    )


def _reconnect() -> e.Step:
    return e.Step('reconnect', (
        'nova/tests/unit/virt/test_libvirt_reconnect.py',
        c.NOTES + 'libvirt-reconnect-3e9a51d07c6b24f8.yaml',
    ), (
        e.Replace('nova/virt/libvirt/host.py', 'Host.__init__',
                  e.Assign('self._wrapped_conn_lock'), """
            # If the daemon dies while _get_connection() waits for it, libvirt
            # calls _connection_closed() in that thread, which holds this lock.
            self._wrapped_conn_lock = threading.RLock()
            """),
    ))
