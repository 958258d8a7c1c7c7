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

"""Find the NIC of a VIF in a libvirt guest, and remove it for certain."""

from __future__ import annotations

import contextlib
import typing as ty

from nova.compute import power_state
import nova.conf
from nova import context as nova_context
from nova import exception
from nova.i18n import _
from nova.network import model as network_model
from nova import objects
from nova.pci import utils as pci_utils
from nova.virt.libvirt import config as vconfig
from nova.virt.libvirt import guest as libvirt_guest
from nova.virt.libvirt import host as libvirt_host
from nova.virt.libvirt import vif as libvirt_vif

CONF = nova.conf.CONF

HYBRID = network_model.VIF_DETAILS_OVS_HYBRID_PLUG


def _bindings(vif: network_model.VIF) -> list[network_model.VIF]:
    """List the bindings with which the guest may have been given the NIC.

    A move to OVN, or to another firewall, turns hybrid plug on or off under
    running guests.
    """
    if vif['type'] in (None, network_model.VIF_TYPE_UNBOUND,
                       network_model.VIF_TYPE_BINDING_FAILED):
        return []
    if (vif['type'] != network_model.VIF_TYPE_OVS or
            vif['vnic_type'] != network_model.VNIC_TYPE_NORMAL):
        return [vif]
    details = {**vif['details'], HYBRID: not vif.is_hybrid_plug_enabled()}
    return [vif, network_model.VIF(**dict(vif, details=details))]


def _vf(vif: network_model.VIF) -> str | None:
    """Return the address of the PCI device that nova claims for the VIF."""
    # The profile of any other port can have a slot left from an earlier use.
    if vif['vnic_type'] in network_model.VNIC_TYPES_SRIOV:
        return (vif['profile'] or {}).get('pci_slot')
    return None


def _claimants(instance: objects.Instance, address: str) -> set[str | None]:
    """Return the ports and aliases for which a PCI device is claimed."""
    names = {request.request_id: request.requester_id or request.alias_name
             for request in instance.pci_requests.requests}
    return {names.get(device.request_id) for device in instance.pci_devices
            if device.address == address}


def _has_mac(device: ty.Any, vif: network_model.VIF) -> bool:
    return (getattr(device, 'mac_addr', None) or '').lower() == (
        vif['address'].lower())


def _twins(
    vif: network_model.VIF, others: list[network_model.VIF],
) -> list[network_model.VIF]:
    return [other for other in others
            if other['address'].lower() == vif['address'].lower()]


class NICs:
    """The libvirt driver's side of the VIF methods of ComputeDriver."""

    def __init__(
        self, host: libvirt_host.Host,
        vif_driver: libvirt_vif.LibvirtGenericVIFDriver,
    ) -> None:
        self._host = host
        self._vif_driver = vif_driver

    def has(
        self, instance: objects.Instance, vif: network_model.VIF,
        others: list[network_model.VIF] | None = None,
    ) -> bool:
        return self._binding_in_guest(instance, vif) is not None or (
            others is not None and
            self._has_stray_mac(instance, vif, _twins(vif, others)))

    def remove(
        self, context: nova_context.RequestContext, instance: objects.Instance,
        vif: network_model.VIF, others: list[network_model.VIF],
        detach: ty.Callable[..., None], unplug: bool,
    ) -> bool:
        twins = _twins(vif, others)
        found = None
        if not self._is_reused(instance, vif, twins):
            found = self._binding_in_guest(instance, vif)
            if found:
                self._require_changeable(instance)
                detach(context, instance, found)
            # An unplug resets a VF, which must still be this instance's.
            vf = _vf(vif)
            if unplug and found is not vif and _bindings(vif) and (
                    not vf or _claimants(instance, vf)):
                self._vif_driver.unplug(instance, vif)
        # The driver takes a failure to find the device for success, and finds
        # none if the type of the VIF has changed since the guest was started.
        if (found and self.has(instance, vif) or
                self._has_stray_mac(instance, vif, twins)):
            raise exception.DeviceDetachFailed(
                device=vif['address'],
                reason=_('It is still in the guest. Hard reboot the instance '
                         'to remove it.'))
        return found is not None

    def pci_addresses(self, instance: objects.Instance) -> set[str]:
        addresses = set()
        for devices in self._definitions(instance):
            for dev in devices:
                if isinstance(dev, vconfig.LibvirtConfigGuestHostdevPCI):
                    addresses.add(pci_utils.get_pci_address(*(
                        part.replace('0x', '') for part in
                        (dev.domain, dev.bus, dev.slot, dev.function))))
                elif getattr(dev, 'net_type', None) == 'hostdev':
                    addresses.add(dev.source_dev)
        return addresses

    def received_packets(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> int | None:
        guest = self._guest(instance)
        if guest is None or not guest.is_active():
            return None
        for device in self._definitions(instance)[0]:
            tap = getattr(device, 'target_dev', None)
            if tap and (tap == vif['devname'] or
                        self._match(instance, vif, [device])):
                # Not every kind of NIC has counters.
                with contextlib.suppress(Exception):
                    return guest._domain.interfaceStats(tap)[1]
        return None

    def set_metadata(
        self, instance: objects.Instance, build: ty.Callable[[], ty.Any],
    ) -> None:
        guest = self._guest(instance)
        if guest is not None:
            # The driver's own updates reach only one of the two definitions.
            guest.set_metadata(
                build(), persistent=guest.has_persistent_configuration(),
                live=guest.is_active())

    def _guest(self, instance: objects.Instance) -> libvirt_guest.Guest | None:
        try:
            return self._host.get_guest(instance)
        except exception.InstanceNotFound:
            return None

    def _definitions(self, instance: objects.Instance) -> list[list[ty.Any]]:
        """Return the devices of the live and of the persistent definition."""
        guest = self._guest(instance)
        if guest is None:
            return []
        # Not get_all_devices(), which reports an error as an empty guest.
        definitions = []
        for inactive in (False, True):
            config = vconfig.LibvirtConfigGuest()
            config.parse_str(guest.get_xml_desc(dump_inactive=inactive))
            definitions.append(config.devices)
        return definitions

    def config(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> ty.Any:
        return self._vif_driver.get_config(
            instance, vif, instance.image_meta, instance.flavor,
            CONF.libvirt.virt_type)

    def _match(
        self, instance: objects.Instance, vif: network_model.VIF,
        devices: list[ty.Any],
    ) -> network_model.VIF | None:
        for binding in _bindings(vif) if devices else []:
            config = self.config(instance, binding)
            if any(config == device for device in devices):
                return binding
        return None

    def _binding_in_guest(
        self, instance: objects.Instance, vif: network_model.VIF,
    ) -> network_model.VIF | None:
        return self._match(instance, vif, sum(self._definitions(instance), []))

    def _is_reused(
        self, instance: objects.Instance, vif: network_model.VIF,
        twins: list[network_model.VIF],
    ) -> bool:
        """Tell whether a device that fits the VIF would be somebody else's."""
        vf = _vf(vif)
        if vf and _claimants(instance, vf) - {vif['id'], None}:
            return True
        # A macvtap NIC is known only by its MAC and its source, so it can
        # look just like that of the port that has replaced it.
        return any(
            self._match(instance, vif, [self.config(instance, twin)])
            for twin in twins if _bindings(twin))

    def _has_stray_mac(
        self, instance: objects.Instance, vif: network_model.VIF,
        twins: list[network_model.VIF],
    ) -> bool:
        """Tell whether more NICs have the MAC than other ports account for."""
        return any(
            sum(_has_mac(device, vif) for device in devices) >
            sum(bool(self._match(instance, twin, devices)) for twin in twins)
            for devices in self._definitions(instance))

    def _require_changeable(self, instance: objects.Instance) -> None:
        """Refuse to change a guest whose NIC the driver would pass over."""
        guest = self._host.get_guest(instance)
        if guest.is_active():
            changeable = guest.get_power_state(self._host) in (
                power_state.RUNNING, power_state.PAUSED)
        else:
            changeable = not guest._domain.hasManagedSaveImage(0)
        if not changeable:
            raise exception.InstanceNotRunning(instance_id=instance.uuid)
