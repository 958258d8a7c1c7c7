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

"""The other roads to a zombie NIC, and the conductor's part. One step each."""

from __future__ import annotations

from vifguard.patching import edits as e
from vifguard.patching.table import common as c

CONDUCTOR = 'nova/conductor/manager.py'
TESTS = c.FUNCTIONAL
UPDATE_PROFILE = 'self._update_port_with_migration_profile'


def independent(release: int) -> tuple[e.Step, ...]:
    """These need nothing of the hardening. Their tests use its fixtures."""
    return (
        c.step(release, 'shared-mac', (
            TESTS + 'test_shared_mac.py',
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
        c.step(release, 'uncached-port', (
            'nova/network/cache_repair.py',
            TESTS + 'test_uncached_port.py',
            c.NOTES + 'detach-uncached-port-e08a3d6c51f97b24.yaml',
        ), e.Import(c.MANAGER, 'from nova.network import cache_repair'),
            e.Insert(c.MANAGER, c.DETACH, after=e.Call(
                'compute_utils.refresh_info_cache_for_instance'), code="""
            cache_repair.restore_if_missing(
                self.network_api, context, instance, port_id)
            """)),
        c.step(release, 'failed-binding', (
            'nova/compute/port_release.py',
            TESTS + 'test_failed_binding.py',
            c.NOTES + 'attach-binding-failed-47f2b8a0c93e15d6.yaml',
        ), e.Import(c.MANAGER, 'from nova.compute import port_release'),
            e.Wrap(c.MANAGER, c.ATTACH,
                   e.Call('self.network_api.allocate_for_instance'), """
            with port_release.if_binding_fails(
                self.network_api, context, instance, bind_host_id, port_id,
            ):
            """)),
        _moving_ports(release),
    )


def _moving_ports(release: int) -> e.Step:
    start = 'API.migrate_instance_start'
    show_binding = e.Call('client.show_port_binding')
    return c.step(
        release, 'moving-ports', (
            'nova/network/moving_ports.py',
            TESTS + 'test_moving_ports.py',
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


def on_the_teardown(release: int) -> tuple[e.Step, ...]:
    def road(name: str, note: str, *edits: e.Edit) -> e.Step:
        module = name.replace('-', '_')
        return c.step(
            release, name,
            (f'{c.INTERFACES}{module}.py', f'{TESTS}test_{module}.py',
             f'{c.NOTES}{name}-{note}.yaml'),
            c.import_interfaces(module), *edits)

    return (
        road('overtaken-detach', '0f6a92d4c8e1735b', e.Insert(
            c.MANAGER, c.DETACH, after=e.Call('instance.save'), code="""
            overtaken_detach.look_again_if_needed(
                self.interfaces, context, instance, port_id)
            """)),
        road('failed-attach', 'd2937c5fa0b648e1',
             c.at_start_up('failed_attach.register(self.interfaces)')),
        road('failed-unbind', '6e4b1a87f30c95d2',
             c.at_start_up('failed_unbind.register(self.interfaces)')),
        road('slow-detach', 'a81c57e30b9d264f', c.at_start_up(
            'slow_detach.register(self.interfaces)'), e.Wrap(
            c.MANAGER, c.DETACH, e.Call('self.driver.detach_interface'), """
            with slow_detach.finished_later(
                    self.interfaces, instance, port_id):
            """)),
        _conductor(release),
        road('late-delete', '3b7d90e4a6c2f158', c.at_start_up("""
            self.late_deletes = late_delete.LateDeletes(
                self.interfaces, self.interface_sweep)
            """), e.Insert(
            c.MANAGER, c.ATTACH, after=e.Call('self.driver.attach_interface'),
            code="""
            self.late_deletes.attached(
                instance.uuid, network_info[0]['id'])
            """), e.Insert(c.MANAGER, c.TICK, after=e.END,
                    code='self.late_deletes.tick(context)')),
    )


def _conductor(release: int) -> e.Step:
    return c.step(
        release, 'conductor', (
            'nova/conductor/deleted_ports.py',
            TESTS + 'test_conductor.py',
            c.NOTES + 'unshelve-deleted-port-b5e26c90d17a43f8.yaml',
        ),
        e.Import(CONDUCTOR, 'from nova.conductor import deleted_ports'),
        e.Insert(CONDUCTOR, 'ComputeTaskManager.unshelve_instance',
                 before=e.START, code="""
            if instance.vm_state == vm_states.SHELVED_OFFLOADED:
                deleted_ports.forget(self.network_api, context, instance)
            """),
        e.Insert(CONDUCTOR, 'ComputeTaskManager.rebuild_instance',
                 before=e.START, code="""
            if recreate:
                deleted_ports.forget(self.network_api, context, instance)
            """),
        # The instance then keeps its state, as after any failed check.
        e.Rename(CONDUCTOR, 'ComputeTaskManager._live_migrate',
                 'exception.MigrationPreCheckError',
                 'exception.MigrationPreCheckError, exception.PortNotFound'),
    )
