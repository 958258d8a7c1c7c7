# Only our members of Nova's libvirt driver. They are copied into it by name.
# SPDX-License-Identifier: Apache-2.0

from collections.abc import Callable

from nova import exception
from nova.network import model as network_model
from nova import objects
import nova.privsep.linux_net
from nova.virt import driver
from nova.virt.libvirt import config as vconfig
from nova.virt.libvirt.driver import CONF  # Nova's own
from nova.virt.libvirt import nics
from nova.virt import switch


class LibvirtDriver:

    # series/07-uncached-nic

    def get_vif_from_guest(
        self, instance: 'objects.Instance', port_id: str,
    ) -> 'network_model.VIF | None':
        # Only OVS's kernel taps are covered: each device is named after the
        # port, so the port's id is enough to find and to unplug them.
        bridge = CONF.neutron.ovs_bridge
        if not nova.privsep.linux_net.device_exists(bridge):
            return None
        try:
            guest = self._host.get_guest(instance)
        except exception.InstanceNotFound:
            return None

        tap = f'tap{port_id}'[:network_model.NIC_NAME_LEN]
        hybrid_bridge = f'qbr{port_id}'[:network_model.NIC_NAME_LEN]
        for nic in guest.get_all_devices(vconfig.LibvirtConfigGuestInterface):
            # The type is ethernet if os-vif, not libvirt, added it to OVS.
            if nic.target_dev == tap and (nic.net_type, nic.source_dev) in (
                ('ethernet', None),
                ('bridge', bridge),
                ('bridge', hybrid_bridge),
            ):
                return network_model.VIF(
                    id=port_id,
                    address=nic.mac_addr,
                    type=network_model.VIF_TYPE_OVS,
                    devname=tap,
                    # os-vif requires a network id, but no unplug reads it.
                    network=network_model.Network(id=port_id, bridge=bridge),
                    # An unplug deletes the tap whoever has created it, so it
                    # does not need ovs_create_tap.
                    details={
                        network_model.VIF_DETAILS_OVS_HYBRID_PLUG:
                            nic.source_dev == hybrid_bridge,
                    },
                    delegate_create=nic.net_type == 'ethernet')
        return None

    # series/11-records: what the collector needs, in a full install only

    def register_vif_listener(self, listener: driver.VIFListener) -> None:
        self.vif_driver.listener = listener

    def has_guest(self, instance_uuid: str) -> bool:
        return self._nics.has_guest(instance_uuid)

    def may_have_vif(
        self,
        instance: 'objects.Instance',
        vif: network_model.VIF,
        others: 'list[network_model.VIF]',
    ) -> bool:
        return self._nics.may_have(instance, vif, others)

    def request_vif_removal(
        self,
        instance: 'objects.Instance',
        vif: network_model.VIF,
        others: 'list[network_model.VIF]',
        is_unchanged: 'Callable[[], bool]',
    ) -> None:
        self._nics.request_removal(instance, vif, others, is_unchanged)

    def unplug_leftover_vif(
        self, instance: 'objects.Instance', vif: network_model.VIF,
    ) -> None:
        self.vif_driver.unplug(instance, vif)

    def restore_vif_devices(
        self, instance: 'objects.Instance', vif: network_model.VIF,
    ) -> bool:
        return self._nics.restore_devices(instance, vif)

    def update_vif_metadata(
        self, instance: 'objects.Instance', removed_port_id: str,
    ) -> None:
        vifs = [vif for vif in instance.get_network_info()
                if vif['id'] != removed_port_id]
        self._nics.replace_metadata(
            instance, removed_port_id, self._describe_guest(instance, vifs))

    def _describe_guest(
        self,
        instance: 'objects.Instance',
        vifs: 'list[network_model.VIF]',
    ) -> vconfig.LibvirtConfigGuestMetaNovaInstance:
        # Nova 30 put a step between the instance and its description.
        to_metadata = getattr(self, 'get_instance_driver_metadata', None)
        if to_metadata is None:
            return self._get_guest_config_meta(instance, vifs)  # type: ignore
        return self._get_guest_config_meta(to_metadata(instance, vifs))

    def get_guest_pci_addresses(
        self, instance: 'objects.Instance',
    ) -> 'set[str]':
        return self._nics.pci_addresses(instance)

    def guess_vif(
        self,
        row: 'objects.VirtualInterface',
        example: 'network_model.VIF | None',
    ) -> network_model.VIF:
        return nics.guess_vif(row, example)

    def get_ovsdb(self) -> 'switch.OVSDB | None':
        return switch.connect()

    def _report_undefining(self, instance: 'objects.Instance') -> None:
        if self.vif_driver.listener:
            self.vif_driver.listener.undefining(instance.uuid)
