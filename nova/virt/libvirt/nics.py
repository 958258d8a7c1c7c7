# SPDX-License-Identifier: Apache-2.0

"""Find a VIF's NIC in a libvirt guest, and ask the guest to release it."""

from __future__ import annotations

from collections.abc import Iterable
import typing as ty
import weakref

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

CONF = nova.conf.CONF

# A trunk's parent port is plugged into a bridge of its own.
TRUNK_BRIDGE_PREFIX = 'tbr-'


def guess_vif(row: objects.VirtualInterface,
              known: Iterable[network_model.VIF]) -> network_model.VIF:
    """Build a VIF for a port of which only an id and a MAC are left.

    That is enough to find a tap, and to unplug plain and hybrid OVS, whose
    devices are named after the port. The rest is taken from another OVS port.
    """
    model: dict[str, ty.Any] = next((
        vif for vif in known
        if vif['type'] == network_model.VIF_TYPE_OVS and
        vif['vnic_type'] == network_model.VNIC_TYPE_NORMAL and
        not (vif['network']['bridge'] or '').startswith(TRUNK_BRIDGE_PREFIX)
    ), {})
    return network_model.VIF(**dict(
        model, id=row.uuid, ovs_interfaceid=row.uuid, address=row.address,
        devname=('tap' + row.uuid)[:network_model.NIC_NAME_LEN], profile={}))


def _has_mac(device: ty.Any, vif: network_model.VIF) -> bool:
    mac = getattr(device, 'mac_addr', None) or ''
    return mac.lower() == vif['address'].lower()


def _devices(guest: libvirt_guest.Guest, inactive: bool) -> list[ty.Any]:
    # Not get_all_devices(), which reports an error as an empty guest.
    config = vconfig.LibvirtConfigGuest()
    config.parse_str(guest.get_xml_desc(dump_inactive=inactive))
    return config.devices


class NICs:
    """The libvirt driver's side of the VIF methods of ComputeDriver."""

    def __init__(self, host: libvirt_host.Host,
                 vif_driver: libvirt_vif.LibvirtGenericVIFDriver,
                 device_events: ty.Any) -> None:
        self._host = host
        self._vif_driver = vif_driver
        self._device_events = device_events
        # Weak, since the driver keeps each waiter until its guest is gone.
        self._waiters: ty.Any = weakref.WeakValueDictionary()

    def may_have(self, instance: objects.Instance, vif: network_model.VIF,
                 others: list[network_model.VIF]) -> bool:
        guest = self._guest(instance)
        if guest is None:
            return False
        if not guest.is_active() and guest._domain.hasManagedSaveImage(0):
            return True
        # The MAC counts too: the VIF's type may have changed since the plug.
        return any(
            (_has_mac(device, vif) or
             self._matches(instance, [vif], device)) and
            not self._matches(instance, others, device)
            for inactive in (False, True)
            for device in _devices(guest, inactive))

    def request_removal(
        self, instance: objects.Instance, vif: network_model.VIF,
        others: list[network_model.VIF], is_unchanged: ty.Callable[[], bool],
    ) -> None:
        libvirt: ty.Any = libvirt_guest.libvirt
        guest = self._host.get_guest(instance)
        for inactive in (True, False) if guest.is_active() else (True,):
            for device in _devices(guest, inactive):
                # Skip a macvtap NIC or a VF that a living port matches too.
                # Also skip if an operation began after we read the XML: the
                # guest may have released the NIC, and an attach reused its
                # alias for a healthy one.
                if (not self._matches(instance, [vif], device) or
                        self._matches(instance, others, device) or
                        not is_unchanged()):
                    continue
                try:
                    if inactive:
                        guest.detach_device(device, persistent=True)
                    else:
                        self._ask_guest(guest, device.alias)
                except libvirt.libvirtError as exc:
                    # Nova's event handler may have asked since we looked.
                    if ('already in the process of unplug' not in str(exc) and
                            any(self._matches(instance, [vif], left)
                                for left in _devices(guest, inactive))):
                        raise

    def pci_addresses(self, instance: objects.Instance) -> set[str]:
        guest = self._guest(instance)
        addresses = set()
        for inactive in (False, True) if guest else ():
            for dev in _devices(guest, inactive):
                if isinstance(dev, vconfig.LibvirtConfigGuestHostdevPCI):
                    addresses.add(pci_utils.get_pci_address(*(
                        part.replace('0x', '') for part in
                        (dev.domain, dev.bus, dev.slot, dev.function))))
                elif getattr(dev, 'net_type', None) == 'hostdev':
                    addresses.add(dev.source_dev)
        return addresses

    def set_metadata(self, instance: objects.Instance,
                     metadata: ty.Any) -> None:
        guest = self._guest(instance)
        if guest is not None:
            # The driver's own updates reach only one of the two definitions.
            guest.set_metadata(
                metadata, persistent=guest.has_persistent_configuration(),
                live=guest.is_active())

    def _ask_guest(self, guest: libvirt_guest.Guest, alias: str) -> None:
        """Request the unplug. Unlike detachDeviceFlags, this does not wait."""
        if (guest.uuid, alias) not in self._waiters:
            # Nobody waits on it. It keeps the driver from logging the guest's
            # answer as unexpected.
            self._waiters[guest.uuid, alias] = (
                self._device_events.create_waiter(guest.uuid, alias, {
                    libvirtevent.DeviceRemovedEvent,
                    libvirtevent.DeviceRemovalFailedEvent}))
        libvirt: ty.Any = libvirt_guest.libvirt
        guest._domain.detachDeviceAlias(alias, libvirt.VIR_DOMAIN_AFFECT_LIVE)

    def _guest(self, instance: objects.Instance) -> ty.Any:
        try:
            return self._host.get_guest(instance)
        except exception.InstanceNotFound:
            return None

    def _matches(self, instance: objects.Instance,
                 vifs: list[network_model.VIF], device: ty.Any) -> bool:
        """Tell whether one of the VIFs describes the device."""
        if device.root_name not in ('interface', 'hostdev'):
            return False
        # A tap keeps its name when hybrid plug is turned on or off under it.
        tap = getattr(device, 'target_dev', None)
        return any(
            (tap and tap == vif['devname'] and _has_mac(device, vif)) or
            (vif['type'] not in vif_records.NOT_BOUND and
             self._vif_driver.get_config(
                 instance, vif, instance.image_meta, instance.flavor,
                 CONF.libvirt.virt_type) == device)
            for vif in vifs)
