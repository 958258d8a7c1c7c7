# SPDX-License-Identifier: Apache-2.0

"""Find a VIF's NIC in a libvirt guest, and ask the guest to release it."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
import typing as ty
import weakref

from lxml import etree
from oslo_utils import importutils

import nova.conf
from nova import exception
from nova.network import model as network_model
from nova import objects
from nova.pci import utils as pci_utils
from nova.virt.libvirt import config as vconfig
from nova.virt.libvirt import event as libvirtevent
from nova.virt.libvirt import guest as libvirt_guest
from nova.virt.libvirt import host as libvirt_host
from nova.virt.libvirt import vif as libvirt_vif
from nova.virt import vif_records

if ty.TYPE_CHECKING:
    from nova.virt.libvirt import driver

CONF = nova.conf.CONF


def guess_vif(row: objects.VirtualInterface,
              example: network_model.VIF | None) -> network_model.VIF:
    """Build a VIF for a port of which only an id and a MAC are left.

    That is enough to find a tap, and to unplug plain and hybrid OVS, whose
    devices are named after the port. The rest is taken from the example.
    """
    return network_model.VIF(**dict(
        example or {}, id=row.uuid, ovs_interfaceid=row.uuid,
        address=row.address, profile={},
        devname=('tap' + row.uuid)[:network_model.NIC_NAME_LEN]))


def _has_mac(device: vconfig.LibvirtConfigGuestDevice,
             vif: network_model.VIF) -> bool:
    mac = getattr(device, 'mac_addr', None) or ''
    return mac.lower() == vif['address'].lower()


def _parse_devices(xml: str) -> list[vconfig.LibvirtConfigGuestDevice]:
    config = vconfig.LibvirtConfigGuest()
    config.parse_str(xml)
    return config.devices


def _devices(guest: libvirt_guest.Guest,
             inactive: bool) -> list[vconfig.LibvirtConfigGuestDevice]:
    # Not get_all_devices(), which reports an error as an empty guest.
    return _parse_devices(guest.get_xml_desc(dump_inactive=inactive))


def _all_devices(
    guest: libvirt_guest.Guest,
) -> list[vconfig.LibvirtConfigGuestDevice]:
    """Return the devices that the guest has, or will have when it starts."""
    devices = _devices(guest, inactive=True)
    if guest.is_active():
        devices += _devices(guest, inactive=False)
    elif guest._domain.hasManagedSaveImage(0):
        devices += _parse_devices(guest._domain.managedSaveGetXMLDesc(0))
    return devices


def _remove_from_definition(guest: libvirt_guest.Guest,
                            device: vconfig.LibvirtConfigGuestDevice) -> None:
    # Not detach_device(), whose XML lacks the device's address. Libvirt needs
    # that if a new port has been given the MAC of the deleted one.
    element = device.format_dom()
    address = getattr(device, 'device_addr', None)
    if isinstance(address, vconfig.LibvirtConfigGuestDeviceAddressPCI):
        if element.find('address') is None:
            element.append(address.format_dom())
    guest._domain.detachDeviceFlags(
        etree.tostring(element, encoding='unicode'),
        flags=libvirt_guest.libvirt.VIR_DOMAIN_AFFECT_CONFIG)


class NICs:
    """The libvirt driver's side of the VIF methods of ComputeDriver."""

    def __init__(self, host: libvirt_host.Host,
                 vif_driver: libvirt_vif.LibvirtGenericVIFDriver,
                 device_events: driver.AsyncDeviceEventsHandler) -> None:
        self._host = host
        self._vif_driver = vif_driver
        self._device_events = device_events
        # Weak, since the driver keeps each waiter until its guest is gone.
        self._waiters: MutableMapping[tuple[str, str], object] = (
            weakref.WeakValueDictionary())

    def has_guest(self, instance_uuid: str) -> bool:
        # Not instance_exists(), which takes an error for an absent guest.
        # Host puts the id into its message for such an error.
        instance = objects.Instance(uuid=instance_uuid, id=0)
        return self._guest(instance) is not None

    def may_have(self, instance: objects.Instance, vif: network_model.VIF,
                 others: list[network_model.VIF]) -> bool:
        guest = self._guest(instance)
        if guest is None:
            return False
        for device in _all_devices(guest):
            # The MAC counts too: the VIF's type may have changed since its
            # plug.
            if _has_mac(device, vif) or self._matches(instance, [vif], device):
                if not self._matches(instance, others, device):
                    return True
        return False

    def request_removal(
        self, instance: objects.Instance, vif: network_model.VIF,
        others: list[network_model.VIF], is_unchanged: Callable[[], bool],
    ) -> None:
        guest = self._host.get_guest(instance)
        definitions = (True, False) if guest.is_active() else (True,)
        for inactive in definitions:
            for device in _devices(guest, inactive):
                if not self._matches(instance, [vif], device):
                    continue
                # A living port can match a macvtap NIC or a VF too.
                if self._matches(instance, others, device):
                    continue
                # An operation may have begun since we read the XML. The guest
                # may then have released the NIC, and an attach reused its
                # alias for a healthy one.
                if is_unchanged():
                    self._detach(instance, guest, vif, device, inactive)

    def pci_addresses(self, instance: objects.Instance) -> set[str]:
        guest = self._guest(instance)
        if guest is None:
            return set()
        addresses = set()
        for device in _all_devices(guest):
            if isinstance(device, vconfig.LibvirtConfigGuestHostdevPCI):
                parts = (
                    device.domain, device.bus, device.slot, device.function)
                addresses.add(pci_utils.get_pci_address(
                    *(part.replace('0x', '') for part in parts)))
            elif getattr(device, 'net_type', None) == 'hostdev':
                addresses.add(device.source_dev)
        return addresses

    def replace_metadata(
        self, instance: objects.Instance, port_id: str,
        metadata: vconfig.LibvirtConfigGuestMetaNovaInstance,
    ) -> None:
        """Replace the metadata, once this port has gone.

        The live definition always gets it, since Nova's handler may have
        written an old list of ports there. The persistent one gets it only if
        it lists this port: no detach takes a port off that list again.
        """
        guest = self._guest(instance)
        if guest is None:
            return
        live = guest.is_active()
        persistent = (guest.has_persistent_configuration() and
                      port_id in guest.get_xml_desc(dump_inactive=True))
        if live or persistent:
            guest.set_metadata(metadata, persistent=persistent, live=live)

    def restore_devices(self, instance: objects.Instance,
                        vif: network_model.VIF) -> bool:
        """Make what libvirt expects to find for an OVS port's NIC.

        That is a hybrid plug's bridge, or a tap that libvirt does not manage.
        Neither is connected to the switch.
        """
        if (vif['type'] != network_model.VIF_TYPE_OVS or
                vif['vnic_type'] != network_model.VNIC_TYPE_NORMAL):
            return False
        # Like os-vif, load its OVS plugin's code only where it is used.
        linux_net = importutils.import_module('vif_plug_ovs.linux_net')
        config = self._config(instance, vif)
        if vif.is_hybrid_plug_enabled():
            linux_net.ensure_bridge(config.source_dev)
        elif getattr(config, 'managed', None) == 'no':
            linux_net.create_tap(
                config.target_dev, config.mtu, config.mac_addr,
                multiqueue=(config.vhost_queues or 1) > 1)
        return True

    def _detach(self, instance: objects.Instance, guest: libvirt_guest.Guest,
                vif: network_model.VIF,
                device: vconfig.LibvirtConfigGuestDevice,
                inactive: bool) -> None:
        try:
            if inactive:
                _remove_from_definition(guest, device)
            else:
                self._ask_guest(guest, device.alias)
        except libvirt_guest.libvirt.libvirtError as exc:
            # Nova's event handler may have asked since we looked.
            if 'already in the process of unplug' in str(exc):
                return
            if any(self._matches(instance, [vif], left)
                   for left in _devices(guest, inactive)):
                raise

    def _ask_guest(self, guest: libvirt_guest.Guest, alias: str) -> None:
        """Request the unplug. Unlike detachDeviceFlags, this does not wait."""
        if (guest.uuid, alias) not in self._waiters:
            # Nobody waits on it. It keeps the driver from logging the guest's
            # answer as unexpected.
            self._waiters[guest.uuid, alias] = (
                self._device_events.create_waiter(guest.uuid, alias, {
                    libvirtevent.DeviceRemovedEvent,
                    libvirtevent.DeviceRemovalFailedEvent}))
        guest._domain.detachDeviceAlias(
            alias, libvirt_guest.libvirt.VIR_DOMAIN_AFFECT_LIVE)

    def _guest(self, instance: objects.Instance) -> libvirt_guest.Guest | None:
        try:
            return self._host.get_guest(instance)
        except exception.InstanceNotFound:
            return None

    def _config(self, instance: objects.Instance,
                vif: network_model.VIF) -> vconfig.LibvirtConfigGuestDevice:
        return self._vif_driver.get_config(
            instance, vif, instance.image_meta, instance.flavor,
            CONF.libvirt.virt_type)

    def _matches(self, instance: objects.Instance,
                 vifs: list[network_model.VIF],
                 device: vconfig.LibvirtConfigGuestDevice) -> bool:
        """Tell whether one of the VIFs describes the device."""
        if device.root_name not in ('interface', 'hostdev'):
            return False
        tap = getattr(device, 'target_dev', None)
        for vif in vifs:
            # A tap keeps its name when hybrid plug is turned on or off.
            if tap and tap == vif['devname'] and _has_mac(device, vif):
                return True
            # Building a config is slow, and only a VF's can lack the MAC.
            is_vf = vif['vnic_type'] != network_model.VNIC_TYPE_NORMAL
            if not is_vf and not _has_mac(device, vif):
                continue
            if vif['type'] in vif_records.NOT_BOUND:
                continue
            if self._config(instance, vif) == device:
                return True
        return False
