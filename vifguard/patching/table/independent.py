# SPDX-License-Identifier: Apache-2.0

"""Fixes that need nothing of the collector, and their tests' fixtures."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

UPDATE_PROFILE = 'self._update_port_with_migration_profile'


def steps(release: int) -> tuple[e.Step, ...]:
    return (
        _fixtures(release),
        c.step(release, 'shared-mac', (
            c.FUNCTIONAL + 'test_shared_mac.py',
            c.NOTES + 'detach-shared-mac-91c4f07be25d68a3.yaml',
        ), e.Insert('nova/virt/libvirt/guest.py', 'Guest.detach_device',
                    before=e.Call('LOG.debug'), code="""
            if (isinstance(conf, vconfig.LibvirtConfigGuestInterface) and
                    conf.device_addr):
                # Libvirt otherwise finds the NIC by its MAC alone, which two
                # ports on different networks can share.
                device = conf.format_dom()
                device.append(conf.device_addr.format_dom())
                device_xml = etree.tostring(
                    device, encoding='unicode', pretty_print=True)
            """)),
        _uncached_port(),
        _failed_binding(),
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


def _uncached_port() -> e.Step:
    return e.Step('uncached-port', (
        c.FUNCTIONAL + 'test_uncached_port.py',
        c.NOTES + 'detach-uncached-port-e08a3d6c51f97b24.yaml',
    ), (
        e.AddMember(c.NETWORK_API, 'API.get_instance_nw_info', '''
            def restore_cached_vif(self, context, instance, port_id):
                """Cache a port again if it is still the instance's."""
                # A port with no row has had its VF and allocation freed. A
                # detach would free them again, and another may have them now.
                rows = self.get_vifs_by_instance(context, instance)
                ports = [row.uuid for row in rows]
                if port_id in ports:
                    # Only the cache said who made it. Take it for the user's.
                    self.get_instance_nw_info(
                        context, instance, refresh_vif_id=port_id,
                        force_refresh=True, preexisting_port_ids=ports)
            '''),
        e.Insert(c.MANAGER, c.DETACH, after=e.Call(
            'compute_utils.refresh_info_cache_for_instance'), code="""
            if all(v['id'] != port_id for v in instance.get_network_info()):
                self.network_api.restore_cached_vif(context, instance, port_id)
            """),
        e.Insert(c.MANAGER_TESTS,
                 'ComputeManagerUnitTestCase.test_detach_interface_failure',
                 before=e.START, code="""
            self.stub_out('nova.network.neutron.API.get_vifs_by_instance',
                          lambda *args: [])
            """),
    ))


def _failed_binding() -> e.Step:
    return e.Step('failed-binding', (
        c.FUNCTIONAL + 'test_failed_binding.py',
        c.NOTES + 'attach-binding-failed-47f2b8a0c93e15d6.yaml',
    ), (
        e.Import(c.NETWORK_API, 'import contextlib'),
        e.AddMember(c.NETWORK_API, 'API._unbind_ports', '''
            @contextlib.contextmanager
            def unbind_on_failure(self, context, instance, port_id):
                """Give the user's port back if Neutron fails to bind it."""
                try:
                    yield
                except exception.PortBindingFailed:
                    with contextlib.suppress(exception.NovaException):
                        port = port_id and self._show_port(context, port_id)
                        if port and port['device_id'] == instance.uuid:
                            self._unbind_ports(
                                context, [port_id], get_client(context))
                            # A network-changed event may have cached it.
                            name = 'refresh_cache-%s' % instance.uuid
                            with lockutils.lock(name):
                                self.remove_cached_vif(context, instance, port)
                    raise
            '''),
        e.Wrap(c.MANAGER, c.ATTACH,
               e.Call('self.network_api.allocate_for_instance'), """
            with self.network_api.unbind_on_failure(
                    context, instance, port_id):
            """),
    ))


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
